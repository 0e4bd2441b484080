//! Running one of our own hidden commands to its end.

use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use fleetramp_model::text::last_words;
use fleetramp_model::units::show_duration;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use tokio::time::timeout;

/// Another program and its arguments. It dies with the worker.
pub async fn call(words: &[impl AsRef<OsStr>], limit: Duration) -> io::Result<String> {
    let all: Vec<_> =
        [crate::commands::EXEC_CHILD.as_ref()].into_iter().chain(words.iter().map(AsRef::as_ref)).collect();
    output(&all, limit).await
}

/// What it printed, if it ended well.
pub async fn output(arguments: &[&OsStr], limit: Duration) -> io::Result<String> {
    finish(&mut own(arguments), limit).await
}

pub fn own(arguments: &[&OsStr]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command
        .args(arguments)
        .env_remove(fleetramp_power::PASSWORD_VARIABLE)
        .process_group(0)
        .kill_on_drop(true);
    command
}

pub async fn finish(command: &mut Command, limit: Duration) -> io::Result<String> {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    let Ok(output) = timeout(limit, child.wait_with_output()).await else {
        // What a knob's program has started must not go on to set the value after the old one is back.
        group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
        return Err(io::Error::other(format!("it did not end within {}", show_duration(limit))));
    };
    let output = output?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = last_words(&String::from_utf8_lossy(&output.stderr));
    Err(io::Error::other(match said.strip_prefix("error: ") {
        Some(cause) => cause.to_owned(),
        None => format!("it ended with {}: {said}", output.status),
    }))
}
