//! The process that a launcher starts on each node.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::tools::Tools;
use fleetramp_proto::channel::Security;
use fleetramp_proto::tls::Credentials;
use fleetramp_worker::{Config, Dial, Patience, Restoration};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::exit::Ended;
use crate::stop::Stop;
use crate::{output, process};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// After a lost connection, the worker's patience outlasts the lease. A launcher whose link was cut never
/// closes our standard input, so the worker has to leave by itself.
const PATIENCE: Patience =
    Patience { at_first: Duration::from_secs(12), after_a_loss: Duration::from_secs(60) };

/// With this line in place of its credentials, a worker only puts back what another has left changed.
pub(super) const ORDER_TO_RESTORE: &str = "restore";
/// These are then its last words, if nothing is left.
pub(super) const ALL_IS_RESTORED: &str = "no setting is left changed";

/// A worker reads this as one line from its standard input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bootstrap {
    pub version: String,
    pub addresses: Vec<String>,
    pub credentials: Credentials,
    #[serde(default)]
    pub library_path: Vec<PathBuf>,
    #[serde(default)]
    pub tools: Tools,
}

pub(crate) fn run(name: NodeName) -> Ended {
    let line = ask_for_credentials()?;
    if line.trim() == ORDER_TO_RESTORE {
        return process::on_this_thread(restore());
    }
    let (config, _state) = configure(name, &line)?;
    let (closed, on_closed) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(closed);
    });
    process::on_this_thread(async {
        let mut signals = Stop::listen(None)?;
        let stop = async {
            tokio::select! {
                reason = signals.reason() => output::note(&reason),
                _ = on_closed => {}
            }
        };
        fleetramp_worker::run(config, stop).await?;
        Ok(Status::Pass)
    })
}

fn ask_for_credentials() -> Result<String> {
    output::text(&format!("\n{}\n", fleetramp_batch::GREETING))?;
    let mut line = String::new();
    io::stdin().lock().take(1 << 20).read_line(&mut line)?;
    Ok(line)
}

async fn restore() -> Ended {
    if !fleetramp_worker::has_a_journal() {
        return Ok(Status::Fail);
    }
    let Restoration { failures, in_use, elsewhere, .. } = fleetramp_worker::restore_left_knobs().await;
    if !failures.is_empty() || !elsewhere.is_empty() || in_use > 0 {
        return Ok(Status::Fail);
    }
    output::note(ALL_IS_RESTORED);
    Ok(Status::Pass)
}

/// The state folder is removed when it is dropped.
fn configure(name: NodeName, line: &str) -> Result<(Config, TempDir)> {
    let Bootstrap { version, addresses, credentials, library_path, tools } = serde_json::from_str(line)
        .context("no credentials came on standard input; the launcher must pass it on")?;
    ensure!(
        version == VERSION,
        "fleetramp is {VERSION} here and {version} on the coordinator; install one version"
    );

    // A batch job's TMPDIR may exist only on the node that it started on.
    let mut builder = tempfile::Builder::new();
    builder.prefix("fleetramp-worker-");
    let state = builder
        .tempdir()
        .or_else(|_| builder.tempdir_in("/tmp"))
        .context("cannot make a temporary folder")?;
    let program = std::env::current_exe().context("cannot find our own program")?;
    let dial = Dial { addresses, security: Security::Tls(credentials), patience: Some(PATIENCE) };
    Ok((
        Config {
            name,
            dial,
            state: state.path().to_owned(),
            program,
            library_path,
            tools,
            confinement: None,
        },
        state,
    ))
}
