//! A hook logs to syslog and to standard error.

use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::one_line;

use super::syslog;
use crate::output;

pub(super) fn log(priority: u8, line: &str) {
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
    let findings = result.findings.iter().filter(|finding| finding.status > Status::Pass).take(3);
    let findings: String =
        findings.map(|finding| format!(" [{}] {}", finding.code, finding.message)).collect();
    let priority = match result.overall_status {
        Status::Pass => syslog::INFO,
        Status::Warn | Status::Inconclusive => syslog::WARNING,
        Status::Fail => syslog::ERROR,
    };
    (
        priority,
        format!(
            "{} of {}{}: {}.{findings}",
            result.kind,
            fold(&result.plan.nodes),
            job.unwrap_or_default(),
            result.overall_status
        ),
    )
}

pub(super) fn log_outcome(outcome: Result<&RunResult, String>) {
    let (priority, line) = summary(outcome);
    log(priority, &line);
}
