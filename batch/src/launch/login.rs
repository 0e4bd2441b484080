//! One launcher process for each node: a shell here, or ssh.
//!
//! The shell reads the script from its standard input. So the command, `sh -s`, needs no quoting: it means
//! the same to ssh, which joins its words for a shell, and to a launcher that runs them as they are.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Launcher;
use fleetramp_model::text::Tail;
use fleetramp_model::units::show_duration;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::launcher::{EXIT_WAIT, LAST_OUTPUT, Launch, collect, end};
use super::script::{GREETING, quoted};

/// A password prompt would hang the launch, so ssh is told to fail instead.
const SSH: [&str; 6] = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"];

pub(super) async fn run(launch: Launch, node: NodeName) {
    let printed = watch::Sender::new(Tail::default());
    let ending = follow(&launch, &node, &printed).await;
    launch.report(node, &ending, &printed.borrow().text());
}

fn words(launch: &Launch, node: &NodeName) -> Vec<String> {
    let own = &launch.recipe.launch;
    let mut words = match own.launcher {
        Launcher::Ssh if own.rsh.is_empty() => SSH.map(String::from).to_vec(),
        _ => own.rsh.clone(),
    };
    if words.is_empty() {
        return vec!["/bin/sh".into(), "-s".into()];
    }
    words.extend([node.as_str(), "sh", "-s"].map(String::from));
    words
}

/// Returns why the worker is gone.
async fn follow(launch: &Launch, node: &NodeName, printed: &watch::Sender<Tail>) -> String {
    let Ok(login) = launch.logins.acquire().await else { return "the run ended first".into() };
    let words = words(launch, node);
    let mut command = launch.command(&words[0]);
    command.args(&words[1..]);
    let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    {
        Ok(child) => child,
        Err(error) => return format!("`{}` could not be started: {error}", words[0]),
    };
    let (Some(mut stdin), Some(mut stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return "its launcher has no pipes".into();
    };
    let mut output = JoinSet::new();
    output.spawn(collect(stderr, printed.clone()));

    let (limit, mut started) = (launch.recipe.launch.timeout, false);
    let life = async {
        let script = launch.recipe.script(&quoted(node.as_str()));
        let greeted =
            timeout(limit, hand_over(&script, &launch.credentials, &mut stdin, &mut stdout, printed)).await;
        drop(login);
        started = greeted.map_err(|_| format!("no worker answered within {}", show_duration(limit)))?.is_ok();
        let status = if started {
            child.wait().await
        } else {
            timeout(EXIT_WAIT, child.wait()).await.unwrap_or_else(|e| Err(e.into()))
        };
        let who = if started { "its worker" } else { "its launcher" };
        Ok(format!("{who} ended with {}", status.map_err(|_| "its launcher did not pass standard input on")?))
    };
    let ending: Result<String, String> = tokio::select! {
        ending = life => ending,
        () = launch.stopped() => Ok("the run ended".into()),
    };
    drop(stdin);
    // A launcher that never got as far as a worker has no ranks to stop.
    end(&mut child, if started { EXIT_WAIT } else { Duration::ZERO }, Signal::KILL).await;
    let _ = timeout(LAST_OUTPUT, output.join_next()).await;
    ending.unwrap_or_else(|why| why)
}

async fn hand_over(
    script: &str,
    credentials: &str,
    stdin: &mut ChildStdin,
    stdout: &mut ChildStdout,
    printed: &watch::Sender<Tail>,
) -> io::Result<()> {
    // A launcher that has already failed cannot be written to, and may still have said why.
    let written = stdin.write_all(script.as_bytes()).await;
    let (mut chatter, mut chunk) = (Tail::default(), [0; 1024]);
    while !chatter.text().contains(GREETING) {
        match stdout.read(&mut chunk).await? {
            0 => {
                printed.send_modify(|printed| printed.push(chatter.text().as_bytes()));
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            bytes => chatter.push(&chunk[..bytes]),
        }
    }
    written?;
    stdin.write_all(credentials.as_bytes()).await
}
