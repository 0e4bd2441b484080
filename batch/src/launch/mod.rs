//! Launchers: starting an embedded run's workers, here or on other hosts.
//!
//! Every worker is started by the same shell script, and reads its credentials from standard input, so
//! no secret is in a command line. It stops when its standard input closes, however the coordinator ends.

mod launcher;
mod login;
mod pbsdsh;
mod script;
mod srun;

use std::sync::Arc;

use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Launcher;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

pub use self::launcher::Exit;
use self::launcher::Launch;
pub use self::script::{GREETING, Recipe, WORKER_COMMAND};

/// This many logins may be in progress at once. More would swamp an ssh agent or a jump host.
const LOGINS: usize = 64;

pub struct Workers {
    tasks: JoinSet<()>,
    stopping: watch::Sender<bool>,
    logins: Arc<Semaphore>,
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

    /// Says whether some worker has yet to get its credentials, or to fail.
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
