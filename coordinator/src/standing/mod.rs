//! A coordinator that stays up: it takes runs, queues them, and takes them up again after a restart.

pub mod roster;
mod views;

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::RunId;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::Topology;
use fleetramp_model::standing::RunSummary;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::{JoinHandle, block_in_place};
use tokio::time::{Instant, sleep};

use crate::hub::{Claim, Hub};
use crate::run::{Run, UNFINISHED, load_time, now_utc};
use crate::store::{Retention, Store, StoreError, StoredRun};

/// The most runs that are queued or running. Each keeps its roster in memory.
const MOST_OPEN_RUNS: usize = 256;
/// How long a submission waits for workers that it names: the longest of their back-offs, and more.
const WAIT_FOR_WORKERS: Duration = Duration::from_secs(5);
const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(5);
const PRUNE_EVERY: Duration = Duration::from_hours(1);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Wrong(String),
    #[error("the coordinator has no run {0:?}; `fleetramp runs` lists them")]
    NoSuchRun(String),
    #[error("the coordinator is stopping")]
    Stopping,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Submission {
    pub id: RunId,
    pub plan: Plan,
    pub topology: Topology,
    pub allow_fabric_changes: bool,
    /// It is refused if it would have to wait.
    pub at_once: bool,
}

#[derive(Debug, Clone)]
enum Stop {
    CancelledBy(String),
    /// The coordinator is going down, and the next one goes on with the run.
    ForNow,
}

struct OpenRun {
    stop: watch::Sender<Option<Stop>>,
    activity: Option<String>,
    time_left: Duration,
    /// The most time that was ever left.
    planned: Duration,
    rounds_saved: u32,
}

pub struct Coordinator {
    pub hub: Hub,
    pub(crate) store: Store,
    /// Held while a run is stored and queued, so that both are in one order.
    is_taking_runs: Mutex<bool>,
    open: Mutex<HashMap<RunId, OpenRun>>,
    /// Since old runs were last removed. Their users may still be fetching them.
    lately_finished: Mutex<HashSet<RunId>>,
}

impl Coordinator {
    /// Queues the store's unfinished runs again, in their order. It needs a multi-threaded runtime.
    pub fn start(hub: Hub, store: Store) -> Result<Arc<Self>, StoreError> {
        let coordinator = Arc::new(Self {
            hub,
            store,
            is_taking_runs: Mutex::new(true),
            open: Mutex::default(),
            lately_finished: Mutex::default(),
        });
        for stored in coordinator.store.open_runs()? {
            tracing::info!("taking up the run {} again", stored.id);
            coordinator.take_up(stored)?;
        }
        Ok(coordinator)
    }

    pub(crate) async fn submit(
        self: &Arc<Self>,
        submission: Submission,
        by: &str,
    ) -> Result<RunSummary, RequestError> {
        let Submission { id, mut plan, topology, allow_fabric_changes, at_once } = submission;
        if let Some(field) = plan.field_out_of_range() {
            return Err(RequestError::Wrong(format!("the plan's `{field}` is out of range")));
        }
        if let Some(knob) = plan.knobs().find(|knob| knob.needs_consent() && !allow_fabric_changes) {
            return Err(RequestError::Wrong(format!(
                "{knob} affects other users of the nodes; confirm with --allow-fabric-changes"
            )));
        }
        // A worker may have been up for months, and its node upgraded under it.
        let known =
            roster::freeze(&mut plan, topology.clone(), self.hub.nodes()).map_err(RequestError::Wrong)?;
        self.hub.survey(known.nodes.into_iter().map(|node| node.name).collect(), None).await;
        let waited = Instant::now() + WAIT_FOR_WORKERS;
        let mut roster = loop {
            let roster =
                roster::freeze(&mut plan, topology.clone(), self.hub.nodes()).map_err(RequestError::Wrong)?;
            if roster.skipped.is_empty() || at_once || Instant::now() >= waited {
                break roster;
            }
            sleep(5 * POLL).await;
        };
        for skipped in &mut roster.skipped {
            skipped.reason =
                self.hub.why_refused(&skipped.name).unwrap_or(std::mem::take(&mut skipped.reason));
        }
        block_in_place(|| {
            let is_taking_runs = self.is_taking_runs.lock().unwrap_or_else(PoisonError::into_inner);
            if !*is_taking_runs {
                return Err(RequestError::Stopping);
            }
            if self.open().len() >= MOST_OPEN_RUNS {
                return Err(RequestError::Wrong(format!(
                    "{MOST_OPEN_RUNS} runs are already open; wait, or cancel some"
                )));
            }
            if let Some(run) = at_once.then(|| self.hub.first_to_want(&plan.nodes)).flatten() {
                return Err(RequestError::Wrong(format!(
                    "the run {run} has some of the nodes, and this one may not wait"
                )));
            }
            let stored = StoredRun {
                id: id.clone(),
                run_at_utc: now_utc(),
                started_by: Some(by.into()),
                plan,
                roster,
            };
            self.store.add_run(&stored)?;
            tracing::info!("{by} started the run {id} on {}", fold(&stored.plan.nodes));
            self.take_up(stored)?;
            self.find(id.as_str())
        })
    }

