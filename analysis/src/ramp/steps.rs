//! The numbered steps of a ramp, and what each of them measured.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Stage, StepState};
use fleetramp_model::text::count;
use fleetramp_model::workload::Precision;

use crate::fleet::{Class, ClassId, DeviceId};
use crate::power::RoundPower;
use crate::scores::{Windows, percent};
use crate::trial_result::TrialResult;
use crate::trials::first_device;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepId(usize);

impl StepId {
    /// Returns the number that users see, which counts from 1.
    pub(super) fn number(self) -> u32 {
        self.0 as u32 + 1
    }
}

/// The compute windows of many devices, each in every precision that it ran.
#[derive(Debug, Default)]
pub(super) struct ComputeWindows(BTreeMap<DeviceId, Windows>);

impl ComputeWindows {
    /// Collects the windows of those results that are measured compute trials.
    pub(super) fn of<'a>(results: impl IntoIterator<Item = &'a TrialResult>) -> Self {
        let mut by_device: BTreeMap<DeviceId, Windows> = BTreeMap::new();
        for result in results {
            if let (Some(precision), Some(window)) =
                (result.trial.workload.precision(), result.compute_window())
            {
                by_device.entry(first_device(&result.trial)).or_default().insert(precision, window.clone());
            }
        }
        Self(by_device)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of_device(&self, device: &DeviceId) -> Option<&Windows> {
        self.0.get(device)
    }

    pub(super) fn of_node(&self, node: &NodeName) -> impl Iterator<Item = (&DeviceId, &Windows)> {
        self.0.range(DeviceId::new(node, 0)..=DeviceId::new(node, u32::MAX))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&DeviceId, &Windows)> {
        self.0.iter()
    }

    /// Sums the throughput of the `other` devices, and that of the same devices here, and returns the two
    /// sums in that order. A device that lacks either figure is left out of both.
    pub(super) fn paired_sums<'a>(
        &self,
        other: impl Iterator<Item = (&'a DeviceId, &'a Windows)>,
        precision: Precision,
    ) -> (f64, f64) {
        let (mut other_sum, mut own_sum) = (0.0, 0.0);
        for (device, windows) in other {
            let own = self.of_device(device).and_then(|own| own.get(&precision));
            if let (Some(other), Some(own)) = (windows.get(&precision), own) {
                other_sum += other.figures.flops_per_s;
                own_sum += own.figures.flops_per_s;
            }
        }
        (other_sum, own_sum)
    }
}

#[derive(Debug)]
pub(super) struct StepRecord {
    pub class: ClassId,
    pub stage: Stage,
    /// In the node stage this is the number of devices on each node, and in the other stages the number of
    /// nodes. Fewer nodes may be left by the time that the step runs.
    pub planned_size: usize,
    pub state: StepState,
    pub members: Vec<NodeName>,
    pub compute: ComputeWindows,
    /// The node stage has one collective for each node, the domain stage one for each domain, and the
    /// fleet stage has one in all.
    pub collectives: Vec<TrialResult>,
    pub start_skew_s: Option<f64>,
    pub power: Vec<RoundPower>,
}

impl StepRecord {
    /// Says whether this is the step in which each device runs by itself.
    pub(super) fn is_solo(&self) -> bool {
        self.stage == Stage::Node && self.planned_size == 1
    }

    pub(super) fn description(&self) -> String {
        match self.stage {
            Stage::Node if self.is_solo() => "each device alone".into(),
            Stage::Node => format!("{} of each node together", count(self.planned_size, "device")),
            Stage::Domain => format!("{} of each NVLink domain together", count(self.node_count(), "node")),
            Stage::Fleet => count(self.node_count(), "node"),
        }
    }

    /// Returns the number of nodes that work together in the step. It is the planned number until the step
    /// has run.
    pub(super) fn node_count(&self) -> usize {
        match self.stage {
            Stage::Node => 1,
            Stage::Domain => self
                .collectives
                .iter()
                .map(|result| result.trial.nodes().count())
                .max()
                .unwrap_or(self.planned_size),
            Stage::Fleet if self.members.is_empty() => self.planned_size,
            Stage::Fleet => self.members.len(),
        }
    }
}

/// The steps of all classes, in the order in which they run.
#[derive(Debug, Default)]
pub(super) struct Steps(Vec<StepRecord>);

impl Steps {
    /// Adds a step that has not run yet.
    pub(super) fn add(&mut self, class: ClassId, stage: Stage, planned_size: usize) -> StepId {
        self.0.push(StepRecord {
            class,
            stage,
            planned_size,
            state: StepState::NotRun,
            members: Vec::new(),
            compute: ComputeWindows::default(),
            collectives: Vec::new(),
            start_skew_s: None,
            power: Vec::new(),
        });
        StepId(self.0.len() - 1)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn done_count(&self) -> usize {
        self.0.iter().filter(|step| step.state != StepState::NotRun).count()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (StepId, &StepRecord)> {
        (0..).map(StepId).zip(&self.0)
    }

    pub(super) fn before(&self, step: StepId) -> &[StepRecord] {
        &self.0[..step.0]
    }

    pub(super) fn with_number(&self, number: u32) -> &StepRecord {
        &self.0[number as usize - 1]
    }

    pub(super) fn of_class(&self, class: ClassId) -> impl DoubleEndedIterator<Item = &StepRecord> {
        self.0.iter().filter(move |step| step.class == class)
    }

    /// Returns the step in which each of the class's devices ran by itself. A short plan has none.
    pub(super) fn solo(&self, class: ClassId) -> Option<&StepRecord> {
        self.of_class(class).find(|step| step.is_solo())
    }

    pub(super) fn last_of_node_stage(&self, class: ClassId) -> Option<&StepRecord> {
        self.of_class(class).rfind(|step| step.stage == Stage::Node)
    }

    /// Returns the step in which the class's nodes had all their devices loaded. That is the last step of the
    /// node stage, or the only step of a plan without a node stage.
    pub(super) fn at_full_load(&self, class: ClassId) -> Option<&StepRecord> {
        self.last_of_node_stage(class).or(self.of_class(class).next())
    }

    /// Returns a node's throughput in the step as a share of the same devices' when each ran alone, in the
    /// precision where that share is lowest.
    pub(super) fn node_efficiency_pct(
        &self,
        class: &Class,
        step: &StepRecord,
        node: &NodeName,
    ) -> Option<f64> {
        let solo = &self.solo(class.id)?.compute;
        let efficiency_in = |precision| {
            let (together, alone) = solo.paired_sums(step.compute.of_node(node), precision);
            percent(together, alone)
        };
        class.precisions().filter_map(efficiency_in).reduce(f64::min)
    }
}

impl Index<StepId> for Steps {
    type Output = StepRecord;

    fn index(&self, step: StepId) -> &StepRecord {
        &self.0[step.0]
    }
}

impl IndexMut<StepId> for Steps {
    fn index_mut(&mut self, step: StepId) -> &mut StepRecord {
        &mut self.0[step.0]
    }
}
