//! Launchers: starting an embedded run's workers, here or on other hosts.
//!
//! Every worker is started by the same shell script, and reads its credentials from standard input, so
//! no secret is in a command line. It stops when its standard input closes, however the coordinator ends.

mod login;
mod pbsdsh;
mod script;
mod srun;

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Launcher;
use fleetramp_model::text::Tail;
use fleetramp_process::{ProcessGroup, share_bmc_password};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use self::script::Recipe;

/// The hidden command that the script runs.
pub const WORKER_COMMAND: &str = "embedded-worker";
/// The line with which a worker asks for its credentials. Anything before it is a login's chatter.
pub const GREETING: &str = "fleetramp worker: send the credentials";

/// Logins in progress at once. More would swamp an ssh agent or a jump host.
const LOGINS: usize = 64;
/// A worker needs this long to stop its ranks, after its standard input has closed.
const EXIT_WAIT: Duration = Duration::from_secs(4);
const LAST_OUTPUT: Duration = Duration::from_millis(300);

/// A launcher has ended, so its worker is gone.
#[derive(Debug)]
pub struct Exit {
    pub node: NodeName,
    /// With the launcher's own last words.
    pub reason: String,
}

pub struct Workers {
    tasks: JoinSet<()>,
    stopping: watch::Sender<bool>,
    logins: Arc<Semaphore>,
}

#[derive(Clone)]
struct Launch {
    recipe: Arc<Recipe>,
    /// One line, the same for every worker.
    credentials: Arc<str>,
    logins: Arc<Semaphore>,
    stopping: watch::Receiver<bool>,
    exits: mpsc::Sender<Exit>,
}

impl Workers {
    pub fn launch(recipe: Recipe, nodes: &[NodeName], credentials: &str) -> (Self, mpsc::Receiver<Exit>) {
        let (exits, exited) = mpsc::channel(nodes.len().max(1));
        let (mut tasks, stopping, logins) =
            (JoinSet::new(), watch::Sender::new(false), Arc::new(Semaphore::new(LOGINS)));
        let launch = Launch {
            recipe: Arc::new(recipe),
            credentials: format!("{credentials}\n").into(),
            logins: logins.clone(),
            stopping: stopping.subscribe(),
            exits,
        };
        match launch.recipe.launch.launcher {
            Launcher::Slurm => _ = tasks.spawn(srun::run(launch, nodes.to_vec())),
            Launcher::Pbs => _ = tasks.spawn(pbsdsh::run(launch, nodes.to_vec())),
            Launcher::Local | Launcher::Ssh => {
                for node in nodes {
                    tasks.spawn(login::run(launch.clone(), node.clone()));
                }
            }
        }
        (Self { tasks, stopping, logins }, exited)
    }

    /// Whether some worker has yet to get its credentials, or to fail.
    pub fn are_logging_in(&self) -> bool {
        self.logins.available_permits() < LOGINS
    }

    /// Returns when no launcher is left.
    pub async fn stop(mut self) {
        self.logins.close();
        self.stopping.send_replace(true);
        while self.tasks.join_next().await.is_some() {}
    }
}

impl Launch {
    /// Makes a launcher's command. It gets the BMC's password only if the workers will need it.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = fleetramp_process::command(program);
        share_bmc_password(&mut command, &self.recipe.launch.tools.power);
        // In a group of its own, the launcher misses Ctrl-C, and the run can stop its load in order.
        command.process_group(0).kill_on_drop(true);
        command
    }

    async fn stopped(&self) {
        let _ = self.stopping.clone().wait_for(|&stopping| stopping).await;
    }

    fn report_all(&self, nodes: impl IntoIterator<Item = NodeName>, ending: &str, printed: &str) {
        for node in nodes {
            self.report(node, ending, printed);
        }
    }

    fn report(&self, node: NodeName, ending: &str, printed: &str) {
        let printed = fleetramp_model::text::last_words(printed);
        let _ = self.exits.try_send(Exit {
            node,
            reason: if printed.is_empty() { ending.into() } else { format!("{ending}: {printed}") },
        });
    }
}

async fn collect(mut stream: impl AsyncRead + Unpin, printed: watch::Sender<Tail>) {
    let mut chunk = [0; 1024];
    while let Ok(bytes @ 1..) = stream.read(&mut chunk).await {
        printed.send_modify(|printed| printed.push(&chunk[..bytes]));
    }
}

/// Gives a launcher, which leads a process group, this long to end by itself.
async fn end(child: &mut Child, wait: Duration, signal: Signal) {
    if timeout(wait, child.wait()).await.is_err()
        && let Some(group) = ProcessGroup::led_by(child)
    {
        group.signal(signal);
        let _ = timeout(EXIT_WAIT, child.wait()).await;
    }
}
