//! An attempt's processes: starting them, keeping their output, and seeing every one of them end.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::text::Tail;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// MPI_Finalize waits for the ranks on other nodes, which a signal here would cut short.
const EXIT_BY_THEMSELVES: Duration = Duration::from_secs(10);
const AFTER_SIGTERM: Duration = Duration::from_millis(1500);
/// Freeing a lot of memory takes a while, and a survivor takes its node out of use.
const AFTER_SIGKILL: Duration = Duration::from_secs(20);
const LAST_OUTPUT: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy)]
struct Process {
    rank: Option<u32>,
    /// Our own children lead a group each. An MPI daemon's are only known to us by their sockets.
    leads_group: bool,
}

type Living = watch::Sender<BTreeMap<i32, Process>>;

#[derive(Default)]
pub(super) struct Processes {
    living: Living,
    output: Arc<Mutex<Tail>>,
    readers: JoinSet<()>,
}

/// Counts a process among the living until it is dropped.
pub(super) struct Entry {
    pid: Option<i32>,
    living: Living,
}

impl Entry {
    pub(super) fn name(&self, rank: u32) {
        self.living.send_modify(|living| {
            if let Some(process) = self.pid.and_then(|pid| living.get_mut(&pid)) {
                process.rank = Some(rank);
            }
        });
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.living.send_modify(|living| _ = self.pid.and_then(|pid| living.remove(&pid)));
    }
}

impl Processes {
    /// Starts a child in a group of its own. The future gives its exit status.
    pub(super) fn spawn(
        &mut self,
        mut command: Command,
        rank: Option<u32>,
    ) -> io::Result<impl Future<Output = io::Result<ExitStatus>> + use<>> {
        let (reader, writer) = io::pipe()?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let spawned = command.stdout(writer.try_clone()?).stderr(writer).process_group(0).spawn();
        let program = command.as_std().get_program().display();
        let mut child =
            spawned.map_err(|error| io::Error::other(format!("cannot start {program}: {error}")))?;

        let output = self.output.clone();
        self.readers.spawn(async move {
            let mut chunk = [0; 4096];
            while let Ok(bytes @ 1..) = reader.read(&mut chunk).await {
                output.lock().unwrap_or_else(PoisonError::into_inner).push(&chunk[..bytes]);
            }
        });
        let entry = self.enter(child.id().map(|pid| pid as i32), Process { rank, leads_group: true });
        let waiter = tokio::spawn(async move {
            let status = child.wait().await;
            drop(entry);
            status
        });
        Ok(async { waiter.await? })
    }

    /// Takes on the process at the other end of the socket.
    pub(super) fn adopt(&self, socket: &UnixStream) -> Entry {
        let pid = socket.peer_cred().ok().and_then(|peer| peer.pid());
        self.enter(pid, Process { rank: None, leads_group: false })
    }

    /// Returns the ranks that outlived SIGKILL, and the end of the output.
    pub(super) async fn reap(mut self, clean: bool) -> (Vec<u32>, String) {
        let patience = if clean { EXIT_BY_THEMSELVES } else { Duration::ZERO };
        // A stopped process acts on SIGTERM only once it is continued.
        let stages = [
            (&[][..], patience),
            (&[Signal::TERM, Signal::CONT], AFTER_SIGTERM),
            (&[Signal::KILL], AFTER_SIGKILL),
        ];
        let mut living = self.living.subscribe();
        for (signals, wait) in stages {
            for &signal in signals {
                self.signal_all(signal);
            }
            let _ = timeout(wait, living.wait_for(BTreeMap::is_empty)).await;
        }
        let _ = timeout(LAST_OUTPUT, async { while self.readers.join_next().await.is_some() {} }).await;
        let survivors = living.borrow().values().filter_map(|process| process.rank).collect();
        (survivors, self.output.lock().unwrap_or_else(PoisonError::into_inner).text())
    }

    fn enter(&self, pid: Option<i32>, process: Process) -> Entry {
        self.living.send_modify(|living| living.extend(pid.map(|pid| (pid, process))));
        Entry { pid, living: self.living.clone() }
    }

    fn signal_all(&self, signal: Signal) {
        for (&pid, process) in self.living.borrow().iter() {
            if let Some(pid) = Pid::from_raw(pid) {
                // It may have ended this very moment.
                let _ = if process.leads_group {
                    kill_process_group(pid, signal)
                } else {
                    kill_process(pid, signal)
                };
            }
        }
    }
}

pub(super) fn describe(exit: &io::Result<ExitStatus>) -> String {
    match exit {
        Ok(status) => format!("ended with {status}"),
        Err(error) => format!("could not be waited for: {error}"),
    }
}

/// A signal is a crash, unless it is one that people and batch systems end a process with. Any other
/// end without a report, such as a panic, is our own error.
pub(super) fn fault_of(exit: io::Result<ExitStatus>) -> Fault {
    let requests = [Signal::TERM, Signal::INT, Signal::HUP].map(Signal::as_raw);
    let crashed =
        exit.as_ref().ok().and_then(ExitStatus::signal).is_some_and(|signal| !requests.contains(&signal));
    Fault::new(
        if crashed { FaultKind::Crashed } else { FaultKind::Error },
        format!("its process {}", describe(&exit)),
    )
}
