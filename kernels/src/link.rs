//! A rank's connection to its worker.
//!
//! Heartbeats come from a thread of their own. A stopped process sends none, while a rank that
//! only waits for it keeps sending them, which is how the worker tells the two apart.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::{FromRank, HEARTBEAT, RankSpec, ToRank};
use fleetramp_model::protocol::Offer;
use fleetramp_model::time::Moment;
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{
    CpuSet, Gid, Uid, sched_setaffinity, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

#[allow(deprecated)]
pub use crate::compat::Greeting;
use crate::dead_path;

const LOOK_FOR_DEAD_PATHS: Duration = Duration::from_secs(1);

/// A rank's figures, and how late its window began.
pub struct Measured {
    pub end: RankEnd,
    pub late_s: f64,
}

/// A rank that has got its task from its worker, and has started no thread yet.
pub struct Handshake {
    pub spec: RankSpec,
    reader: BufReader<UnixStream>,
    link: Arc<Link>,
}

pub struct Link {
    writer: Mutex<UnixStream>,
    progress: AtomicU64,
    waiting: AtomicBool,
    ready: AtomicBool,
    finish: AtomicBool,
    offers: OnceLock<Vec<Offer>>,
    start: OnceLock<Moment>,
}

impl Handshake {
    pub fn exchange(socket: UnixStream, rank: u32) -> io::Result<Self> {
        // A stopped rank cannot notice that its worker has gone, so the kernel has to end it.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let link = Arc::new(Link::new(socket.try_clone()?));
        link.send(&FromRank::Hello { rank })?;
        let mut reader = BufReader::new(socket);
        match receive(&mut reader)? {
            ToRank::Spec(spec) => Ok(Self { spec: *spec, reader, link }),
            _ => Err(io::Error::other("the worker did not say what to run")),
        }
    }

    /// Pins the process to its cores, runs `work`, and reports how it ended.
    pub fn run(self, work: impl FnOnce(&RankSpec, &Arc<Link>) -> Result<Measured, Fault>) -> io::Result<()> {
        let Self { spec, reader, link } = self;
        let (listener, beater) = (link.clone(), link.clone());
        thread::Builder::new().name("listener".into()).spawn(move || listener.listen(reader))?;
        thread::Builder::new().name("heartbeat".into()).spawn(move || beater.beat())?;
        if spec.workload.is_collective() && spec.rail.is_some() {
            let (watcher, rank_count) = (link.clone(), spec.rank_count);
            thread::Builder::new().name("paths".into()).spawn(move || watcher.watch_paths(rank_count))?;
        }
        link.send(&match pin(&spec.cores).and_then(|()| work(&spec, &link)) {
            Ok(Measured { end, late_s }) => FromRank::Done { end, late_s: Some(late_s) },
            Err(fault) => FromRank::Done { end: RankEnd::Failed(fault), late_s: None },
        })
    }
}

impl Link {
    fn new(writer: UnixStream) -> Self {
        Self {
            writer: Mutex::new(writer),
            progress: AtomicU64::new(0),
            waiting: AtomicBool::new(false),
            ready: AtomicBool::new(false),
            finish: AtomicBool::new(false),
            offers: OnceLock::new(),
            start: OnceLock::new(),
        }
    }

    pub fn made_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    /// Runs something whose end depends on other ranks.
    pub fn waiting_for_peers<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waiting.store(true, Relaxed);
        let result = wait();
        self.waiting.store(false, Relaxed);
        self.made_progress();
        result
    }

    /// Publishes this rank's offer, and returns those that its node needs, in rank order.
    pub(crate) fn rendezvous(&self, offer: String) -> &[Offer] {
        self.announce(&FromRank::Offer(offer));
        self.waiting_for_peers(|| self.offers.wait())
    }

    pub(crate) fn announce_joined_mpi(&self) {
        self.announce(&FromRank::JoinedMpi);
    }

    pub(crate) fn announce_ready(&self) {
        self.ready.store(true, Relaxed);
        self.announce(&FromRank::Ready);
    }

    /// Reports the rank's fault at once. A rank does so before it tells its peers of wrong data, since any
    /// report of theirs ends the trial, and only this one says what was wrong.
    pub(crate) fn announce_fault(&self, fault: Fault) {
        self.announce(&FromRank::Done { end: RankEnd::Failed(fault), late_s: None });
    }

    /// The start of the measured window, once the worker has told it.
    pub(crate) fn start(&self) -> &OnceLock<Moment> {
        &self.start
    }

    /// Whether background load should end.
    pub(crate) fn told_to_finish(&self) -> bool {
        self.finish.load(Relaxed)
    }

    fn announce(&self, message: &FromRank) {
        // If the worker has gone, the listening thread ends the process.
        let _ = self.send(message);
    }

    fn send(&self, message: &FromRank) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).write_all(&line)
    }

    fn beat(&self) {
        loop {
            self.announce(&FromRank::Alive {
                progress: self.progress.load(Relaxed),
                waiting: self.waiting.load(Relaxed),
            });
            thread::sleep(HEARTBEAT);
        }
    }

    /// Ends the rank if its set-up or warm-up is stuck on a dead path. Once it is ready the path has carried
    /// data, and a later stall is left to be measured.
    fn watch_paths(&self, rank_count: u32) {
        while !self.ready.load(Relaxed) {
            let before = self.progress.load(Relaxed);
            thread::sleep(LOOK_FOR_DEAD_PATHS);
            if !self.ready.load(Relaxed)
                && self.progress.load(Relaxed) == before
                && let Some(fault) = dead_path::find(rank_count)
            {
                return self.announce_fault(fault);
            }
        }
    }

    fn listen(&self, mut reader: BufReader<UnixStream>) {
        while let Ok(message) = receive(&mut reader) {
            match message {
                ToRank::Rendezvous(offers) => _ = self.offers.set(offers),
                ToRank::Start(at) => _ = self.start.set(at),
                ToRank::Finish => self.finish.store(true, Relaxed),
                ToRank::Spec(_) => {}
            }
        }
        // Load must never outlive the worker that answers for it.
        std::process::exit(3);
    }
}

fn receive(reader: &mut impl BufRead) -> io::Result<ToRank> {
    let mut line = String::new();
    match reader.read_line(&mut line)? {
        0 => Err(io::Error::other("the worker has gone")),
        _ => Ok(serde_json::from_str(&line)?),
    }
}

/// Gives up root for good. The process must have no other thread.
pub(crate) fn become_user((user, group): (u32, u32)) -> io::Result<()> {
    let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
    set_thread_groups(&[])?;
    set_thread_res_gid(group, group, group)?;
    set_thread_res_uid(user, user, user)?;
    // A change of user clears the parent-death signal.
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Pins the calling thread, and the threads that it starts later. No cores means anywhere.
pub(crate) fn pin(cores: &[u32]) -> Result<(), Fault> {
    if cores.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    for &core in cores {
        if (core as usize) < CpuSet::MAX_CPU {
            set.set(core as usize);
        }
    }
    sched_setaffinity(None, &set)
        .map_err(|error| Fault::new(FaultKind::Error, format!("cannot run on cores {cores:?}: {error}")))
}
