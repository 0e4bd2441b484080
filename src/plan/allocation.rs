//! The batch job that a run is inside of, or is about.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_batch::{Job, Programs, System};
use fleetramp_model::plan::{Launcher, Plan};

use super::Flags;
use crate::output;

/// Load stops this long before the job's end, or a fifth of what is left, for the settings to be put back.
const TO_RESTORE: Duration = Duration::from_secs(60);

pub(crate) enum Allocation {
    None,
    Inside(Job),
    /// We are a hook of this job, which is about to start.
    OfTheHook(Job),
    /// The user named this job with `--job`.
    Another(Job),
}

impl Allocation {
    pub(crate) async fn find(flags: &Flags, is_a_hook: bool) -> Result<Self> {
        let programs = Programs::usual();
        let own = Job::of_this_process(&programs)?;
        Ok(match flags.job.clone().filter(|id| own.as_ref().is_none_or(|own| own.id != *id)) {
            _ if is_a_hook => Self::OfTheHook(
                own.context("SLURM_JOB_ID and SLURM_JOB_NODELIST are not set, as they are in a prolog")?,
            ),
            Some(id) => Self::Another(System::of_this_site(&programs).job(id).await.context("--job")?),
            None => own.map_or(Self::None, Self::Inside),
        })
    }

    pub(crate) fn job(&self) -> Option<&Job> {
        match self {
            Self::None => None,
            Self::Inside(job) | Self::OfTheHook(job) | Self::Another(job) => Some(job),
        }
    }

    /// Returns the job whose nodes may be loaded.
    pub(crate) fn own(&self) -> Option<&Job> {
        match self {
            Self::Inside(job) | Self::OfTheHook(job) => Some(job),
            Self::Another(_) | Self::None => None,
        }
    }

    pub(crate) fn inside(&self) -> Option<&Job> {
        match self {
            Self::Inside(job) => Some(job),
            Self::OfTheHook(_) | Self::Another(_) | Self::None => None,
        }
    }

    pub(crate) fn launcher(&self) -> Option<Launcher> {
        match self {
            Self::Inside(Job { system: System::Slurm(_), .. }) => Some(Launcher::Slurm),
            Self::Inside(Job { system: System::Pbs(_), .. }) => Some(Launcher::Pbs),
            _ => None,
        }
    }

    pub(crate) fn check_leave(&self, plan: &Plan) -> Result<()> {
        let is_anothers = matches!(self, Self::Another(_));
        ensure!(
            !is_anothers || plan.is_passive() || plan.allow_busy,
            "--job would load the nodes of a running job; use `locate --passive`, or give --allow-busy"
        );
        Ok(())
    }
}

/// Returns the `given` deadline, or the job's if that comes first.
pub(crate) async fn deadline(given: Option<Duration>, job: Option<&Job>) -> Option<Duration> {
    let Some(job) = job else { return given };
    let left = job
        .time_left()
        .await
        .inspect_err(|error| output::note(&format!("warning: the job's end is not known: {error}")));
    left.ok().flatten().map(|left| left - TO_RESTORE.min(left / 5)).into_iter().chain(given).min()
}
