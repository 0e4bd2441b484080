//! A worker on a real node.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use fleetramp_model::name::NodeName;
use fleetramp_model::tools::Tools;
use fleetramp_proto::channel::CallError;

use crate::confinement::Confinement;
use crate::connection::{Dial, keep_connected};
use crate::knobs::{self, Knobs};
use crate::node::Node;
use crate::power::Metering;
use crate::ranks::supervisor::Ranks;
use crate::runtime::{self, Parts};
use crate::site::Site;
use crate::spool::Spool;

pub struct Config {
    pub name: NodeName,
    pub dial: Dial,
    /// The spool is kept in this folder.
    pub state: PathBuf,
    /// This is the path of the `fleetramp` program.
    pub program: PathBuf,
    /// Folders that are searched first for the GPU libraries.
    pub library_path: Vec<PathBuf>,
    pub tools: Tools,
    /// This is `None` for an embedded worker, which has its user's rights and trusts that user's plan.
    pub confinement: Option<Confinement>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot use {}: {cause}", folder.display())]
    State { folder: PathBuf, cause: io::Error },
    #[error("the coordinator refused this worker: {0}")]
    Refused(String),
    #[error(
        "cannot reach the coordinator ({0}); if a firewall is in the way, choose an open port with --listen"
    )]
    Unreachable(String),
    #[error("{0}")]
    LeftChanged(String),
    #[error("{0}")]
    Sensors(String),
}

impl From<CallError> for WorkerError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(reason) | CallError::Taken(reason) => Self::Refused(reason),
            CallError::Failed(reason) => Self::Unreachable(reason),
        }
    }
}

/// Works until `stop` ends or the coordinator is out of reach for good, and leaves no process
/// behind and no knob set.
///
/// It needs a single-threaded runtime: children die with the thread that started them.
pub async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<(), WorkerError> {
    let Config { name, dial, state, program, library_path, tools, confinement } = config;
    let unusable = |cause| WorkerError::State { folder: state.clone(), cause };
    let _lock = lock(&state).map_err(unusable)?;
    let (spool, spooled) = Spool::open(&state).map_err(unusable)?;
    let (policy, scripts) = (confinement.as_ref().map(|own| own.policy.clone()), tools.scripts.clone());
    let request = fleetramp_power::Request {
        node: name.clone(),
        settings: tools.power.clone(),
        library_path: library_path.clone(),
    };
    let power = Some(Metering::new(request, confinement.as_ref()));
    let mut knobs = Knobs::open(knobs::usual_folder(), policy, tools).await;

    let site =
        Arc::new(Site { name, program, library_path, scripts, confinement, knobs: knobs.state(), power });
    let ((inventory, mpi), sensors) = tokio::join!(site.look(), site.wake_sensors());
    sensors.map_err(WorkerError::Sensors)?;
    knobs.learn_gpus(&inventory);
    let knob_state = knobs.state();
    let ranks = Ranks::Real(Node::new(site.clone(), inventory.clone(), mpi));
    let parts = Parts { inventory, ranks, spool: Some(spool), spooled, knobs: Some(knobs) };
    let served = runtime::serve(parts, |events| keep_connected(&dial, events), stop).await;
    let left_changed = knob_state.borrow().left_changed.clone();
    left_changed.map_or(served.map_err(WorkerError::from), |failure| Err(WorkerError::LeftChanged(failure)))
}

/// Two workers on one spool would send each other's reports.
fn lock(state: &std::path::Path) -> io::Result<File> {
    fs::create_dir_all(state)?;
    let file = File::create(state.join("worker.lock"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another worker is using it")),
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}
