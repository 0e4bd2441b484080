//! From the loopbacks of one stage to the ports that are the cause of the bad ones.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::{Bottleneck, LOOPBACK, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use crate::evidence::Evidence;
use crate::fleet::{Fleet, rdma_ports};
use crate::judge::confirmation::is_shared_by_most;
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

    /// Streams in GPU memory ran together, and may be slow only then, so they are retested together.
    fn test(&self, all: &[Stream]) -> Test {
        let own = &self.result.trial;
        let ran_beside = |stream: &&Stream| {
            own.ranks[0].device.is_some() && stream.node() == self.node() && stream.result.trial != *own
        };
        let others = all.iter().filter(ran_beside).map(|stream| stream.result.trial.clone());
        let mut group: Vec<_> = others.chain([own.clone()]).collect();
        group.sort_by_key(|trial| trial.ranks[0].device);
        let position = group.iter().position(|trial| trial == own).unwrap_or_default();
        Test::of_one_in(group, position)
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
    let streams = judged(fleet, metric, results);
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
        let Some(control) = control_for(worst, &streams) else { continue };
        let like_worst =
            bad.iter().filter(|stream| stream.result.is_measured() == worst.result.is_measured());
        suspects.push(Suspect {
            part,
            metric,
            tests: like_worst.map(|stream| stream.test(&streams)).collect(),
            control: control.test(&streams),
            threshold: worst.threshold,
            first_share: worst.share,
            figures_screened: streams.len(),
        });
    }
    suspects
}

/// Returns a good stream like the bad one: that of the same port on another node, or else one of its own node.
/// There is none if most nodes' streams of that port fail, since the cause is then something that they share.
fn control_for<'a>(bad: &Stream, all: &'a [Stream<'a>]) -> Option<&'a Stream<'a>> {
    let same_port: Vec<_> = all.iter().filter(|stream| stream.ports().eq(bad.ports())).collect();
    if is_shared_by_most(same_port.iter().filter(|stream| stream.share == 0.0).count(), same_port.len()) {
        return None;
    }
    same_port
        .into_iter()
        .chain(all.iter().filter(|stream| stream.node() == bad.node()))
        .find(|stream| !stream.is_bad())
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
        let is_comparable = result.trial.ranks[0].device.is_none() || rail.port.shares_a_switch_with_a_gpu;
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
