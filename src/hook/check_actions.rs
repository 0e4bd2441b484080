//! After a check, its result is logged and counted, and its node may be drained or put back in service.

use std::time::Duration;

use fleetramp_batch::pbs::Pbs;
use fleetramp_batch::slurm::Slurm;
use fleetramp_batch::{System, drain};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Level;
use fleetramp_model::result::RunResult;

use super::log::{log, log_outcome};
use super::policy::Policy;
use super::records::Records;
use super::{Hook, syslog};
use crate::{output, process, watchdog};

const TO_RECORD: Duration = Duration::from_secs(1);
/// With their default budget, this stays under the 30 s that PBS and NHC give.
pub(super) const TO_DRAIN: Duration = Duration::from_secs(18);

/// These flags of `check` say what is done with its result.
pub(crate) struct CheckActions<'a> {
    pub node: NodeName,
    pub policy: &'a Policy,
    pub records: &'a Records,
    pub hook: Option<Hook>,
    pub json: bool,
    pub resume: bool,
}

impl CheckActions<'_> {
    /// Returns whether the node has failed and is out of service. If this gets stuck, the process exits with
    /// `when_stuck`.
    pub(crate) fn take(&self, outcome: Result<&RunResult, String>, when_stuck: u8) -> bool {
        let (node, policy, is_a_hook) = (&self.node, self.policy, self.hook.is_some());
        let accused = policy.accused(outcome.clone(), std::slice::from_ref(node));
        watchdog::set(
            if policy.drains() && (!accused.is_empty() || self.resume) { TO_DRAIN } else { TO_RECORD },
            when_stuck,
        );
        if is_a_hook {
            log_outcome(outcome.clone());
        }
        // Slurm and NHC keep standard output, and not standard error.
        if is_a_hook
            && !self.json
            && let Some((_, reason)) = accused.first()
        {
            let _ = output::text(&format!("{reason}\n"));
        }
        let system = match self.hook {
            Some(Hook::Pbs) => System::Pbs(Pbs(policy.programs())),
            Some(Hook::Nhc) | None => System::of_this_site(&policy.programs()),
            Some(_) => System::Slurm(Slurm(policy.programs())),
        };
        let actions = policy.drain_all(&system, if is_a_hook || policy.drains() { &accused } else { &[] });
        if !is_a_hook && !policy.drains() && self.records.textfile.is_none() {
            return false;
        }
        let drained_for =
            self.records.update(node, outcome.as_ref().ok().copied(), actions.reasons.first(), is_a_hook);
        watchdog::before_ending(|| ());
        if self.resume
            && policy.drains()
            && let (Ok(result), Some(reason)) = (outcome, drained_for)
            && has_cleared(result, &reason)
        {
            match process::on_this_thread(async { Ok(drain::resume(&system, node, &reason).await) }) {
                Ok(Ok(true)) => {
                    log(syslog::WARNING, &format!("{node} is back in service. It was out for: {reason}"))
                }
                Ok(Err(error)) => {
                    log(syslog::ERROR, &format!("{node} could not be resumed: {error}"));
                    return false;
                }
                Ok(Ok(false)) | Err(_) => {}
            }
            self.records.forget_the_drain(node);
        }
        if self.resume
            && policy.drains()
            && let System::Kubernetes(cluster) = &system
            && let Err(error) = cluster.follow_the_taint(node)
        {
            log(
                syslog::WARNING,
                &format!("the condition of {node} could not be brought up to date: {error}"),
            );
        }
        actions.is_any_out()
    }
}

/// Says whether this check has tested again what the node was drained for, and found it well. A wrong result
/// or an Xid may not show every time, so those wait for a person.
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
