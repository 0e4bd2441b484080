//! Driving a run: the strategy's next round, executed, committed and observed, until there is none.
//!
//! Resuming is the same code. The stored rounds are replayed into a fresh strategy, which is then
//! where it was.

use std::pin::pin;

use fleetramp_analysis::ramp::{Ramp, RunInfo};
use fleetramp_engine::scheduler::SubmitError;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::protocol::RoundId;
use fleetramp_model::result::RunResult;
use tokio::task::block_in_place;

use crate::hub::Hub;
use crate::store::{Store, StoreError, StoredRun};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "round {0} is not what this version of fleetramp would run; resume with the version that began the run"
    )]
    Diverged(u32),
    #[error(transparent)]
    Submit(#[from] SubmitError),
}

pub struct Run {
    info: RunInfo,
    ramp: Ramp,
}

impl Run {
    /// The run as far as the store has it.
    pub fn replay(store: &Store, stored: StoredRun) -> Result<Self, RunError> {
        let mut ramp = Ramp::new(stored.plan, stored.roster);
        store.for_each_round(&stored.id, |round, outcome| {
            // Labels are for people, and may be reworded between versions.
            if !ramp.next().is_some_and(|next| next.trials == round.trials && next.knobs == round.knobs) {
                return Err(RunError::Diverged(ramp.rounds()));
            }
            ramp.observe(&outcome);
            Ok(())
        })?;
        Ok(Self { info: RunInfo { id: stored.id, run_at_utc: stored.run_at_utc }, ramp })
    }

    pub fn ramp(&self) -> &Ramp {
        &self.ramp
    }

    /// The result so far. `why_stopped` is given as the reason if the run is not over.
    pub fn result(&self, why_stopped: &str) -> RunResult {
        self.ramp.conclude(&self.info, why_stopped)
    }

    /// Runs to the end, or until `stop` gives a reason, which is then returned. `on_round` hears of
    /// each round once it is committed. It needs a multi-threaded runtime.
    pub async fn drive(
        &mut self,
        hub: &Hub,
        store: &mut Store,
        stop: impl Future<Output = String>,
        on_round: impl FnMut(&Self, &RoundOutcome),
    ) -> Result<Option<String>, RunError> {
        let driven = self.drive_reserved(hub, store, stop, on_round).await;
        hub.release(&self.info.id);
        driven
    }

    async fn drive_reserved(
        &mut self,
        hub: &Hub,
        store: &mut Store,
        stop: impl Future<Output = String>,
        mut on_round: impl FnMut(&Self, &RoundOutcome),
    ) -> Result<Option<String>, RunError> {
        let (run, mut stop) = (self.info.id.clone(), pin!(stop));
        let epoch = store.next_epoch(&run)?;
        tokio::select! {
            biased;
            reason = &mut stop => return Ok(Some(reason)),
            _ = hub.reserve(&run, self.ramp.nodes().cloned().collect()) => {}
        }
        while let Some(round) = self.ramp.next() {
            let index = self.ramp.rounds();
            let mut finished = hub.execute(RoundId { run: run.clone(), epoch, index }, round.clone())?;
            let (outcome, mut stopped) = tokio::select! {
                biased;
                reason = &mut stop => {
                    hub.cancel(&run);
                    (finished.await, Some(reason))
                }
                outcome = &mut finished => (outcome, None),
            };
            let Ok(mut outcome) = outcome else { return Ok(Some("its nodes were released".into())) };
            // When every worker goes at once, the cause is likely here, and the run should be resumable.
            if !outcome.gone.is_empty()
                && self.ramp.nodes_still_in().all(|node| hub.inventory(node).is_none())
            {
                outcome.cancelled = true;
                stopped.get_or_insert_with(|| "all of its workers were lost".into());
            }
            block_in_place(|| store.commit_round(&run, index, round, &outcome))?;
            hub.committed(&run);
            block_in_place(|| {
                self.ramp.observe(&outcome);
                on_round(self, &outcome);
            });
            if stopped.is_some() {
                return Ok(stopped);
            }
        }
        Ok(None)
    }
}
