//! One open run, from its place in the queue to its stored result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::RunId;
use fleetramp_model::result::RunResult;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::{Instant, sleep};

use super::{Coordinator, OpenRun, Stop};
use crate::heap;
use crate::hub::Claim;
use crate::run::{Run, UNFINISHED, load_time};
use crate::saving::Saving;
use crate::store::{StoreError, StoredRun};

const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(5);
const ON_A_BUG: &str = "The run stopped early, on a bug in fleetramp. The coordinator's log has it.";

impl Coordinator {
    /// A bug that one run sets off must not keep the coordinator from starting, nor hold that run open for ever.
    pub(super) fn take_up(self: &Arc<Self>, stored: StoredRun) -> Result<(), StoreError> {
        let mut blank = RunResult::new(
            stored.plan.kind(),
            stored.id.clone(),
            stored.run_at_utc.clone(),
            stored.plan.clone(),
        );
        (blank.complete, blank.simulated) = (false, stored.roster.nodes.iter().any(|node| node.simulated));
        let Ok(driving) = catch_unwind(AssertUnwindSafe(|| self.begin(stored))) else {
            self.open().remove(&blank.ramp_run_id);
            return self.give_up(blank, ON_A_BUG);
        };
        let (driving, coordinator) = (driving?, self.clone());
        tokio::spawn(async move {
            if let Some(driving) = driving
                && driving.await.is_err_and(|error| error.is_panic())
            {
                let save = || {
                    coordinator
                        .give_up(blank.clone(), ON_A_BUG)
                        .inspect_err(|error| tracing::error!("cannot close a run: {error}"))
                        .is_ok()
                };
                coordinator.until_stored(&blank.ramp_run_id, save).await;
            }
        });
        Ok(())
    }

    /// Closes a run whose plan or roster cannot be read.
    pub(super) fn close_damaged(&self, run: &RunId) -> Result<(), StoreError> {
        match self.store.result(run)?.and_then(|json| json.unpack().ok()) {
            Some(last) => {
                self.give_up(last, "The run stopped early: its plan or roster in the store is damaged.")
            }
            None => self.store.close_without_result(run),
        }
    }

    /// Closes the run with the last result that it stored, or else with `blank`.
    fn give_up(&self, blank: RunResult, message: &str) -> Result<(), StoreError> {
        let stored = self.store.result(&blank.ramp_run_id)?;
        let mut result = stored.and_then(|json| json.unpack().ok()).unwrap_or(blank);
        result.findings.retain(|finding| finding.code != Code::Interrupted);
        result.findings.push(Finding::new(Status::Inconclusive, Code::Interrupted, message, Vec::new()));
        if result.plan.knobs().any(|knob| knob.affects_others()) {
            let message =
                "The workers were told to put their settings back, and nothing shows that they did.";
            result.findings.push(Finding::new(
                Status::Inconclusive,
                Code::KnobNotRestored,
                message,
                result.plan.nodes.clone(),
            ));
        }
        result.settle_status();
        self.store.save_result(&result, true)
    }

    /// Returns `None` for a run that cannot go on, and is closed.
    fn begin(self: &Arc<Self>, stored: StoredRun) -> Result<Option<JoinHandle<()>>, StoreError> {
        let submitted = stored.run_at_utc.parse().unwrap_or_else(|_| Timestamp::now());
        let spent = Duration::try_from(Timestamp::now().duration_since(submitted)).unwrap_or_default();
        let deadline = stored.plan.deadline_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let deadline = deadline.map(|deadline| Instant::now() + load_time(deadline).saturating_sub(spent));
        let cancelled_by =
            self.store.summaries(stored.id.as_str(), 1)?.pop().and_then(|summary| summary.cancelled_by);

        let mut run = Run::new(stored);
        if let Err(error) = run.replay(&self.store) {
            tracing::error!("the run {} cannot go on: {error}", run.id());
            let saved = self.store.result(run.id())?.and_then(|json| json.unpack().ok());
            return self
                .store
                .save_result(&run.result_after_failed_replay(&error, saved), true)
                .map(|()| None);
        }
        self.store.save_result(&run.result(UNFINISHED), false)?;
        let (stop, stopped) = watch::channel(cancelled_by.map(Stop::CancelledBy));
        let claim = run.claim(&self.hub);
        self.open().insert(
            run.id().clone(),
            OpenRun {
                stop,
                activity: None,
                time_left: Duration::ZERO,
                planned: Duration::ZERO,
                rounds_saved: run.strategy().rounds(),
            },
        );
        self.publish(&run);
        Ok(Some(tokio::spawn(self.clone().drive(run, claim, stopped, deadline))))
    }

