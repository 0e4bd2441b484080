//! The suspects among trials that stay inside one node: devices, and nodes whose own collective is bad.
//!
//! It asks each workload for its metrics, so a new workload is judged and retested with no code here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Role, Trial};
use fleetramp_model::workload::Workload;

use super::faster::{Candidate, FasterSearch};
use crate::fleet::Fleet;
use crate::judge::confirmation::Consequence;
use crate::judge::{Judge, Scale, Threshold};
use crate::links::bottleneck_inside_node;
use crate::retest::{Part, Suspect, Test};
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
        /// Another release may load a GPU in another way.
        gpu_worker_version: Option<&'a str>,
    },
    /// Different GPUs of a node may be wired differently, so a collective is compared with those on the same
    /// ones.
    Collective { first_device: Option<u32> },
}

/// A trial's result, and all the results of its node in the group that it ran in.
#[derive(Clone, Copy)]
struct InGroup<'a> {
    result: &'a TrialResult,
    of_its_node: &'a [&'a TrialResult],
}

impl<'a> InGroup<'a> {
    /// Builds a test that runs the trial again under the load that its own node had, and without the other
    /// nodes.
    fn test(self) -> Test {
        let own = &self.result.trial;
        let of_its_node = self.of_its_node.iter().map(|result| &result.trial);
        let trials: Vec<_> = of_its_node.filter(|trial| trial.workload == own.workload).collect();
        let position = trials.iter().position(|&trial| trial == own).unwrap_or_default();
        Test::of_one_in(
            trials.into_iter().map(|trial| Trial { role: Role::Measured, ..trial.clone() }).collect(),
            position,
        )
    }

    fn part(self) -> Part {
        let trial = &self.result.trial;
        if trial.workload.is_collective() {
            Part::Node(first_node(trial).clone())
        } else {
            Part::Device(first_device(trial))
        }
    }

    fn node(self) -> &'a NodeName {
        first_node(&self.result.trial)
    }
}

/// What the choice of one workload's control has to know of the other workloads.
struct Controls<'a> {
    /// These nodes were slow or failed in some workload. One of them may slow down as a control, and so clear a bad
    /// part, or it may leave the run before the retests.
    suspected: HashSet<&'a NodeName>,
    /// This maps each control's node to its workload. A node runs one workload at a time, so a control that served
    /// several would need a round for each.
    chosen: HashMap<&'a NodeName, &'a Workload>,
}

/// Like trials, judged by one metric.
struct Peers<'a> {
    trials: Vec<InGroup<'a>>,
    metric: &'static Metric,
    bottleneck: Bottleneck,
    threshold: Option<Threshold>,
}

/// Splits each group by node, since a group may have the whole fleet.
fn split_by_node(results: &[GroupResults]) -> Vec<Vec<&TrialResult>> {
    let mut parts: Vec<Vec<&TrialResult>> = Vec::new();
    for group in results {
        let mut positions: HashMap<&NodeName, usize> = HashMap::new();
        for result in group {
            let position = *positions.entry(first_node(&result.trial)).or_insert_with(|| {
                parts.push(Vec::new());
                parts.len() - 1
            });
            parts[position].push(result);
        }
    }
    parts
}

