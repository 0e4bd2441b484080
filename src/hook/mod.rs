//! Running as a batch system's hook, where any exit code but 0 costs a node or a job.
//!
//! So there is one way to another code: a failure, `--action drain`, and a node that is seen to be drained.
//! Whatever else happens, a wrong flag and a panic included, is logged and exits 0.

mod policy;
mod records;
pub mod syslog;

use std::process::ExitCode;
use std::time::Duration;

use fleetramp_batch::pbs::Pbs;
use fleetramp_batch::slurm::Slurm;
use fleetramp_batch::{Job, System, drain};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::plan::Level;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::one_line;

use fleetramp_worker::commands::{EXEC_CHILD, MPI_AGENT};

pub use self::policy::Policy;
pub use self::records::Records;
use crate::cli::{self, Command, Refusal};
use crate::commands::{check, ramp};
use crate::output::Form;
use crate::{output, process, watchdog};

pub const HEADING: &str = "Batch systems";
/// For what comes before the budget or the deadline is known.
const TO_START: Duration = Duration::from_secs(10);
const TO_RECORD: Duration = Duration::from_secs(1);
/// Under the 30 s that PBS and NHC give, with the default budget.
const TO_DRAIN: Duration = Duration::from_secs(18);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Hook {
    SlurmProlog,
    SlurmEpilog,
    SlurmHealthcheck,
    Pbs,
    Nhc,
}

/// Before the flags are parsed, since they may be wrong.
pub fn is_on_the_command_line() -> bool {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    // These pass their words on to another program.
    let is_a_wrapper = words.first().is_some_and(|first| [EXEC_CHILD, MPI_AGENT].contains(&first.as_str()));
    !is_a_wrapper
        && words
            .iter()
            .take_while(|word| *word != "--")
            .any(|word| word == "--hook" || word.starts_with("--hook="))
}

pub fn run() -> ExitCode {
    watchdog::set(TO_START, 0);
    ExitCode::from(std::panic::catch_unwind(code).unwrap_or_else(|_| {
        log(syslog::ERROR, "it crashed; the job may run");
        0
    }))
}

fn code() -> u8 {
    let set_watchdog = |command: &Command| {
        if let Command::Check(arguments) = command {
            watchdog::set(arguments.budget, 0);
        }
    };
    let parsed = cli::parse(set_watchdog);
    process::set_up(false);
    let (command, error) = match parsed {
        Ok(command) => (command, None),
        Err(Refusal::File(error, command)) => (*command, Some(format!("{error:#}"))),
        Err(Refusal::Flags(error)) if !error.use_stderr() => error.exit(),
        Err(Refusal::Flags(error)) => {
            log(
                syslog::ERROR,
                &format!(
                    "{}; the job may run",
                    error.to_string().split("\n\nUsage").next().unwrap_or_default()
                ),
            );
            return 0;
        }
    };
    match command {
        Command::Check(arguments) => {
            let checked =
                error.map_or_else(|| arguments.check(0).map_err(|failure| failure.to_string()), Err);
            if let (true, Ok(result)) = (arguments.json, &checked) {
                let _ = output::result(result, Form::Json);
            }
            match (conclude_check(&arguments, checked.as_ref().map_err(Clone::clone), 0), arguments.hook) {
                (false, _) => 0,
                // To PBS, 1 aborts the job and 2 requeues it.
                (true, Some(Hook::Pbs)) => 2,
                (true, _) => 1,
            }
        }
        Command::Ramp(mut arguments) => {
            let result =
                error.map_or_else(|| ramp::gate(&mut arguments).map_err(|error| format!("{error:#}")), Err);
            watchdog::set(TO_DRAIN * 4, 0);
            log_outcome(result.as_ref().map_err(Clone::clone));
            let (policy, system) = (&arguments.policy, System::Slurm(Slurm(arguments.policy.programs())));
            let job = Job::of_this_process(&policy.programs()).ok().flatten();
            let nodes = job.map(|job| job.nodes.names().to_vec()).unwrap_or_default();
            policy
                .drain_all(&system, &policy.accused(result.as_ref().map_err(Clone::clone), &nodes))
                .is_any_out()
                .into()
        }
        _ => 0,
    }
}

/// To syslog, and to standard error.
fn log(priority: u8, line: &str) {
    let line = one_line(line);
    syslog::send(priority, &line);
    output::note(&format!("fleetramp: {line}"));
}