    async fn drive(
        self: Arc<Self>,
        mut run: Run,
        mut claim: Claim,
        stopped: watch::Receiver<Option<Stop>>,
        deadline: Option<Instant>,
    ) {
        let mut told = stopped.clone();
        let stop = async {
            tokio::select! {
                biased;
                stop = async { told.wait_for(Option::is_some).await.ok()?.clone() } => match stop {
                    Some(Stop::CancelledBy(who)) => format!("it was cancelled by {who}"),
                    _ => "the coordinator was stopped".into(),
                },
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => "the deadline came".into(),

            }
        };
        let (coordinator, id) = (self.clone(), run.id().clone());
        run.on_full_disk = Some(Box::new(move |error| coordinator.show_failed_store(&id, error)));
        run.stops_at = deadline.map(Instant::into_std);
        let mut saving = Saving::of(&run);
        let driven = run.drive_giving_outcomes(&self.hub, &mut claim, &self.store, stop, |run, outcome| {
            drop(outcome);
            saving.when_due(run, || {
                heap::give_back_what_is_free();
                self.save(&run.result(UNFINISHED), false);
                heap::give_back_what_is_free();
            });
            self.publish(run);
        });
        let why_stopped = driven.await.unwrap_or_else(|error| Some(format!("its store failed ({error})")));
        let is_finished = run.strategy().next().is_none() || !matches!(*stopped.borrow(), Some(Stop::ForNow));
        let result = block_in_place(|| run.result(&why_stopped.unwrap_or_default()));
        // Storing a large result takes about as much memory as the run has held.
        drop(run);
        block_in_place(heap::give_back_what_is_free);
        // The nodes stay held until then, so that their verdicts are stored in order.
        self.until_stored(&result.ramp_run_id, || self.save(&result, is_finished)).await;
        drop((claim, result));
        block_in_place(heap::give_back_what_is_free);
    }

    /// Until the result is stored, nobody can see that the run is over. A full disk may be cleared.
    async fn until_stored(&self, run: &RunId, save: impl Fn() -> bool) {
        self.lately_finished.lock().unwrap_or_else(PoisonError::into_inner).insert(run.clone());
        while !block_in_place(|| save() || self.is_stopping()) {
            sleep(SAVE_AGAIN_AFTER).await;
        }
        self.open().remove(run);
    }

    fn publish(&self, run: &Run) {
        if let Some(open) = self.open().get_mut(run.id()) {
            (open.activity, open.time_left) =
                (run.strategy().next().map(|round| round.label.clone()), run.strategy().time_left());
            open.planned = open.planned.max(open.time_left);
        }
    }

    /// Returns whether it is stored.
    fn save(&self, result: &RunResult, is_finished: bool) -> bool {
        let (run, saved) = (&result.ramp_run_id, self.store.save_result(result, is_finished));
        match &saved {
            Ok(()) if is_finished => tracing::info!("the run {run} ended: {}", result.overall_status),
            Ok(()) => {
                if let Some(open) = self.open().get_mut(run) {
                    open.rounds_saved = result.rounds;
                }
            }
            Err(error) => self.show_failed_store(run, error),
        }
        saved.is_ok()
    }

    fn show_failed_store(&self, run: &RunId, error: &StoreError) {
        tracing::error!("cannot store the run {run}: {error}");
        if let Some(open) = self.open().get_mut(run) {
            open.activity = Some(format!("waiting for the coordinator's store, which has failed ({error})"));
        }
    }

    fn is_stopping(&self) -> bool {
        !*self.is_taking_runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