/// Sorts the trials inside one node into peers, once for each of their metrics that can fail a part.
fn peers<'a>(fleet: &Fleet, by_node: &'a [Vec<&'a TrialResult>]) -> Vec<Peers<'a>> {
    let mut by_likeness: BTreeMap<Likeness, Vec<InGroup>> = BTreeMap::new();
    for of_its_node in by_node {
        for &result in of_its_node.iter().filter(|result| is_inside_one_node(&result.trial)) {
            let trial = &result.trial;
            let likeness = if trial.workload.is_collective() {
                Likeness::Collective { first_device: trial.ranks[0].device }
            } else {
                let device = fleet.device(&first_device(trial));
                let has_ecc = device.gpu.as_ref().and_then(|gpu| gpu.ecc);
                let node = fleet.inventory(first_node(trial));
                let gpu_worker_version = node.gpu_libraries.as_ref().map(|_| node.fleetramp_version.as_str());
                Likeness::Device {
                    workload: &trial.workload,
                    model: &device.model,
                    has_ecc,
                    gpu_worker_version,
                }
            };
            by_likeness.entry(likeness).or_default().push(InGroup { result, of_its_node });
        }
    }
    let mut all = Vec::new();
    for trials in by_likeness.into_values() {
        let metrics = trials[0].result.trial.workload.properties().metrics;
        for metric in metrics {
            let bottleneck = bottleneck_inside_node(fleet, &trials[0].result.trial, metric);
            if Consequence::of(bottleneck) != Consequence::Warn {
                let speeds: Vec<_> =
                    trials.iter().filter_map(|peer| peer.result.speed(metric, bottleneck)).collect();
                let threshold = Judge::of(&fleet.plan).against_peers(&speeds, bottleneck);
                all.push(Peers { trials: trials.clone(), metric, bottleneck, threshold });
            } else if metrics.first() == Some(metric) {
                // Its speed cannot fail a part, but a hang or a crash still can.
                all.push(Peers { trials: trials.clone(), metric, bottleneck, threshold: None });
            }
        }
    }
    all
}

/// Returns the suspects among the trials inside one node, and the parts near the margin, which are worth a second
/// look if that is free. A part that is slow by one metric in several trials is one suspect. Controls avoid the
/// `busy` nodes where they can.
pub(crate) fn suspects(fleet: &Fleet, results: &[GroupResults], busy: &HashSet<&NodeName>) -> Vec<Suspect> {
    let mut suspects: BTreeMap<(Part, &str), Suspect> = BTreeMap::new();
    let by_node = split_by_node(results);
    let peers = peers(fleet, &by_node);
    let mut controls =
        Controls { suspected: peers.iter().flat_map(Peers::slow_nodes).collect(), chosen: HashMap::new() };
    for suspect in peers.iter().flat_map(|peers| peers.suspects(busy, &mut controls)) {
        let key = (suspect.part.clone(), suspect.metric.name);
        if suspects.get(&key).is_none_or(|earlier| !earlier.was_bad()) {
            suspects.insert(key, suspect);
        }
    }
    suspects.into_values().collect()
}

/// Returns a search for each kind of trial in which a few parts were much faster than the reference.
pub(crate) fn faster_than_most(fleet: &Fleet, results: &[GroupResults]) -> Vec<FasterSearch> {
    peers(fleet, &split_by_node(results)).iter().filter_map(Peers::faster_than_most).collect()
}

impl<'a> Peers<'a> {
    /// Returns a trial's figure as a share of the reference. A trial that failed has none of it, and counts only
    /// under its workload's first metric.
    fn share(&self, peer: InGroup) -> Option<f64> {
        let is_first_metric = peer.result.trial.workload.properties().metrics.first() == Some(self.metric);
        if is_first_metric && peer.result.may_have_failed_in_hardware() {
            return Some(0.0);
        }
        let speed = peer.result.speed(self.metric, self.bottleneck)?;
        Some(self.threshold.map_or(1.0, |threshold| speed / threshold.reference()))
    }

    fn shares(&self) -> impl Iterator<Item = (InGroup<'a>, f64)> {
        self.trials.iter().filter_map(|&peer| Some((peer, self.share(peer)?)))
    }

    fn scale(&self) -> Scale {
        self.threshold.map_or(Scale::OF_FAILURES, |threshold| threshold.scale(self.trials.len()))
    }

    fn slow_nodes(&self) -> impl Iterator<Item = &'a NodeName> {
        let scale = self.scale();
        self.shares().filter(move |&(_, share)| scale.is_slow(share)).map(|(peer, _)| peer.node())
    }

    /// Nothing is suspected without a healthy trial to be the control. That of a part near the margin is on its
    /// own node if it can be, so that its second look needs no other.
    fn suspects(&self, busy: &HashSet<&NodeName>, controls: &mut Controls<'a>) -> Vec<Suspect> {
        let scale = self.scale();
        let (low, healthy): (Vec<_>, Vec<_>) =
            self.shares().partition(|&(_, share)| scale.deserves_a_second_look(share));
        let suspected: HashSet<_> = self.slow_nodes().collect();
        let drawbacks = |&&(peer, share): &&(InGroup, f64)| {
            let node = peer.node();
            let is_taken = controls.chosen.get(node).is_some_and(|&own| *own != peer.result.trial.workload);
            let suspicion = [suspected.contains(node), controls.suspected.contains(node)];
            (!scale.is_clearly_good(share), suspicion, busy.contains(node), is_taken)
        };
        let Some(&(control, _)) = healthy.iter().min_by_key(drawbacks) else { return Vec::new() };
        if !low.is_empty() {
            controls.chosen.insert(control.node(), &control.result.trial.workload);
        }
        let control = control.test();
        let siblings: HashMap<_, _> = healthy.iter().map(|&(peer, _)| (peer.node(), peer)).collect();

        let mut suspects = Vec::new();
        for (peer, first_share) in low {
            let test = peer.test();
            let sibling = siblings
                .get(peer.node())
                .filter(|_| !scale.is_slow(first_share))
                .map(|sibling| sibling.test());
            suspects.push(Suspect {
                part: peer.part(),
                metric: self.metric,
                control: sibling
                    .filter(|sibling| sibling.group == test.group)
                    .unwrap_or_else(|| control.clone()),
                tests: vec![test],
                threshold: self.threshold,
                first_share,
                figures_screened: self.trials.len(),
            });
        }
        suspects
    }

    fn faster_than_most(&self) -> Option<FasterSearch> {
        let faster = self.shares().filter(|&(_, share)| self.scale().is_faster(share));
        let candidates: Vec<_> = faster
            .map(|(peer, share)| Candidate {
                parts: vec![peer.part()],
                test: peer.test(),
                shares: vec![share],
            })
            .collect();
        candidates.first()?;
        let (typical, _) = self.shares().min_by(|a, b| (a.1 - 1.0).abs().total_cmp(&(b.1 - 1.0).abs()))?;
        let nodes: BTreeSet<_> = self.trials.iter().map(|peer| peer.node().clone()).collect();
        FasterSearch::new(
            candidates,
            typical.test(),
            self.metric,
            self.threshold?,
            nodes.into_iter().collect(),
        )
    }
}
