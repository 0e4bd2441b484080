//! Compute and traffic together on all of a class's nodes, for long enough to heat them through.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Soak, Stage};
use fleetramp_model::round::{Rank, Role, Trial};
use fleetramp_model::workload::Traffic;

use super::Ramp;
use super::agenda::Task;
use super::record::{StepRecord, device_figures};
use super::step::compute_job;
use crate::batch::{Batch, Company};
use crate::fleet::{MAIN_RAIL, trial_inside};
use crate::reading::{Observed, Reading};
use crate::scores::percent;

/// The ranks of a node's traffic when it has no other node to talk to.
const RANKS_ALONE: usize = 2;

impl Ramp {
    pub(super) fn soak_batch(&self, class: usize) -> Batch {
        let (fleet, plan) = (&self.fleet, &self.fleet.plan);
        let nodes = self.live_nodes(class, Stage::Fleet);
        let mut job = match plan.precisions.first().filter(|_| plan.runs_compute()) {
            Some(&precision) => compute_job(&nodes, 0..fleet.classes[class].devices, precision),
            None => Vec::new(),
        };
        let role = if job.is_empty() { Role::Measured } else { Role::Background };
        job.extend(self.soak_traffic(class, &nodes).map(|trial| Trial { role, ..trial }));
        let mut batch = Batch::default();
        if !job.is_empty() {
            batch.add(fleet, "the soak", plan.phases.soak, Company::Any, vec![job]);
        }
        batch
    }

    /// The devices are the compute trials', so these ranks have none, and run on any core.
    fn soak_traffic(&self, class: usize, nodes: &[NodeName]) -> Option<Trial> {
        let one_size = |traffic: &Traffic| Traffic {
            sizes_bytes: traffic.sizes_bytes.last().copied().into_iter().collect(),
            ..traffic.clone()
        };
        let trial = match nodes {
            [] => return None,
            [node] => trial_inside(&one_size(self.fleet.classes[class].traffic()?), node, RANKS_ALONE),
            _ => self.fleet.between(&one_size(self.fleet_traffic(class)?), nodes, MAIN_RAIL),
        };
        let mut ranks: Vec<_> = trial.ranks.into_iter().map(|rank| Rank { device: None, ..rank }).collect();
        if nodes.len() > 1 {
            ranks.dedup();
        }
        Some(Trial { ranks, ..trial })
    }

    pub(super) fn finish_soak(&mut self, class: usize, batch: Batch) -> Vec<Task> {
        let Some(results) = batch.results.first() else { return Vec::new() };
        let (traffic, compute): (Vec<_>, Vec<_>) =
            results.iter().partition(|o| o.trial.workload.traffic().is_some());
        let total = |trials: &[&Observed]| {
            trials.iter().map(|o| o.figure()).sum::<Option<f64>>().filter(|_| !trials.is_empty())
        };
        self.soaks.push(Soak {
            nodes: fold(results.iter().flat_map(|observed| observed.trial.nodes())),
            duration_s: self.fleet.plan.phases.soak.as_secs_f64(),
            compute_flops_per_s: total(&compute),
            busbw_bytes_per_s: total(&traffic),
        });
        if traffic.iter().any(|observed| observed.reading == Reading::Void) {
            let message = "The soak's traffic ended early, when a worker was lost.";
            self.ledger.note(Status::Inconclusive, Code::NotMeasured, message, Vec::new());
        }
        let beside =
            traffic.first().and_then(|observed| observed.trial.ranks_by_node().next()).map_or(0, <[_]>::len);
        if let Some(pct) = self.soak_share_pct(class, &compute, beside)
            && pct < 100.0 - self.fleet.plan.thresholds.cpu_least_effect_pct
        {
            let message = format!(
                "Over the soak, compute fell to {pct:.0}% of the last step's, after allowing for the traffic's cores. \
                 Look at cooling and power."
            );
            self.ledger.note(Status::Warn, Code::SoakLoss, &message, Vec::new());
        }
        self.follow_up(class, &batch.results)
    }

    /// The soak's compute against the same devices' in the last step. Each of the `beside` ranks of
    /// traffic on a node may take a core, up to half of them all.
    fn soak_share_pct(&self, class: usize, compute: &[&Observed], beside: usize) -> Option<f64> {
        let last = self.steps.iter().rfind(|step| step.class == class && !step.compute.is_empty())?;
        let (precision, soaked) =
            (*self.fleet.plan.precisions.first()?, device_figures(compute.iter().copied()));
        let (in_soak, in_step) = StepRecord::against(soaked.iter(), &last.compute, precision);
        let cores = self.fleet.inventory(last.members.first()?).core_count() as f64;
        percent(in_soak, in_step * (1.0 - beside as f64 / cores).max(0.5))
    }
}
