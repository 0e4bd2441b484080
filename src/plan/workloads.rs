//! `--workloads`, which `ramp`, `locate` and `check` share, and the shape of the training step.

use anyhow::{Result, ensure};
use fleetramp_model::plan::{Only, Plan};
use fleetramp_model::workload::{LayerSize, Parallelism, TrainingPlan, WorkloadName};

use super::flags::LOAD;
use crate::values::word;

/// Puts the named workloads into the plan, each once. No names means the profile's.
pub(crate) fn with_workloads(plan: Plan, named: &[WorkloadName]) -> Result<Plan> {
    ensure!(named.is_empty() || plan.only.is_none(), "--only and --workloads both choose the load; give one");
    ensure!(
        plan.script.is_none() || plan.only.is_none(),
        "--only {} would leave --script out; choose with --workloads",
        plan.only.map_or("", Only::word)
    );
    match (named.contains(&WorkloadName::Script), &plan.script) {
        (true, None) => {
            anyhow::bail!("--workloads script needs the --script of `fleetramp ramp` or `locate`")
        }
        (false, Some(_)) => ensure!(named.is_empty(), "--script would not run; add script to --workloads"),
        (true, Some(_)) | (false, None) => {}
    }
    let workloads = WorkloadName::ALL.iter().copied().filter(|name| named.contains(name)).collect();
    let plan = Plan { workloads: Some(workloads), ..plan };
    ensure!(
        !plan.has_unforeseen_pulses(),
        "--max-power goes by what gemm draws to hold pulse and training within it; add gemm to --workloads"
    );
    Ok(plan)
}

#[derive(Debug, clap::Args)]
pub(crate) struct TrainingFlags {
    /// The traffic of the training step [default: dp]
    #[arg(long, help_heading = LOAD, ignore_case = true, value_parser = word::<Parallelism>(Parallelism::WORDS))]
    parallelism: Option<Parallelism>,
    /// The compute and the traffic of each of its layers. --size overrides the traffic [default: medium]
    #[arg(long, help_heading = LOAD, ignore_case = true, value_parser = word::<LayerSize>(LayerSize::WORDS))]
    layer_size: Option<LayerSize>,
}

impl TrainingFlags {
    /// `remedy` says how to make the run train.
    pub(crate) fn resolve(&self, trains: bool, remedy: &str) -> Result<Option<TrainingPlan>> {
        if self.parallelism.is_none() && self.layer_size.is_none() {
            return Ok(None);
        }
        ensure!(trains, "--parallelism and --layer-size shape the training step; {remedy}");
        let usual = TrainingPlan::default();
        Ok(Some(TrainingPlan {
            parallelism: self.parallelism.unwrap_or(usual.parallelism),
            layer_size: self.layer_size.unwrap_or(usual.layer_size),
        }))
    }
}
