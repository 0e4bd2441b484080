//! `--workloads`, which `ramp`, `locate` and `check` share.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, TypedValueParser};
use clap::error::ErrorKind;
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::WorkloadName;

use crate::values::word;

/// These names are kept for workloads that are still to come.
const RESERVED: [&str; 2] = ["training", "script"];

/// Parses a workload's name. A reserved name gets an error of its own, since it is no slip of the finger.
#[derive(Clone)]
pub(crate) struct WorkloadParser;

impl TypedValueParser for WorkloadParser {
    type Value = WorkloadName;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<WorkloadName, clap::Error> {
        if let Some(name) = RESERVED.iter().find(|name| value.eq_ignore_ascii_case(name)) {
            let known = WorkloadName::WORDS.join(", ");
            let message = format!("--workloads: this version has no {name} workload; it has {known}\n");
            return Err(clap::Error::raw(ErrorKind::InvalidValue, message).with_cmd(command));
        }
        word::<WorkloadName>(WorkloadName::WORDS).parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(WorkloadName::WORDS.iter().map(PossibleValue::new)))
    }
}

/// Puts the named workloads into the plan, each once. No names means the profile's.
pub(crate) fn with_workloads(plan: Plan, named: &[WorkloadName]) -> Result<Plan> {
    ensure!(named.is_empty() || plan.only.is_none(), "--only and --workloads both choose the load; give one");
    let workloads = WorkloadName::ALL.iter().copied().filter(|name| named.contains(name)).collect();
    let plan = Plan { workloads: Some(workloads), ..plan };
    ensure!(
        !plan.has_unforeseen_pulses(),
        "--max-power goes by what gemm draws to hold pulse within it; add gemm to --workloads"
    );
    Ok(plan)
}