fn summary(outcome: Result<&RunResult, String>) -> (u8, String) {
    let result = match outcome {
        Ok(result) => result,
        Err(error) => return (syslog::ERROR, format!("error: {error}")),
    };
    let job = ["SLURM_JOB_ID", "PBS_JOBID"]
        .iter()
        .find_map(|name| std::env::var(name).ok())
        .map(|id| format!(" for job {id}"));
    let said = result.findings.iter().filter(|finding| finding.status > Status::Pass).take(3);
    let said: String = said.map(|finding| format!(" [{}] {}", finding.code, finding.message)).collect();
    let priority = match result.overall_status {
        Status::Pass => syslog::INFO,
        Status::Warn | Status::Inconclusive => syslog::WARNING,
        Status::Fail => syslog::ERROR,
    };
    (
        priority,
        format!(
            "{} of {}{}: {}.{said}",
            result.kind,
            fold(&result.plan.nodes),
            job.unwrap_or_default(),
            result.overall_status
        ),
    )
}

fn log_outcome(outcome: Result<&RunResult, String>) {
    let (priority, line) = summary(outcome);
    log(priority, &line);
}

/// Logs, counts, drains and resumes. Returns whether the node has failed and is out of service.
pub fn conclude_check(
    arguments: &check::Arguments,
    outcome: Result<&RunResult, String>,
    when_stuck: u8,
) -> bool {
    let (policy, is_a_hook) = (&arguments.policy, arguments.hook.is_some());
    let Ok(node) = arguments.node() else { return false };
    let accused = policy.accused(outcome.clone(), std::slice::from_ref(&node));
    watchdog::set(
        if policy.drains() && (!accused.is_empty() || arguments.resume) { TO_DRAIN } else { TO_RECORD },
        when_stuck,
    );
    if is_a_hook {
        log_outcome(outcome.clone());
    }
    // Slurm and NHC keep standard output, and not standard error.
    if let Some((_, reason)) = accused.first().filter(|_| is_a_hook && !arguments.json) {
        let _ = output::text(&format!("{reason}\n"));
    }
    let system = match arguments.hook {
        Some(Hook::Pbs) => System::Pbs(Pbs(policy.programs())),
        Some(Hook::Nhc) | None => System::of_this_site(&policy.programs()),
        Some(_) => System::Slurm(Slurm(policy.programs())),
    };
    let actions = policy.drain_all(&system, if is_a_hook || policy.drains() { &accused } else { &[] });
    if !is_a_hook && !policy.drains() && arguments.records.textfile.is_none() {
        return false;
    }
    let drained_for =
        arguments.records.update(&node, outcome.as_ref().ok().copied(), actions.reasons.first());
    if let (Ok(result), Some(reason), true) = (outcome, drained_for, arguments.resume && policy.drains())
        && has_cleared(result, &reason)
    {
        match process::on_this_thread(async { Ok(drain::resume(&system, &node, &reason).await) }) {
            Ok(Ok(true)) => {
                log(syslog::WARNING, &format!("{node} is back in service. It was out for: {reason}"))
            }
            Ok(Err(error)) => {
                log(syslog::ERROR, &format!("{node} could not be resumed: {error}"));
                return false;
            }
            Ok(Ok(false)) | Err(_) => {}
        }
        arguments.records.forget_the_drain(&node);
    }
    actions.is_any_out()
}

/// Whether this check has tested again what the node was drained for, and found it well. A wrong result or
/// an Xid may not show every time, so those wait for a person.
fn has_cleared(result: &RunResult, reason: &str) -> bool {
    let code = reason.split(':').nth(1).and_then(|code| code.trim().parse().ok());
    let has_all_gpus =
        result.findings.iter().all(|finding| !matches!(finding.code, Code::GpusUntested | Code::NodeBusy));
    let has_loaded = result.plan.check == Some(Level::Active) && has_all_gpus;
    let has_unchecked = result.findings.iter().any(|finding| finding.code == Code::LimitUnchecked);
    // A bad GPU may be gone from the bus after a reboot.
    let has_counted = result.plan.expect.as_ref().is_some_and(|spec| spec.counts_gpus());
    let is_tested = match code {
        Some(Code::NotAsExpected) => result.plan.expect.is_some(),
        Some(Code::DriverHung) => true,
        Some(Code::EccUncorrected | Code::DeviceLost) => has_all_gpus && has_counted,
        // Only CUDA may have found it so.
        Some(Code::GpuUnusable) => has_loaded && has_counted,
        Some(Code::BelowBaseline) => has_loaded && result.plan.baseline.is_some() && !has_unchecked,
        _ => false,
    };
    is_tested
        && result.overall_status <= Status::Warn
        && result.findings.iter().all(|finding| Some(finding.code) != code)
}
