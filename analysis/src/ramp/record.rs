//! What a step measured, and the figures that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::hostlist::fold;
use fleetramp_model::name::{NodeName, RunId};

use fleetramp_model::result::{PrecisionResult, SizeResult, Stage, Step, StepState};
use fleetramp_model::text::count;
use fleetramp_model::workload::{Collective, Precision, Workload};

use super::Ramp;
use crate::fleet::ALL_RAILS;
use crate::power::{self, RoundPower};
use crate::reading::{Observed, Reading};
use crate::scores::{Windows, fabric_share, percent};

pub type DeviceFigures = BTreeMap<(NodeName, u32), Windows>;

#[derive(Debug)]
pub struct StepRecord {
    pub class: usize,
    pub stage: Stage,
    /// The devices of each node, or the nodes, as planned.
    pub size: usize,
    pub state: StepState,
    pub members: Vec<NodeName>,
    pub compute: DeviceFigures,
    /// One for each node in the node stage, and one in all in the fleet stage.
    pub traffic: Vec<Observed>,
    pub start_skew_s: Option<f64>,
    pub power: Vec<RoundPower>,
}

/// What a healthy pair gives, counting only the traffic that crosses the fabric.
#[derive(Debug, Clone, Copy)]
pub struct PairReference {
    pub busbw: f64,
    pub marginal_busbw: Option<f64>,
    /// There was only one pair, so the fleet's one step would be its own reference.
    pub is_lone: bool,
    /// The collective efficiency of the last step that was slow enough to be screened again.
    pub screened_at_pct: f64,
}

impl StepRecord {
    pub fn new(class: usize, stage: Stage, size: usize) -> Self {
        Self {
            class,
            stage,
            size,
            state: StepState::NotRun,
            members: Vec::new(),
            compute: DeviceFigures::new(),
            traffic: Vec::new(),
            start_skew_s: None,
            power: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.state != StepState::NotRun
    }

    pub fn is_solo(&self) -> bool {
        self.stage == Stage::Node && self.size == 1
    }

    pub fn description(&self) -> String {
        match self.stage {
            Stage::Node if self.is_solo() => "each device alone".into(),
            Stage::Node => format!("{} of each node together", count(self.size, "device")),
            Stage::Fleet if self.members.is_empty() => count(self.size, "node"),
            Stage::Fleet => count(self.members.len(), "node"),
        }
    }

    /// The devices' summed throughput, and the same devices' in another step, over those that have both.
    pub fn against<'a>(
        devices: impl Iterator<Item = (&'a (NodeName, u32), &'a Windows)>,
        other: &DeviceFigures,
        precision: Precision,
    ) -> (f64, f64) {
        let both = devices
            .filter_map(|(device, figures)| figures.get(&precision).zip(other.get(device)?.get(&precision)));
        both.fold((0.0, 0.0), |(together, alone), (a, b)| {
            (together + a.figures.flops_per_s, alone + b.figures.flops_per_s)
        })
    }

    pub fn of_node(&self, node: &NodeName) -> impl Iterator<Item = (&(NodeName, u32), &Windows)> + Clone {
        self.compute.range((node.clone(), 0)..=(node.clone(), u32::MAX))
    }
}

pub fn device_figures<'a>(results: impl Iterator<Item = &'a Observed>) -> DeviceFigures {
    let mut figures = DeviceFigures::new();
    for Observed { trial, reading } in results {
        if let (Workload::Compute(compute), Reading::Compute(measured), [rank]) =
            (&trial.workload, reading, &trial.ranks[..])
        {
            let device = (rank.node.clone(), rank.device.unwrap_or_default());
            figures.entry(device).or_default().insert(compute.precision, measured.clone());
        }
    }
    figures
}

impl Ramp {
    /// The class's solo step, unless the plan has none.
    pub(super) fn solo(&self, class: usize) -> Option<&StepRecord> {
        self.steps.iter().find(|step| step.class == class && step.is_solo())
    }

    /// The lowest, over the precisions, of a node's compute efficiency in the step.
    pub(super) fn node_efficiency(&self, record: &StepRecord, node: &NodeName) -> Option<f64> {
        let solo = &self.solo(record.class)?.compute;
        let of_precisions = self.fleet.classes[record.class].precisions.iter().filter_map(|&precision| {
            let (together, alone) = StepRecord::against(record.of_node(node), solo, precision);
            percent(together, alone)
        });
        of_precisions.reduce(f64::min)
    }

    /// The share of a collective's busbw that crosses the fabric among this many of a class's nodes.
    pub(super) fn crossing(&self, class: usize, nodes: usize) -> f64 {
        let devices = self.fleet.classes[class].devices;
        fabric_share(self.fleet.plan.collective, nodes * devices, devices)
    }

