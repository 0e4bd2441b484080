//! From the copies between every two GPUs to the GPU, the link or the node that is the cause of the bad ones.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::{Bottleneck, Metric, PEER_BOTH_WAYS, PEER_COPY};
use fleetramp_model::name::NodeName;

use crate::evidence::Evidence;
use crate::fleet::{DeviceId, Fleet};
use crate::judge::confirmation::Consequence;
use crate::judge::{Judge, PairFigure, Threshold};
use crate::retest::{Part, Suspect, Test};
use crate::schedule::GroupResults;
use crate::trial_result::TrialResult;
use crate::trials::{first_device, first_node};

/// A pair that was measured or that failed, by the metric that it did worst in.
struct Pair<'a> {
    result: &'a TrialResult,
    gpus: [u32; 2],
    metric: &'static Metric,
    threshold: Option<Threshold>,
    /// This is its figure as a share of the reference. It is 1 without a reference, and 0 after a failure.
    share: f64,
}

impl Pair<'_> {
    fn node(&self) -> &NodeName {
        first_node(&self.result.trial)
    }

    fn is_slow(&self) -> bool {
        self.threshold.is_some_and(|threshold| threshold.is_slow(self.share * threshold.reference()))
    }

    /// Says whether being slow could fail it, which it cannot on PCIe.
    fn can_fail_for_speed(&self) -> bool {
        self.threshold.is_some_and(|threshold| Consequence::of(threshold.bottleneck()) != Consequence::Warn)
    }

    fn is_bad(&self) -> bool {
        !self.result.is_measured() || (self.is_slow() && self.can_fail_for_speed())
    }

    fn test(&self) -> Test {
        Test::of_trial(self.result.trial.clone())
    }

    fn link(&self) -> Part {
        Part::GpuLink(self.node().clone(), self.gpus)
    }
}

/// Returns the suspects among one class's pairs, and adds to the evidence what no retest could tell more of.
pub(super) fn find(fleet: &Fleet, results: &[GroupResults], evidence: &mut Evidence) -> Vec<Suspect> {
    let pairs = judged_pairs(fleet, results);
    let mut by_node: BTreeMap<&NodeName, Vec<&Pair>> = BTreeMap::new();
    for pair in &pairs {
        by_node.entry(pair.node()).or_default().push(pair);
    }
    let mut suspects = Vec::new();
    for of_node in by_node.values() {
        for (part, bad) in explanations(of_node) {
            suspects.extend(suspect(part, &bad, &pairs));
        }
    }

    for pair in pairs.iter().filter(|pair| pair.is_slow() && !pair.can_fail_for_speed()) {
        let (link, label, pct) = (pair.link().name(fleet), pair.metric.label, 100.0 * pair.share);
        let what = format!("has a {label} on {link} of {pct:.0}% of the same pair's on other nodes");
        evidence.warnings.add(&first_device(&pair.result.trial), Status::Warn, Code::SlowCopy, what);
    }
    let unjudged = pairs.iter().filter(|pair| pair.result.is_measured() && pair.threshold.is_none());
    let nodes: BTreeSet<_> = unjudged.map(|pair| pair.node().clone()).collect();
    let what =
        "copies between GPUs were verified, but some pairs have no like pair to compare their speed with.";
    evidence.findings.note_about(nodes.into_iter().collect(), Status::Pass, Code::NoPeers, what);
    suspects
}

fn judged_pairs<'a>(fleet: &'a Fleet, results: &'a [GroupResults]) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for result in
        results.iter().flatten().filter(|result| result.is_measured() || result.may_have_failed_in_hardware())
    {
        let gpus = [0, 1].map(|rank| result.trial.ranks[rank].device.unwrap_or_default());
        let share = if result.is_measured() { 1.0 } else { 0.0 };
        pairs.push(Pair { result, gpus, metric: &PEER_COPY, threshold: None, share });
    }
    for metric in [&PEER_COPY, &PEER_BOTH_WAYS] {
        let (mut measured, mut figures) = (Vec::new(), Vec::new());
        for pair in &mut pairs {
            let (trial, speed) = (&pair.result.trial, pair.result.speed(metric, Bottleneck::Dedicated));
            let Some(speed) = speed else { continue };
            let model = &fleet.device(&first_device(trial)).model;
            figures.push(PairFigure { node: first_node(trial), model, gpus: pair.gpus, speed });
            measured.push((pair, speed));
        }
        let thresholds = Judge::of(&fleet.plan).against_like_pairs(metric, &figures);
        for ((pair, speed), threshold) in measured.into_iter().zip(thresholds) {
            let Some(threshold) = threshold else { continue };
            // A pair that is slow one way is told of by that figure, which is the plainer.
            if pair.threshold.is_none() || (!pair.is_slow() && threshold.is_slow(speed)) {
                (pair.metric, pair.threshold, pair.share) =
                    (metric, Some(threshold), speed / threshold.reference());
            }
        }
    }
    pairs
}

/// Returns the fewest parts that explain one node's bad pairs, each with the pairs to retest it by. A GPU whose
/// every pair is bad explains those, any other bad pair is its own link's, and the node explains them all.
fn explanations<'a>(pairs: &[&'a Pair<'a>]) -> Vec<(Part, Vec<&'a Pair<'a>>)> {
    let (bad, good): (Vec<&Pair>, Vec<&Pair>) = pairs.iter().partition(|pair| pair.is_bad());
    let node = pairs[0].node();
    if good.is_empty() && bad.len() > 1 {
        return vec![(Part::Node(node.clone()), bad)];
    }
    let healthy: BTreeSet<_> = good.iter().flat_map(|pair| pair.gpus).collect();
    let mut by_part: BTreeMap<Part, Vec<&Pair>> = BTreeMap::new();
    for pair in bad {
        let part = match pair.gpus.map(|gpu| healthy.contains(&gpu)) {
            [false, true] => Part::Device(DeviceId::new(node, pair.gpus[0])),
            [true, false] => Part::Device(DeviceId::new(node, pair.gpus[1])),
            // Each of the two is retested beside the healthy GPUs.
            [false, false] if !healthy.is_empty() => continue,
            [false, false] | [true, true] => pair.link(),
        };
        by_part.entry(part).or_default().push(pair);
    }
    by_part.into_iter().collect()
}

/// Makes the suspect, with a good pair as its control, on its own node if that has one. There is no suspect
/// without a control.
fn suspect(part: Part, bad: &[&Pair], all: &[Pair]) -> Option<Suspect> {
    let worst = bad.iter().min_by(|a, b| a.share.total_cmp(&b.share))?;
    let is_like = |pair: &&Pair| worst.threshold.is_none() || pair.can_fail_for_speed();
    let controls = all.iter().filter(|pair| !pair.is_bad()).filter(is_like);
    let control = controls.min_by_key(|pair| pair.node() != worst.node())?;
    // A suspect without a threshold is blamed only for failing, so its tests are the pairs that failed.
    let tests = bad.iter().filter(|pair| pair.result.is_measured() == worst.result.is_measured());
    Some(Suspect {
        part,
        metric: worst.metric,
        tests: tests.map(|pair| pair.test()).collect(),
        control: control.test(),
        threshold: worst.threshold,
        first_share: worst.share,
        figures_screened: all.len(),
    })
}
