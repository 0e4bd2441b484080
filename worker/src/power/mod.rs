//! A node's power while the worker has work: at rest, over each round's window, and now.

mod reader;
pub(crate) mod sampler;

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_kernels::clock::now;
use fleetramp_model::power::NodePower;
use fleetramp_model::protocol::{AttemptId, RoundId};
use fleetramp_model::time::Moment;
use fleetramp_power::{Request, Trace, Window};
use fleetramp_process::{JsonLines, own_program, share_bmc_password};
use tokio::sync::watch;
use tokio::time::{interval, timeout};

use self::reader::Reader;
use self::sampler::ChildMessage;
use crate::confinement::Confinement;
use crate::{LINGER, commands};

const FIRST_READING_WITHIN: Duration = Duration::from_secs(30);
/// The readings of a rest still show some of the load for this long.
const SETTLES_AFTER: Duration = Duration::from_secs(3);

const LONGEST_BLINDNESS: Duration = Duration::from_secs(10);

#[derive(Default)]
struct State {
    trace: Trace,
    is_running: bool,
    has_sensors: bool,
    problem: Option<String>,
    /// This says what is wrong with the user's choice of sensors.
    refusal: Option<String>,
    loads: usize,
    last_used: Moment,
    rest: Option<Window>,
    idle_w: Option<f64>,
    /// This holds the wave of attempts whose window is open, that window, and its second half.
    window: Option<((RoundId, u32), [Window; 2])>,
}

pub(crate) struct Metering {
    request: Request,
    lingers_for_ever: bool,
    /// A worker with a limit of its own needs readings, whoever else takes them.
    always_reads: bool,
    state: watch::Sender<State>,
}

/// A load is one attempt's use of the node. When several start together, only the first reports.
pub(crate) struct Load {
    metering: Arc<Metering>,
    wave: (RoundId, u32),
    reports: bool,
}

impl Metering {
    pub(crate) fn new(request: Request, confinement: Option<&Confinement>) -> Arc<Self> {
        let always_reads = confinement.is_some_and(|own| own.max_power_w.is_some());
        Arc::new(Self {
            request,
            lingers_for_ever: confinement.is_none(),
            always_reads,
            state: watch::Sender::default(),
        })
    }

    /// Returns when there is a first reading of the node at rest, or will be none. The error is a wrong choice of sensors.
    pub(crate) async fn wake(self: &Arc<Self>) -> Result<(), String> {
        self.start();
        let mut changes = self.state.subscribe();
        let _ = timeout(
            FIRST_READING_WITHIN,
            changes.wait_for(|state| !state.is_running || (state.has_sensors && state.trace.has_begun())),
        )
        .await;
        self.state.borrow().refusal.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn watts(&self) -> Option<f64> {
        let state = self.state.borrow();
        state.trace.watts(state.trace.whole()?, now())
    }

    /// Registers an attempt's load, and waits for nothing.
    pub(crate) fn load(self: &Arc<Self>, attempt: &AttemptId) -> Load {
        self.start();
        self.state.send_modify(|state| {
            state.loads += 1;
            let Some(mut rest) = state.rest.take() else { return };
            rest.end_by(now());
            state.idle_w = state.idle_w.into_iter().chain(state.whole_w(&rest)).reduce(f64::min);
        });
        Load { metering: self.clone(), wave: (attempt.round.clone(), attempt.number), reports: false }
    }

    fn start(self: &Arc<Self>) {
        self.state.send_modify(|state| {
            // A node without sensors is looked at again only after a pause.
            let is_due = state.last_used == Moment::default() || now().since(state.last_used) > LINGER;
            if !state.is_running && (is_due || state.has_sensors) {
                *state = State {
                    is_running: true,
                    rest: (state.loads == 0).then(|| Window::new(now(), None)),
                    loads: state.loads,
                    idle_w: state.idle_w,
                    ..State::default()
                };
                tokio::spawn(self.clone().sample());
            }
            state.last_used = now();
        });
    }

    async fn sample(self: Arc<Self>) {
        let failure = match Reader::elect(&self.request).or(self.always_reads.then(Reader::default)) {
            _ if self.request.settings.sources.as_ref().is_some_and(Vec::is_empty) => {
                Some("--power is none".into())
            }
            Some(_turn) => self
                .follow_sampler()
                .await
                .err()
                .map(|error| format!("the reader of the sensors failed: {error}")),
            None => Some("another worker of the machine reads its sensors".into()),
        };
        self.state.send_modify(|state| {
            (state.is_running, state.problem) = (false, failure.or(state.problem.take()))
        });
    }

    async fn follow_sampler(&self) -> io::Result<()> {
        let mut command = own_program(commands::POWER_SAMPLER);
        command.arg(serde_json::to_string(&self.request)?).process_group(0).kill_on_drop(true);
        share_bmc_password(&mut command, &self.request.settings);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut messages = JsonLines::of(&mut child)?;
        let mut checks = interval(LINGER / 10);
        loop {
            tokio::select! {
                message = messages.next_message() => match message? {
                    Some(message) => self.state.send_modify(|state| state.on_message(message)),
                    None => break,
                },
                _ = checks.tick() => {
                    let state = self.state.borrow();
                    if !self.lingers_for_ever && state.loads == 0 && now().since(state.last_used) > LINGER {
                        return Ok(());
                    }
                }
            }
        }
        let status = child.wait().await?;
        if status.success() { Ok(()) } else { Err(io::Error::other(format!("it ended with {status}"))) }
    }
}

impl State {
    fn on_message(&mut self, message: ChildMessage) {
        match message {
            ChildMessage::Found(found) => {
                (self.problem, self.has_sensors, self.trace) =
                    (found.problem(), !found.sensors.is_empty(), Trace::new(found.sensors))
            }
            ChildMessage::NoMatch(refusal) => {
                (self.problem, self.refusal) = (Some(refusal.to_string()), Some(refusal.to_string()))
            }
            ChildMessage::Reading(reading) => self
                .trace
                .add(reading, self.window.iter_mut().flat_map(|(_, windows)| windows).chain(&mut self.rest)),
        }
    }

