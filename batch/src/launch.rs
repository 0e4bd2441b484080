//! The launcher processes of a run, from spawn to exit.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::text::{Tail, last_words};
use fleetramp_model::units::show_duration;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::{GREETING, Recipe};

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

impl Workers {
    /// Starts a worker on each node, and gives it the line of credentials that comes with the node.
    pub fn launch(recipe: Recipe, nodes: Vec<(NodeName, String)>) -> (Self, mpsc::Receiver<Exit>) {
        let (exits, exited) = mpsc::channel(nodes.len().max(1));
        let (recipe, logins) = (Arc::new(recipe), Arc::new(Semaphore::new(LOGINS)));
        let mut workers = Self { tasks: JoinSet::new(), stopping: watch::Sender::new(false), logins };
        for (node, credentials) in nodes {
            let launch = Launch {
                recipe: recipe.clone(),
                logins: workers.logins.clone(),
                stopping: workers.stopping.subscribe(),
            };
            let exits = exits.clone();
            workers.tasks.spawn(async move {
                let reason = launch.run(&node, &credentials).await;
                let _ = exits.send(Exit { node, reason }).await;
            });
        }
        (workers, exited)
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

struct Launch {
    recipe: Arc<Recipe>,
    logins: Arc<Semaphore>,
    stopping: watch::Receiver<bool>,
}

impl Launch {
    /// Returns why the worker is gone.
    async fn run(mut self, node: &NodeName, credentials: &str) -> String {
        let Ok(login) = self.logins.acquire().await else { return "the run ended first".into() };
        let words = self.recipe.command(node);
        let mut command = Command::new(&words[0]);
        // In a group of its own, Ctrl-C does not reach it, and the run can stop its load in order.
        command.args(&words[1..]).process_group(0).kill_on_drop(true);
        let mut child =
            match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
                Ok(child) => child,
                Err(error) => return format!("`{}` could not be started: {error}", words[0]),
            };
        let (Some(mut stdin), Some(mut stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return "its launcher has no pipes".into();
        };
        let mut output = JoinSet::new();
        let said = watch::Sender::new(Tail::default());
        output.spawn(collect(stderr, said.clone()));

        let (group, limit) =
            (child.id().and_then(|pid| Pid::from_raw(pid as i32)), self.recipe.launch.timeout);
        let mut started = false;
        let life = async {
            let greeted =
                timeout(limit, hand_over(&self.recipe, credentials, &mut stdin, &mut stdout, &said)).await;
            drop(login);
            started =
                greeted.map_err(|_| format!("no worker answered within {}", show_duration(limit)))?.is_ok();
            let status = if started {
                child.wait().await
            } else {
                timeout(EXIT_WAIT, child.wait()).await.unwrap_or_else(|e| Err(e.into()))
            };
            let who = if started { "its worker" } else { "its launcher" };
            Ok(format!(
                "{who} ended with {}",
                status.map_err(|_| "its launcher did not pass standard input on")?
            ))
        };
        let ending: Result<String, String> = tokio::select! {
            ending = life => ending,
            _ = self.stopping.wait_for(|&stopping| stopping) => Ok("the run ended".into()),
        };
        drop(stdin);
        end(&mut child, group, started).await;
        let _ = timeout(LAST_OUTPUT, output.join_next()).await;
        let (ending, said) = (ending.unwrap_or_else(|why| why), last_words(&said.borrow().text()));
        if said.is_empty() { ending } else { format!("{ending}: {said}") }
    }
}

async fn hand_over(
    recipe: &Recipe,
    credentials: &str,
    stdin: &mut ChildStdin,
    stdout: &mut ChildStdout,
    said: &watch::Sender<Tail>,
) -> io::Result<()> {
    // A launcher that has already failed cannot be written to, and may still have said why.
    let written = stdin.write_all(recipe.script().as_bytes()).await;
    let (mut chatter, mut chunk) = (Tail::default(), [0; 1024]);
    while !chatter.text().contains(GREETING) {
        match stdout.read(&mut chunk).await? {
            0 => {
                said.send_modify(|said| said.push(chatter.text().as_bytes()));
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            bytes => chatter.push(&chunk[..bytes]),
        }
    }
    written?;
    stdin.write_all(format!("{credentials}\n").as_bytes()).await
}

async fn collect(mut stream: impl AsyncRead + Unpin, said: watch::Sender<Tail>) {
    let mut chunk = [0; 1024];
    while let Ok(bytes @ 1..) = stream.read(&mut chunk).await {
        said.send_modify(|said| said.push(&chunk[..bytes]));
    }
}

/// A worker gets time to stop its ranks. A launcher that never got that far has none to stop.
async fn end(child: &mut Child, group: Option<Pid>, started: bool) {
    let wait = if started { EXIT_WAIT } else { Duration::ZERO };
    if timeout(wait, child.wait()).await.is_err() {
        group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
        let _ = timeout(EXIT_WAIT, child.wait()).await;
    }
}
