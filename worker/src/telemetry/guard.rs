//! One attempt's watch over its GPUs: whether they may be loaded, and when the load has to stop.

use std::sync::Arc;
use std::time::Duration;

use fleetramp_kernels::clock::now;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::protocol::Assignment;
use fleetramp_model::round::Role;
use fleetramp_model::telemetry::{Oversight, Phase, Telemetry};
use fleetramp_model::time::Moment;
use fleetramp_model::workload::Extent;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Monitor, State};

/// This is the ceiling for a card that does not tell its own slowdown temperature.
const DEFAULT_CEILING_C: u32 = 95;
const NO_CEILING: u32 = u32::MAX;
/// NVML takes seconds to start where persistence mode is off.
const FIRST_READING_WITHIN: Duration = Duration::from_secs(30);
const LAST_READING_WITHIN: Duration = Duration::from_secs(3);
/// Without a temperature for this long, the ceiling protects nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// NVML lists a process for a moment after its end.
const BUSY_FOR: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_millis(200);
const SILENT: &str = "NVML does not answer";

struct Watched {
    rank: u32,
    gpu: usize,
    ceiling_c: u32,
    /// The GPU's temperature was last known at this moment.
    heard: Moment,
}

pub(crate) struct Guard {
    monitor: Arc<Monitor>,
    watched: Vec<Watched>,
    oversight: Oversight,
    /// This is the window's phase, and its length unless it lasts until the ranks are told to finish.
    window: (Phase, Option<Duration>),
    patience: Duration,
}

/// An alarm names a rank, and why it must not run.
pub(super) type Alarm = (u32, Fault);

impl Guard {
    /// Returns `None` when no rank is on a GPU.
    pub(crate) fn new(
        monitor: &Arc<Monitor>,
        inventory: &Inventory,
        assignment: &Assignment,
    ) -> Option<Self> {
        let Assignment { oversight, timing, .. } = *assignment;
        let of_worker = inventory.policy.as_ref().and_then(|policy| policy.max_temperature_c);
        let watched = (assignment.first_rank..).zip(&assignment.slots).filter_map(|(rank, slot)| {
            let gpu = slot.device? as usize;
            let own =
                inventory.devices.get(gpu)?.gpu.as_ref()?.slowdown_temperature_c.unwrap_or(DEFAULT_CEILING_C);
            let ceiling_c = of_worker.into_iter().chain(oversight.max_temperature_c).fold(own, u32::min);
            // A watch has no load to stop.
            let ceiling_c = if assignment.workload.properties().extent == Extent::Passive {
                NO_CEILING
            } else {
                ceiling_c
            };
            Some(Watched { rank, gpu, ceiling_c, heard: now() })
        });
        let watched = Some(watched.collect::<Vec<_>>()).filter(|watched| !watched.is_empty())?;
        monitor.state.send_modify(|state| {
            // An Xid from before a gap and before this run may have been dealt with since.
            let run = Some(assignment.attempt.round.run.clone());
            if std::mem::replace(&mut state.run, run.clone()) != run && !state.is_running {
                state.traces.fill_with(Default::default);
            }
            state.guards += 1;
        });
        let phase = assignment.workload.properties().phase;
        Some(Self {
            monitor: monitor.clone(),
            watched,
            oversight,
            window: (phase, (assignment.role == Role::Measured).then_some(timing.window)),
            patience: FIRST_READING_WITHIN.min(timing.setup_timeout / 2),
        })
    }

    /// Takes a reading to count errors from, and sees that the node is free and fit to be loaded.
    pub(crate) async fn admit(&mut self) -> Result<(), Alarm> {
        let (began, first) = (Instant::now(), self.watched[0].rank);
        loop {
            let asked = self.monitor.ask();
            let has_all =
                |state: &State| !state.is_running || state.traces.iter().all(|trace| trace.answered >= asked);
            let _ =
                timeout_at(began + self.patience + BUSY_FOR.min(began.elapsed()), self.until(has_all)).await;
            // Another job's heat is that job's affair.
            let busy = self.other_process();
            if let Some(alarm) =
                self.find_alarm(asked).filter(|(_, fault)| busy.is_none() || fault.kind != FaultKind::TooHot)
            {
                return Err(alarm);
            }
            match busy {
                Some(busy) if began.elapsed() >= BUSY_FOR.min(self.patience) => return Err((first, busy)),
                Some(_) => sleep(RECHECK).await,
                None => break,
            }
        }
        self.enter(Phase::WarmUp, now());
        Ok(())
    }

