//! From the loopbacks of one stage to the ports that are the cause of the bad ones.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::{Bottleneck, LOOPBACK, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use crate::evidence::Evidence;
use crate::fleet::{Fleet, rdma_ports};
use crate::judge::{Judge, PortFigure, Threshold};
use crate::retest::{Part, Suspect, Test};
use crate::trial_result::{FailureKind, TrialResult};
use crate::trials::{first_node, first_port, loopback_target};

/// A loopback that was measured, or that failed in a way that a port can cause.
struct Stream<'a> {
    result: &'a TrialResult,
    threshold: Option<Threshold>,
    /// This is its figure as a share of the reference. It is 1 without a reference, and 0 after a failure.
    share: f64,
}

impl<'a> Stream<'a> {
    fn node(&self) -> &'a NodeName {
        first_node(&self.result.trial)
    }

    fn ports(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [first_port(&self.result.trial)].into_iter().chain(loopback_target(&self.result.trial))
    }

    fn is_bad(&self) -> bool {
        self.share == 0.0
            || self.threshold.is_some_and(|threshold| threshold.is_slow(self.share * threshold.reference()))
    }
}

/// Returns the suspects among one class's loopbacks, and adds to the evidence what no retest could tell more of.
pub(super) fn find(fleet: &Fleet, results: &[&TrialResult], evidence: &mut Evidence) -> Vec<Suspect> {
    let Some(first) = results.first() else { return Vec::new() };
    let metric = &first.trial.workload.properties().metrics[0];
    let (unreached, results): (Vec<&TrialResult>, Vec<_>) = results.iter().partition(|result| {
        loopback_target(&result.trial).is_some() && result.failure_kind() == Some(FailureKind::Stalled)
    });
    report_unreached(&unreached, &results, evidence);

    let streams = judged(fleet, metric, &results);
    let good: Vec<_> = streams.iter().filter(|stream| !stream.is_bad()).collect();
    let cleared: BTreeSet<_> =
        good.iter().flat_map(|stream| stream.ports().map(|port| (stream.node(), port))).collect();
    let mut by_port: BTreeMap<_, Vec<&Stream>> = BTreeMap::new();
    for stream in streams.iter().filter(|stream| stream.is_bad()) {
        let uncleared: Vec<_> =
            stream.ports().filter(|&port| !cleared.contains(&(stream.node(), port))).collect();
        match uncleared[..] {
            [port] => by_port.entry((stream.node(), port)).or_default().push(stream),
            _ => report_slow_pair(stream, evidence),
        }
    }

    let mut suspects = Vec::new();
    for ((node, port), bad) in by_port {
        let (part, worst) = (Part::Port(node.clone(), port.into()), bad[0]);
        if let Some(failure) =
            worst.result.failure().filter(|failure| failure.kind == FailureKind::Wrong && *metric == LOOPBACK)
        {
            let (name, code) = (part.name(fleet), Code::WrongResult);
            let message = format!("{name} gave wrong data in a loopback to itself: {}.", failure.detail);
            evidence.findings.blame(Culprit::new(
                CulpritKind::Rail,
                name,
                vec![node.clone()],
                code,
                &message,
            ));
            evidence.retests.mark_not_cleared(&part);
            continue;
        }
        // The control is what the figure was held against: the same port of another node, or else a neighbour.
        let drawbacks = |stream: &&&Stream| {
            (first_port(&stream.result.trial) != first_port(&worst.result.trial), stream.node() != node)
        };
        let Some(control) = good.iter().min_by_key(drawbacks) else { continue };
        let like_worst =
            bad.iter().filter(|stream| stream.result.is_measured() == worst.result.is_measured());
        suspects.push(Suspect {
            part,
            metric,
            tests: like_worst.map(|stream| Test::of_trial(stream.result.trial.clone())).collect(),
            control: Test::of_trial(control.result.trial.clone()),
            threshold: worst.threshold,
            first_share: worst.share,
            figures_screened: streams.len(),
        });
    }
    suspects
}

fn judged<'a>(fleet: &'a Fleet, metric: &Metric, results: &[&'a TrialResult]) -> Vec<Stream<'a>> {
    let (mut measured, mut figures) = (Vec::new(), Vec::new());
    for &result in results {
        let (node, port) = (first_node(&result.trial), first_port(&result.trial));
        let (Some(speed), Some(rail)) =
            (result.speed(metric, Bottleneck::Port), fleet.inventory(node).rail(port))
        else {
            continue;
        };
        let is_comparable = result.trial.ranks[0].device.is_none() || rdma_ports::has_a_known_place(rail);
        figures.push(PortFigure { node, port, kind: is_comparable.then(|| rdma_ports::kind(rail)), speed });
        measured.push((result, speed));
    }
    let thresholds = Judge::of(&fleet.plan).against_like_ports(&figures);
    let stream = |((result, speed), threshold): ((_, f64), Option<Threshold>)| Stream {
        result,
        threshold,
        share: threshold.map_or(1.0, |threshold| speed / threshold.reference()),
    };
    let failed = results.iter().filter(|result| result.may_have_failed_in_hardware());
    let failed = failed.map(|&result| Stream { result, threshold: None, share: 0.0 });
    failed.chain(measured.into_iter().zip(thresholds).map(stream)).collect()
}

/// Warns of a slow stream between two ports that the others do not tell apart. One that failed is an incident.
fn report_slow_pair(stream: &Stream, evidence: &mut Evidence) {
    if stream.result.is_measured() {
        let (ports, pct) = (stream.ports().collect::<Vec<_>>().join(" to "), 100.0 * stream.share);
        let what = format!(
            "the loopback from {ports} has {pct:.0}% of its peers' bandwidth, and neither port stands out."
        );
        evidence.findings.note_about(vec![stream.node().clone()], Status::Warn, Code::SlowLoopback, &what);
    }
}

/// Two ports may be on different networks by design, so no port is blamed for not reaching another. It is a
/// warning where the same two reach each other on a like node.
fn report_unreached(unreached: &[&TrialResult], others: &[&TrialResult], evidence: &mut Evidence) {
    let pair = |result: &TrialResult| {
        format!("{} to {}", first_port(&result.trial), loopback_target(&result.trial).unwrap_or_default())
    };
    let reached: BTreeSet<_> =
        others.iter().filter(|result| result.is_measured()).map(|result| pair(result)).collect();
    let mut by_node: BTreeMap<&NodeName, Vec<String>> = BTreeMap::new();
    for result in unreached {
        by_node.entry(first_node(&result.trial)).or_default().push(pair(result));
    }
    let mut alike: BTreeMap<Vec<String>, Vec<NodeName>> = BTreeMap::new();
    for (node, pairs) in by_node {
        alike.entry(pairs).or_default().push(node.clone());
    }
    for (pairs, nodes) in alike {
        let (status, why) = if pairs.iter().any(|pair| reached.contains(pair)) {
            (Status::Warn, "although it does on like nodes")
        } else {
            (Status::Pass, "which is a fault only if those ports should be on one network")
        };
        let what = format!("nothing gets from {}, {why}.", pairs.join(" or from "));
        evidence.findings.note_about(nodes, status, Code::PortUntested, &what);
    }
}
