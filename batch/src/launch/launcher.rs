//! Every kind of launcher is started, listened to and ended in the same way.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::text::Tail;
use fleetramp_process::{ProcessGroup, share_bmc_password};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::script::Recipe;

/// A worker needs this long to stop its ranks, after its standard input has closed.
pub(super) const EXIT_WAIT: Duration = Duration::from_secs(4);
pub(super) const LAST_OUTPUT: Duration = Duration::from_millis(300);

/// A launcher has ended, so its worker is gone.
#[derive(Debug)]
pub struct Exit {
    pub node: NodeName,
    /// The reason ends with the launcher's own last words.
    pub reason: String,
}

#[derive(Clone)]
pub(super) struct Launch {
    pub(super) recipe: Arc<Recipe>,
    /// The credentials are one line, which is the same for every worker.
    pub(super) credentials: Arc<str>,
    pub(super) logins: Arc<Semaphore>,
    pub(super) stopping: watch::Receiver<bool>,
    pub(super) exits: mpsc::Sender<Exit>,
}

impl Launch {
    /// Makes a launcher's command. It gets the BMC's password only if the workers will need it.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = fleetramp_process::command(program);
        share_bmc_password(&mut command, &self.recipe.launch.tools.power);
        // In a group of its own, the launcher misses Ctrl-C, and the run can stop its load in order.
        command.process_group(0).kill_on_drop(true);
        command
    }

    pub(super) async fn stopped(&self) {
        let _ = self.stopping.clone().wait_for(|&stopping| stopping).await;
    }

    pub(super) fn report_all(&self, nodes: impl IntoIterator<Item = NodeName>, ending: &str, printed: &str) {
        for node in nodes {
            self.report(node, ending, printed);
        }
    }

    pub(super) fn report(&self, node: NodeName, ending: &str, printed: &str) {
        let printed = fleetramp_model::text::last_words(printed);
        let _ = self.exits.try_send(Exit {
            node,
            reason: if printed.is_empty() { ending.into() } else { format!("{ending}: {printed}") },
        });
    }
}

pub(super) async fn collect(mut stream: impl AsyncRead + Unpin, printed: watch::Sender<Tail>) {
    let mut chunk = [0; 1024];
    while let Ok(bytes @ 1..) = stream.read(&mut chunk).await {
        printed.send_modify(|printed| printed.push(&chunk[..bytes]));
    }
}

/// Gives a launcher, which leads a process group, this long to end by itself.
pub(super) async fn end(child: &mut Child, wait: Duration, signal: Signal) {
    if timeout(wait, child.wait()).await.is_err()
        && let Some(group) = ProcessGroup::led_by(child)
    {
        group.signal(signal);
        let _ = timeout(EXIT_WAIT, child.wait()).await;
    }
}
