//! The figure of each GPU, and of each node's own collective, that is held against the published ones.
//!
//! It takes every trial inside a node, of whatever task, and asks the workload for its metrics. So a new
//! workload needs only its lines in the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetramp_model::finding::Status;
use fleetramp_model::measurement::{BUSBW, Bottleneck, FLOPS, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{Role, Trial};
use fleetramp_model::workload::{Backend, Memory};

use crate::evidence::Evidence;
use crate::fleet::{DeviceId, Fleet};
use crate::judge::published::status;
use crate::links::bottleneck_inside_node;
use crate::published::{Expectation, NoReference, Subject, Table};
use crate::schedule::GroupResults;
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, first_node, is_inside_one_node};

/// This is a measurement's name, and its device. A node's own collective has no device.
pub(super) type FigureKey = (String, Option<u32>);

/// A part's best figure under the fullest load that its node has had.
#[derive(Debug)]
pub(super) struct NodeFigure {
    pub subject: Subject,
    pub bottleneck: Bottleneck,
    pub speed: f64,
    /// The node ran these trials together when it gave the figure.
    pub group: Arc<TrialGroup>,
    /// The part has given this many figures under that load.
    pub trials: usize,
    was_alone: bool,
}

#[derive(Debug, Default)]
pub(super) struct NodeFigures(BTreeMap<NodeName, BTreeMap<FigureKey, NodeFigure>>);

impl NodeFigures {
    pub(super) fn of_node(&self, node: &NodeName) -> impl Iterator<Item = (&FigureKey, &NodeFigure)> {
        self.0.get(node).into_iter().flatten()
    }

    pub(super) fn record(&mut self, fleet: &Fleet, results: &[GroupResults]) {
        for group in results {
            let mut by_node: BTreeMap<&NodeName, Vec<&TrialResult>> = BTreeMap::new();
            for result in group
                .iter()
                .filter(|result| !result.trial.workload.uses_verbs() && is_comparable(fleet, &result.trial))
            {
                by_node.entry(first_node(&result.trial)).or_default().push(result);
            }
            for results in by_node.values() {
                let group = Arc::new(results.iter().map(|result| result.trial.clone()).collect());
                for result in results {
                    self.record_trial(fleet, result, &group);
                }
            }
        }
    }

    /// A pair's figure counts for both of its GPUs, so each goes by its best pair.
    fn record_trial(&mut self, fleet: &Fleet, result: &TrialResult, group: &Arc<TrialGroup>) {
        let (trial, node) = (&result.trial, first_node(&result.trial));
        let devices: Vec<_> = match trial.workload.traffic() {
            Some(_) => vec![None],
            None => trial.ranks.iter().map(|rank| rank.device).collect(),
        };
        for metric in trial.workload.properties().metrics {
            let bottleneck = bottleneck_inside_node(fleet, trial, metric);
            let Some(speed) = result.speed_of_a_step(metric, bottleneck) else { continue };
            let subject = subject(fleet, trial, metric);
            let figures = self.0.entry(node.clone()).or_default();
            for &device in &devices {
                let was_alone = load(group) == 1;
                let new =
                    NodeFigure { subject, bottleneck, speed, group: group.clone(), trials: 1, was_alone };
                match figures.get_mut(&(subject.name(), device)) {
                    Some(known) => known.merge(new),
                    None => _ = figures.insert((subject.name(), device), new),
                }
            }
        }
    }

    /// Returns the node's lowest share of each reference that it has, by the measurement's name.
    pub(super) fn shares_pct(
        &self,
        fleet: &Fleet,
        evidence: &Evidence,
        node: &NodeName,
    ) -> BTreeMap<String, f64> {
        let mut lowest = BTreeMap::new();
        for ((name, device), figure) in self.of_node(node) {
            if let Ok(expected) = figure.expectation(fleet, evidence, *device) {
                let share_pct = figure.share_pct(&expected);
                lowest
                    .entry(name.clone())
                    .and_modify(|known| *known = share_pct.min(*known))
                    .or_insert(share_pct);
            }
        }
        lowest
    }
}

impl NodeFigure {
    /// A link to the host goes by its best figure under any load, since GPUs may share one by design.
    fn merge(&mut self, new: Self) {
        let is_same_load = self.bottleneck == Bottleneck::HostLink || load(&new.group) == load(&self.group);
        if is_same_load {
            (self.trials, self.was_alone) = (self.trials + 1, self.was_alone || new.was_alone);
            if new.speed > self.speed {
                (self.speed, self.group) = (new.speed, new.group);
            }
        } else if load(&new.group) > load(&self.group) {
            *self = new;
        }
    }

    pub(super) fn share_pct(&self, expected: &Expectation) -> f64 {
        100.0 * self.speed / expected.speed
    }

    /// Looks the reference up. A figure that depends on several GPUs needs them all to be alike.
    pub(super) fn expectation<'a>(
        &self,
        fleet: &'a Fleet,
        evidence: &Evidence,
        device: Option<u32>,
    ) -> Result<Expectation<'a>, NoReference> {
        let node = first_node(&self.group[0]);
        let indices = match device {
            Some(index) if self.group[0].ranks.len() == 1 => index..index + 1,
            Some(_) | None => 0..fleet.inventory(node).devices.len() as u32,
        };
        let devices: Vec<_> = indices.map(|index| DeviceId::new(node, index)).collect();
        let model = &fleet.device(&devices[0]).model;
        if devices.iter().any(|device| fleet.device(device).model != *model) {
            return Err(NoReference::NotInTable);
        }
        let limits: Vec<_> =
            devices.iter().filter_map(|device| evidence.gpu_health.power_limit(fleet, device)).collect();
        let expected = Table::of(&fleet.plan, model).expect(&self.subject, &limits)?;
        let may_share_a_link = self.bottleneck == Bottleneck::HostLink && !self.was_alone;
        if may_share_a_link && status(self.share_pct(&expected), self.bottleneck) > Status::Pass {
            return Err(NoReference::NeverAlone);
        }
        Ok(expected)
    }
}

/// Says whether the trial is of a kind that figures are published of: on real GPUs of one node and, for a
/// collective, in the memory of them all.
fn is_comparable(fleet: &Fleet, trial: &Trial) -> bool {
    let devices = &fleet.inventory(first_node(trial)).devices;
    let is_whole =
        |backend: Backend| backend.properties().memory == Memory::Gpu && trial.ranks.len() == devices.len();
    devices.iter().all(|device| device.gpu.is_some())
        && trial.role == Role::Measured
        && trial.workload.training().is_none()
        && is_inside_one_node(trial)
        && trial.workload.traffic().is_none_or(|traffic| is_whole(traffic.backend))
}

fn subject(fleet: &Fleet, trial: &Trial, metric: &'static Metric) -> Subject {
    let traffic = trial.workload.traffic().filter(|_| *metric == BUSBW);
    Subject {
        metric,
        precision: trial.workload.precision().filter(|_| *metric == FLOPS),
        collective: traffic.and_then(|traffic| Some((traffic.collective, *traffic.sizes_bytes.last()?))),
        gpus: fleet.inventory(first_node(trial)).devices.len(),
    }
}

/// Returns the number of GPUs that the trials load.
fn load(group: &[Trial]) -> usize {
    group.iter().map(|trial| trial.ranks.len()).sum()
}