    /// A busbw between nodes as a share of a rail's rate, where that is known.
    pub(super) fn link_share_pct(
        &self,
        class: usize,
        rail: usize,
        nodes: &[NodeName],
        crossing_busbw: f64,
    ) -> Option<f64> {
        let rates = nodes.iter().map(|node| self.fleet.rail(node, rail)?.rate_bits_per_s);
        let rate = rates.collect::<Option<Vec<_>>>()?.into_iter().max()?;
        // A ring has one rank of each node on the link, and an alltoall has them all.
        let all = self.fleet.plan.collective == Collective::Alltoall;
        let senders = if all { self.fleet.classes[class].devices } else { 1 };
        // A GPU drives one rail, so those beyond the GPUs may stay idle.
        let (devices, rails) = (self.fleet.classes[class].devices, self.fleet.classes[class].rails);
        let driven = if rail == ALL_RAILS { devices.min(rails) as f64 / rails as f64 } else { 1.0 };
        percent(crossing_busbw * senders as f64, driven * rate as f64 / 8.0)
    }

    pub(super) fn collective_efficiency(&self, record: &StepRecord) -> Option<f64> {
        let reference =
            self.references[record.class].filter(|pair| !pair.is_lone && record.stage == Stage::Fleet)?;
        percent(
            record.traffic.first()?.figure()? * self.crossing(record.class, record.members.len()),
            reference.busbw,
        )
    }

    pub(super) fn step_result(&self, id: &RunId, index: usize) -> Step {
        let record = &self.steps[index];
        let class = &self.fleet.classes[record.class];
        let (node_count, device_count) = match record.stage {
            Stage::Node => (1, record.size),
            Stage::Fleet if record.members.is_empty() => (record.size, record.size * class.devices),
            Stage::Fleet => (record.members.len(), record.members.len() * class.devices),
        };
        let precisions: Vec<_> =
            class.precisions.iter().filter_map(|&p| self.precision_result(record, p, device_count)).collect();
        let sizes = typical_sizes(&record.traffic);
        let busbw = sizes.last().map(|size| size.busbw_bytes_per_s);
        let crossing = busbw
            .filter(|_| record.stage == Stage::Fleet)
            .map(|b| b * self.crossing(record.class, node_count));
        Step {
            ramp_run_id: id.clone(),
            simulated: self.fleet.is_simulated,
            ramp_step: index as u32 + 1,
            ramp_total: self.steps.len() as u32,
            stage: record.stage,
            class: class.name.clone(),
            state: record.state,
            node_count,
            device_count,
            nodes: fold(&record.members),
            compute_flops_per_s: precisions.first().map(|result| result.flops_per_s),
            compute_efficiency_pct: precisions
                .iter()
                .filter_map(|result| result.efficiency_pct)
                .reduce(f64::min),
            precisions,
            collective: class.traffic().map(|traffic| traffic.collective.to_string()),
            busbw_bytes_per_s: busbw,
            collective_efficiency_pct: self.collective_efficiency(record),
            link_share_pct: crossing
                .and_then(|busbw| self.link_share_pct(record.class, class.main_rail, &record.members, busbw)),
            sizes,
            transports: transports(&record.traffic),
            start_skew_s: record.start_skew_s,
            power: power::of_step(&record.power, record.stage, busbw),
        }
    }

    fn precision_result(
        &self,
        record: &StepRecord,
        precision: Precision,
        devices: usize,
    ) -> Option<PrecisionResult> {
        let figures: Vec<_> =
            record.compute.values().filter_map(|f| Some(f.get(&precision)?.figures.flops_per_s)).collect();
        let total = figures.iter().copied().reduce(|a, b| a + b)?;
        let against = self
            .solo(record.class)
            .map(|solo| StepRecord::against(record.compute.iter(), &solo.compute, precision));
        Some(PrecisionResult {
            precision,
            flops_per_s: if record.stage == Stage::Node {
                total * devices as f64 / figures.len() as f64
            } else {
                total
            },
            efficiency_pct: against.and_then(|(together, alone)| percent(together, alone)),
        })
    }
}

fn transports(traffic: &[Observed]) -> Vec<String> {
    let all = traffic.iter().flat_map(|observed| match &observed.reading {
        Reading::Traffic(figures) => &figures.transports[..],
        _ => &[],
    });
    all.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// The ladder of the trial with the median busbw.
fn typical_sizes(traffic: &[Observed]) -> Vec<SizeResult> {
    let mut measured: Vec<_> =
        traffic.iter().filter_map(|observed| Some((observed.figure()?, observed))).collect();
    measured.sort_by(|a, b| a.0.total_cmp(&b.0));
    measured.get(measured.len() / 2).map(|(_, observed)| observed.sizes()).unwrap_or_default()
}
