//! The worker calls short-lived programs through this module, which turns a bad end into an error.

use std::ffi::OsStr;
use std::io;
use std::time::Duration;

use fleetramp_model::text::last_words;
use fleetramp_process::{RunError, command, die_with_this_thread, run_within};
use tokio::process::Command;

/// A program that reads or sets a knob gets this long.
pub(crate) const KNOB_CALL_WITHIN: Duration = Duration::from_secs(30);

/// Runs a program with its arguments, and returns what it printed.
pub(crate) async fn call(words: &[impl AsRef<OsStr>], limit: Duration) -> io::Result<String> {
    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = command(program);
    command.args(arguments);
    output(command, limit).await
}

/// Returns what the command printed, if it ended well and in time. The command dies with the worker.
pub(crate) async fn output(mut command: Command, limit: Duration) -> io::Result<String> {
    die_with_this_thread(&mut command);
    let program = command.as_std().get_program().to_owned();
    let output = run_within(command, limit).await.map_err(|error| match error {
        RunError::TimedOut(_) => io::Error::other(error),
        RunError::Io(cause) => io::Error::other(format!("cannot run {}: {cause}", program.display())),
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = last_words(&String::from_utf8_lossy(&output.stderr));
    Err(io::Error::other(match complaint.strip_prefix("error: ") {
        Some(cause) => cause.to_owned(),
        None => format!("it ended with {}: {complaint}", output.status),
    }))
}