    pub(crate) fn on_start(&self, at: Moment) {
        self.enter(self.window.0, at);
        if let Some(length) = self.window.1 {
            self.enter(Phase::CoolDown, at + length);
        }
    }

    /// The ranks have ended, or been told to.
    pub(crate) fn on_end(&self) {
        self.enter(Phase::CoolDown, now());
    }

    pub(crate) async fn alarm(&mut self) -> Alarm {
        let mut changes = self.monitor.state.subscribe();
        loop {
            if let Some(alarm) = self.find_alarm(0) {
                return alarm;
            }
            let _ = timeout(RECHECK, changes.changed()).await;
        }
    }

    pub(crate) async fn report(self) -> Vec<Telemetry> {
        let asked = self.monitor.ask();
        let has_own = |state: &State| self.watched.iter().all(|own| state.traces[own.gpu].answered >= asked);
        let _ = timeout(LAST_READING_WITHIN, self.until(|state| !state.is_running || has_own(state))).await;
        let mut reports = Vec::new();
        self.monitor.state.send_modify(|state| {
            for own in &self.watched {
                let trace = &mut state.traces[own.gpu];
                let mut report = trace.report(own.rank, self.oversight.samples as usize);
                if trace.answered < asked {
                    report.problem = report.problem.or(state.failure.clone()).or(Some(SILENT.into()));
                }
                reports.push(report);
            }
        });
        reports
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        let _ = self.monitor.state.subscribe().wait_for(condition).await;
    }

    fn enter(&self, phase: Phase, from: Moment) {
        self.monitor.state.send_modify(|state| {
            for own in &self.watched {
                state.traces[own.gpu].enter(phase, from);
            }
        });
    }

    /// Our own ranks cannot be told by their ids from inside a container, so their GPUs are passed over.
    fn other_process(&self) -> Option<Fault> {
        let state = self.monitor.state.borrow();
        let mut free = state
            .traces
            .iter()
            .enumerate()
            .filter(|(_, trace)| !trace.is_in_use() && !self.oversight.allow_busy);
        let (gpu, process) = free.find_map(|(gpu, trace)| Some((gpu, trace.state.processes.first()?)))?;
        Some(Fault::new(FaultKind::Busy, format!("process {process} is using gpu{gpu}")))
    }

    /// Each GPU must have answered the request with this number.
    fn find_alarm(&mut self, asked: u64) -> Option<Alarm> {
        let state = self.monitor.state.borrow();
        self.watched.iter_mut().find_map(|own| {
            let trace = &state.traces[own.gpu];
            let temperature = trace.latest.and_then(|(at, sample)| Some((at, sample.temperature_c?)));
            own.heard = temperature.map_or(own.heard, |(at, _)| at.max(own.heard));
            let is_unknown = trace.answered < asked || (asked > 0 && temperature.is_none());
            let (kind, detail) = match temperature {
                _ if trace.lost => (FaultKind::Crashed, "its GPU has fallen off the bus".into()),
                _ if is_unknown || !state.is_running || now().since(own.heard) > LONGEST_SILENCE => {
                    let why = state.failure.as_deref().or(trace.blind.as_deref()).unwrap_or(SILENT);
                    (FaultKind::Error, format!("the temperature of gpu{} cannot be watched: {why}", own.gpu))
                }
                Some((_, celsius)) if celsius >= own.ceiling_c => (
                    FaultKind::TooHot,
                    format!("it reached {celsius} °C, and the ceiling is {} °C", own.ceiling_c),
                ),
                Some((_, celsius)) if trace.thermal_margin_c == Some(0) && own.ceiling_c != NO_CEILING => (
                    FaultKind::TooHot,
                    format!("it reached its slowdown temperature, and is at {celsius} °C"),
                ),
                _ => return None,
            };
            Some((own.rank, Fault::new(kind, detail)))
        })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.monitor.state.send_modify(|state| (state.guards, state.last_used) = (state.guards - 1, now()));
    }
}