    /// It is on record before it takes effect, so a restart does not undo it.
    pub(crate) fn cancel(&self, run: &str, by: &str) -> Result<RunSummary, RequestError> {
        let id = self.find(run)?.ramp_run_id;
        self.store.note_cancelled(&id, by, &now_utc())?;
        if let Some(open) = self.open().get(&id) {
            tracing::info!("{by} cancelled the run {id}");
            open.stop.send_modify(|stop| _ = stop.get_or_insert(Stop::CancelledBy(by.into())));
        }
        self.find(id.as_str())
    }

    /// Removes old runs now and every hour, for ever.
    pub async fn keep_pruned(&self, retention: Retention) {
        loop {
            let spared =
                std::mem::take(&mut *self.lately_finished.lock().unwrap_or_else(PoisonError::into_inner));
            match block_in_place(|| self.store.prune(retention, Timestamp::now(), &spared)) {
                Ok(removed) => removed.iter().for_each(|run| tracing::info!("removed the old run {run}")),
                Err(error) => tracing::error!("cannot remove old runs: {error}"),
            }
            sleep(PRUNE_EVERY).await;
        }
    }

    /// Stops all load, and leaves the runs for the next coordinator.
    pub async fn stop(&self) {
        block_in_place(|| *self.is_taking_runs.lock().unwrap_or_else(PoisonError::into_inner) = false);
        self.open()
            .values()
            .for_each(|open| open.stop.send_modify(|stop| _ = stop.get_or_insert(Stop::ForNow)));
        while !self.open().is_empty() {
            sleep(POLL).await;
        }
    }

    /// A bug that one run sets off must not keep the coordinator from starting, nor hold that run open for ever.
    fn take_up(self: &Arc<Self>, stored: StoredRun) -> Result<(), StoreError> {
        let mut blank = RunResult::new(
            stored.plan.kind(),
            stored.id.clone(),
            stored.run_at_utc.clone(),
            stored.plan.clone(),
        );
        (blank.complete, blank.simulated) = (false, stored.roster.nodes.iter().any(|node| node.simulated));
        let Ok(driving) = catch_unwind(AssertUnwindSafe(|| self.begin(stored))) else {
            return self.give_up(blank);
        };
        let (driving, coordinator) = (driving?, self.clone());
        tokio::spawn(async move {
            if let Some(driving) = driving
                && driving.await.is_err_and(|error| error.is_panic())
                && let Err(error) = block_in_place(|| coordinator.give_up(blank))
            {
                tracing::error!("cannot close the run: {error}");
            }
        });
        Ok(())
    }

    /// Closes the run with the last result that it stored, or else with `blank`.
    fn give_up(&self, blank: RunResult) -> Result<(), StoreError> {
        self.open().remove(&blank.ramp_run_id);
        let stored = self.store.result(&blank.ramp_run_id)?;
        let mut result = stored.and_then(|json| json.unpack().ok()).unwrap_or(blank);
        let message = "The run stopped early, on a bug in fleetramp. The coordinator's log has it.";
        result.findings.retain(|finding| finding.code != Code::Interrupted);
        result.findings.push(Finding::new(Status::Inconclusive, Code::Interrupted, message, Vec::new()));
        result.settle_status();
        self.store.save_result(&result, true)
    }

    /// `None` for a run that cannot go on, and is closed.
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
            return self.store.save_result(&run.result(&error.to_string()), true).map(|()| None);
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
        claim: Claim,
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
        let mut milestones = run.strategy().milestones();
        let driven = run.drive(&self.hub, claim, &self.store, stop, |run, _| {
            if std::mem::replace(&mut milestones, run.strategy().milestones()) != milestones {
                self.save(run, UNFINISHED, false);
            }
            self.publish(run);
        });
        let why_stopped = driven.await.unwrap_or_else(|error| Some(format!("its store failed ({error})")));
        let is_finished = run.strategy().next().is_none() || !matches!(*stopped.borrow(), Some(Stop::ForNow));
        let why_stopped = why_stopped.unwrap_or_default();
        self.lately_finished.lock().unwrap_or_else(PoisonError::into_inner).insert(run.id().clone());
        // Until the result is stored, nobody can see that the run is over. A full disk may be cleared.
        while !block_in_place(|| self.save(&run, &why_stopped, is_finished) || self.is_stopping()) {
            sleep(SAVE_AGAIN_AFTER).await;
        }
        self.open().remove(run.id());
    }

    fn publish(&self, run: &Run) {
        if let Some(open) = self.open().get_mut(run.id()) {
            (open.activity, open.time_left) =
                (run.strategy().next().map(|round| round.label.clone()), run.strategy().time_left());
            open.planned = open.planned.max(open.time_left);
        }
    }

    /// Returns whether it is stored.
    fn save(&self, run: &Run, why_stopped: &str, is_finished: bool) -> bool {
        let result = run.result(why_stopped);
        let saved = self.store.save_result(&result, is_finished);
        match &saved {
            Ok(()) if is_finished => tracing::info!("the run {} ended: {}", run.id(), result.overall_status),
            Ok(()) => self
                .open()
                .get_mut(run.id())
                .into_iter()
                .for_each(|open| open.rounds_saved = run.strategy().rounds()),
            Err(error) => {
                tracing::error!("cannot store the result of {}: {error}", run.id());
                if let Some(open) = self.open().get_mut(run.id()) {
                    open.activity =
                        Some(format!("waiting for the coordinator's store, which has failed ({error})"));
                }
            }
        }
        saved.is_ok()
    }

    fn is_stopping(&self) -> bool {
        !*self.is_taking_runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self) -> MutexGuard<'_, HashMap<RunId, OpenRun>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
