//! Watching a node's GPUs: a sampler process while there is work, and a trace of each GPU.

mod guard;
mod resets;
pub(crate) mod sampler;
mod trace;

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use fleetramp_kernels::clock::now;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::text::last_words;
use fleetramp_model::time::Moment;
use fleetramp_process::{JsonLines, own_program};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, watch};
use tokio::time::interval;

pub(crate) use self::guard::Guard;
use self::sampler::ChildMessage;
use self::trace::Trace;
use crate::{LINGER, commands};

#[derive(Default)]
struct State {
    traces: Vec<Trace>,
    is_running: bool,
    /// This says why the last sampler ended, if it was not told to.
    failure: Option<String>,
    asked: u64,
    guards: usize,
    last_used: Moment,
    /// The latest trial belonged to this run.
    run: Option<fleetramp_model::name::RunId>,
}

pub(crate) struct Monitor {
    arguments: Vec<String>,
    /// An embedded worker has one run, and watches through all of it.
    lingers_for_ever: bool,
    state: watch::Sender<State>,
    asking: Notify,
}

impl Monitor {
    /// Starts to read the GPUs at once, to see them idle. It returns `None` for a node without real GPUs.
    pub(crate) fn start(inventory: &Inventory) -> Option<Arc<Self>> {
        let gpus = inventory.devices.iter().filter_map(|device| device.gpu.as_ref());
        let names: Vec<_> = gpus.map(|gpu| format!("{}/{}", gpu.uuid, gpu.bus_id)).collect();
        let state = State { traces: names.iter().map(|_| Trace::default()).collect(), ..State::default() };
        let arguments = [vec![inventory.gpu_libraries.as_ref()?.nvml.path.clone()], names].concat();
        let monitor = Arc::new(Self {
            arguments,
            lingers_for_ever: inventory.policy.is_none(),
            state: watch::Sender::new(state),
            asking: Notify::new(),
        });
        monitor.ask();
        Some(monitor)
    }

    /// Asks for a full reading of every GPU, and returns the number that its answer will have.
    fn ask(self: &Arc<Self>) -> u64 {
        self.state.send_modify(|state| {
            (state.asked, state.last_used) = (state.asked + 1, now());
            if !std::mem::replace(&mut state.is_running, true) {
                state.failure = None;
                tokio::spawn(self.clone().sample());
            }
        });
        self.asking.notify_one();
        self.state.borrow().asked
    }

    async fn sample(self: Arc<Self>) {
        let failure = self.follow_sampler().await.err().map(|error| error.to_string());
        self.state.send_modify(|state| {
            // What is seen after a gap is not of one piece with what was seen before.
            if state.guards == 0 {
                for trace in &mut state.traces {
                    trace.keep_only_xids();
                }
            }
            (state.is_running, state.failure) = (false, failure);
        });
    }

    async fn follow_sampler(&self) -> io::Result<()> {
        let mut command = own_program(commands::GPU_SAMPLER);
        command.args(&self.arguments).process_group(0).kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut messages = JsonLines::of(&mut child)?;
        let mut checks = interval(LINGER / 10);
        // The sampler counts its own lines, from zero.
        let (before, mut sent) = (self.state.borrow().asked - 1, 0);
        loop {
            while before + sent < self.state.borrow().asked {
                let _ = input.write_all(b"\n").await;
                sent += 1;
            }
            tokio::select! {
                message = messages.next_message() => match message? {
                    Some((gpu, message)) => self.on_message(gpu, message, before),
                    None => break,
                },
                () = self.asking.notified() => {}
                _ = checks.tick() => {
                    let state = self.state.borrow();
                    if !self.lingers_for_ever && state.guards == 0 && now().since(state.last_used) > LINGER {
                        return Ok(());
                    }
                }
            }
        }
        let output = child.wait_with_output().await?;
        let complaint = last_words(&String::from_utf8_lossy(&output.stderr));
        Err(io::Error::other(format!("the reader of its sensors ended with {}: {complaint}", output.status)))
    }

    fn on_message(&self, gpu: usize, message: ChildMessage, asked_before: u64) {
        self.state.send_modify(|state| match (state.traces.get_mut(gpu), message) {
            (Some(trace), ChildMessage::Reading { at, asked, reading }) => {
                trace.add(at, asked_before + asked, *reading)
            }
            (Some(trace), ChildMessage::Xid(xid)) => trace.add_xid(xid),
            (Some(trace), ChildMessage::Logged(error)) => trace.add_logged(error),
            (Some(trace), ChildMessage::Blind(why)) => trace.blind = Some(why),
            (None, _) => {}
        });
    }
}
