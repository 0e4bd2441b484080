//! The suspects among trials that stay inside one node: devices, and nodes whose own collective is bad.
//!
//! It asks each workload for its metrics, so a new workload is judged and retested with no code here.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::measurement::Metric;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Role, Trial};
use fleetramp_model::workload::Workload;

use crate::fleet::Fleet;
use crate::judge::confirmation::Consequence;
use crate::judge::{Judge, Shortfall};
use crate::links::bottleneck_inside_node;
use crate::retest::{Part, Priority, Suspect, Test};
use crate::schedule::GroupResults;
use crate::trial_result::TrialResult;
use crate::trials::{first_device, first_node, is_inside_one_node};

/// Trials are compared with each other only if this is equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness<'a> {
    Device {
        workload: &'a Workload,
        model: &'a str,
        /// ECC takes a share of GDDR memory's bandwidth, so a GPU without it is no reference for one with it.
        has_ecc: Option<bool>,
    },
    /// Different GPUs of a node may be wired differently, so a collective is compared with those on the same
    /// ones.
    Collective { first_device: Option<u32> },
}

/// A trial's result, and the results of the whole group that it ran in.
#[derive(Clone, Copy)]
struct InGroup<'a> {
    result: &'a TrialResult,
    group: &'a [TrialResult],
}

impl InGroup<'_> {
    /// Builds a test that runs the trial again under the load that its own node had, and without the other
    /// nodes.
    fn test(self) -> Test {
        let own = &self.result.trial;
        let is_same_load =
            |trial: &&Trial| trial.workload == own.workload && first_node(trial) == first_node(own);
        let trials: Vec<_> = self.group.iter().map(|result| &result.trial).filter(is_same_load).collect();
        let position = trials.iter().position(|&trial| trial == own).unwrap_or_default();
        Test::of_one_in(
            trials.into_iter().map(|trial| Trial { role: Role::Measured, ..trial.clone() }).collect(),
            position,
        )
    }

    fn part(self) -> (Part, Priority) {
        let trial = &self.result.trial;
        if trial.workload.is_collective() {
            (Part::Node(first_node(trial).clone()), Priority::Node)
        } else {
            (Part::Device(first_device(trial)), Priority::Device)
        }
    }
}

/// Returns the suspects among the trials inside one node. A part that is slow by one metric in several trials
/// is one suspect. Controls avoid the `busy` nodes where they can.
pub(crate) fn suspects(fleet: &Fleet, results: &[GroupResults], busy: &HashSet<&NodeName>) -> Vec<Suspect> {
    let mut by_likeness: BTreeMap<Likeness, Vec<InGroup>> = BTreeMap::new();
    for group in results {
        for result in group.iter().filter(|result| is_inside_one_node(&result.trial)) {
            let trial = &result.trial;
            let likeness = if trial.workload.is_collective() {
                Likeness::Collective { first_device: trial.ranks[0].device }
            } else {
                let device = fleet.device(&first_device(trial));
                let has_ecc = device.gpu.as_ref().and_then(|gpu| gpu.ecc);
                Likeness::Device { workload: &trial.workload, model: &device.model, has_ecc }
            };
            by_likeness.entry(likeness).or_default().push(InGroup { result, group });
        }
    }
    let mut suspects: BTreeMap<(Part, &str), Suspect> = BTreeMap::new();
    for peers in by_likeness.values() {
        for metric in peers[0].result.trial.workload.properties().metrics {
            for suspect in suspects_among(fleet, peers, metric, busy) {
                suspects.entry((suspect.part.clone(), metric.name)).or_insert(suspect);
            }
        }
    }
    suspects.into_values().collect()
}

/// Suspects each of these like trials that is slow by the metric. A trial that failed is suspected once,
/// under its workload's first metric. Nothing is suspected without a healthy trial to be the control, nor by
/// a metric that can only warn.
fn suspects_among(
    fleet: &Fleet,
    peers: &[InGroup],
    metric: &'static Metric,
    busy: &HashSet<&NodeName>,
) -> Vec<Suspect> {
    let bottleneck = bottleneck_inside_node(fleet, &peers[0].result.trial, metric);
    if Consequence::of(bottleneck) == Consequence::Warn {
        return Vec::new();
    }
    let is_first_metric = peers[0].result.trial.workload.properties().metrics.first() == Some(metric);
    let speeds: Vec<_> = peers.iter().filter_map(|peer| peer.result.speed(metric, bottleneck)).collect();
    let threshold = Judge::of(&fleet.plan).against_peers(&speeds, bottleneck);

    let (mut bad, mut healthy) = (Vec::new(), Vec::new());
    for &peer in peers {
        if is_first_metric && peer.result.may_have_failed_in_hardware() {
            bad.push((peer, Shortfall::Severe));
        } else if let Some(speed) = peer.result.speed(metric, bottleneck) {
            match threshold.and_then(|threshold| threshold.shortfall(speed)) {
                Some(shortfall) => bad.push((peer, shortfall)),
                None => healthy.push(peer),
            }
        }
    }
    let Some(control) = healthy.into_iter().min_by_key(|peer| busy.contains(first_node(&peer.result.trial)))
    else {
        return Vec::new();
    };
    let control = control.test();
    let mut suspects = Vec::new();
    for (peer, first_shortfall) in bad {
        let (part, priority) = peer.part();
        suspects.push(Suspect {
            first_shortfall,
            figures_screened: peers.len(),
            priority,
            ..Suspect::new(part, metric, vec![peer.test()], control.clone(), threshold)
        });
    }
    suspects
}
