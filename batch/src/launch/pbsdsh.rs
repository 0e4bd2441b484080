//! A `pbsdsh` for each node. It passes on neither input nor output, so both go through a private folder
//! in the working folder, which the nodes have to share. A worker's input closes when its file is gone.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, io};

use fleetramp_model::name::NodeName;
use fleetramp_model::text::Tail;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::launcher::{EXIT_WAIT, LAST_OUTPUT, Launch, collect, end};
use crate::Programs;
use crate::pbs::Pbs;

const CREDENTIALS: &str = "credentials";
const TASK: &str = r#"folder=${0%/*}
{ cat "$folder/credentials"; while [ -e "$folder/credentials" ] && [ ! -e "$folder/$1.ended" ]; do sleep 1; done; } |
    { sh "$folder/worker" "$1" >/dev/null 2>"$folder/$1.said"; echo "(exit status $?)" >>"$folder/$1.said"; : >"$folder/$1.ended"; }
"#;

pub(super) async fn run(launch: Launch, nodes: Vec<NodeName>) {
    let set_up = || {
        let program = Programs::usual().find("pbsdsh").map_err(|error| error.to_string())?;
        let slots =
            Pbs::nodes_of_this_job().ok_or("this is not a PBS job")?.map_err(|error| error.to_string())?;
        let folder =
            share(&launch).map_err(|error| format!("the working folder cannot be written to: {error}"))?;
        Ok::<_, String>((program, slots, folder))
    };
    let (program, slots, folder) = match set_up() {
        Ok(ready) => ready,
        Err(why) => return launch.report_all(nodes, &why, ""),
    };
    let mut tasks = JoinSet::new();
    for node in nodes {
        match slots.iter().position(|slot| *slot == node) {
            Some(slot) => {
                _ = tasks.spawn(follow(launch.clone(), program.clone(), folder.path().to_owned(), node, slot))
            }
            None => launch.report(node, "it is not a node of this job", ""),
        }
    }
    launch.stopped().await;
    let _ = fs::remove_file(folder.path().join(CREDENTIALS));
    tasks.join_all().await;
}

fn share(launch: &Launch) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    let folder = builder
        .prefix(".fleetramp-launch-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(std::env::current_dir()?)?;
    let script =
        format!("FLEETRAMP_NODE=$1; export FLEETRAMP_NODE\n{}", launch.recipe.script("\"$FLEETRAMP_NODE\""));
    for (name, text) in [(CREDENTIALS, &*launch.credentials), ("worker", &script), ("task", TASK)] {
        fs::write(folder.path().join(name), text)?;
    }
    Ok(folder)
}

async fn follow(launch: Launch, program: PathBuf, folder: PathBuf, node: NodeName, slot: usize) {
    let mut command = launch.command(program);
    command.args(["-n", &slot.to_string(), "--", "/bin/sh"]).arg(folder.join("task")).arg(node.as_str());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return launch.report(node, "pbsdsh could not be started", &error.to_string()),
    };
    let (mut output, printed) = (JoinSet::new(), watch::Sender::new(Tail::default()));
    if let Some(stderr) = child.stderr.take() {
        output.spawn(collect(stderr, printed.clone()));
    }
    tokio::select! {
        _ = child.wait() => {}
        () = launch.stopped() => end(&mut child, EXIT_WAIT, Signal::KILL).await,
    }
    let _ = timeout(LAST_OUTPUT, output.join_all()).await;
    match last_words(&folder, &node) {
        Some(words) => launch.report(node, "its worker ended", &words),
        None => launch.report(
            node,
            "pbsdsh started no worker, as when the node does not see this working folder",
            &printed.borrow().text(),
        ),
    }
}

fn last_words(folder: &Path, node: &NodeName) -> Option<String> {
    fs::read(folder.join(format!("{node}.said")))
        .ok()
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