    fn whole_w(&self, window: &Window) -> Option<f64> {
        self.trace.energies(window).get(self.trace.whole()?)?.mean_w
    }
}

impl Load {
    pub(crate) fn on_start(&mut self, at: Moment, length: Duration) {
        self.metering.state.send_modify(|state| {
            if state.window.as_ref().is_none_or(|(wave, _)| *wave != self.wave) {
                let windows = [Window::new(at, Some(length)), Window::new(at + length / 2, Some(length / 2))];
                (state.window, self.reports) = (Some((self.wave.clone(), windows)), true);
            }
        });
    }

    /// Waits until the node draws more than this and returns how much, or until that cannot be known.
    pub(crate) async fn over(&self, most_w: f64) -> Option<f64> {
        let (mut changes, mut known) = (self.metering.state.subscribe(), now());
        while changes.borrow().is_running && now().since(known) < LONGEST_BLINDNESS {
            match self.metering.watts() {
                Some(watts) if watts > most_w => return Some(watts),
                Some(_) => known = now(),
                None => {}
            }
            let _ = timeout(LONGEST_BLINDNESS / 10, changes.changed()).await;
        }
        None
    }

    /// The ranks have ended, or been told to.
    pub(crate) fn on_end(&self) {
        self.metering.state.send_modify(|state| {
            if self.reports
                && let Some((_, windows)) = &mut state.window
            {
                for window in windows {
                    window.end_by(now());
                }
            }
        });
    }

    pub(crate) fn report(self) -> Option<NodePower> {
        let state = self.metering.state.borrow();
        let (_, [whole, second_half]) =
            state.window.as_ref().filter(|(wave, _)| self.reports && *wave == self.wave)?;
        let loaded_w = state.whole_w(second_half).or(state.whole_w(whole));
        let silent = || {
            state
                .trace
                .whole()
                .map_or(
                    "its sensors were still being looked for",
                    |_| "its sensor gave no reading in the window",
                )
                .to_owned()
        };
        Some(NodePower {
            duration_s: whole.duration().as_secs_f64(),
            idle_w: state.idle_w,
            loaded_w,
            sensors: state.trace.energies(whole),
            problem: loaded_w.is_none().then(|| state.problem.clone().unwrap_or_else(silent)),
        })
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.metering.state.send_modify(|state| {
            (state.loads, state.last_used) = (state.loads - 1, now());
            state.rest = (state.loads == 0).then(|| Window::new(now() + SETTLES_AFTER, None));
        });
    }
}
