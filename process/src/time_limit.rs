//! This module runs a child to its end, within a time limit.
//!
//! A child that is given up on is killed with all that it has started. Otherwise a knob's program could
//! still set a value after the old one is back.

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use fleetramp_model::units::{show_duration, show_size};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// The listing of the largest fabric or batch system is far below this, and a runaway program is not.
const MOST_OUTPUT_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("it did not end within {}", show_duration(*.0))]
    TimedOut(Duration),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A child that was started with `process_group(0)` leads a group, which its own children join.
#[derive(Debug, Clone, Copy)]
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    /// Returns `None` once the child has been waited for, since its id may then be another process's.
    pub fn led_by(child: &Child) -> Option<Self> {
        Pid::from_raw(child.id()?.try_into().ok()?).map(Self)
    }

    pub fn signal(self, signal: Signal) {
        // The group may have ended this very moment.
        let _ = kill_process_group(self.0, signal);
    }
}

struct KillGroupOnDrop(Child);

impl Drop for KillGroupOnDrop {
    fn drop(&mut self) {
        if let Some(group) = ProcessGroup::led_by(&self.0) {
            group.signal(Signal::KILL);
        }
    }
}

/// Runs the command with no input, and returns its exit status and output.
///
/// The child's process group is killed at the limit, or when this future is dropped.
pub async fn run_within(mut command: Command, limit: Duration) -> Result<Output, RunError> {
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = KillGroupOnDrop(command.spawn()?);
    Ok(timeout(limit, output_of(&mut child.0)).await.map_err(|_| RunError::TimedOut(limit))??)
}

/// Does what [`run_within`] does, on a thread that has no event loop.
pub fn run_within_blocking(command: Command, limit: Duration) -> Result<Output, RunError> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run_within(command, limit))
}

/// Has the kernel kill the child when the thread that starts it ends, as that does if we are killed.
///
/// A task of a multi-threaded runtime must not ask for this, since the runtime may retire its thread.
#[allow(unsafe_code)]
pub fn die_with_this_thread(command: &mut Command) {
    // SAFETY: The closure makes one system call and allocates nothing, as is needed between fork and exec.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

async fn output_of(child: &mut Child) -> io::Result<Output> {
    // The wait comes last, so that the group can still be killed while a grandchild holds a pipe open.
    let (stdout, stderr) = tokio::try_join!(read_all(child.stdout.take()), read_all(child.stderr.take()))?;
    Ok(Output { status: child.wait().await?, stdout, stderr })
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MOST_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 > MOST_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed more than {}", show_size(MOST_OUTPUT_BYTES))));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use tokio::time::sleep;

    use super::*;

    const AMPLE: Duration = Duration::from_secs(60);
    const POLL: Duration = Duration::from_millis(5);

    fn shell(text: &str, folder: &Path) -> Command {
        let mut command = crate::command("/bin/sh");
        command.args(["-c", text]).current_dir(folder);
        command
    }

    async fn written_pid(folder: &Path) -> u32 {
        loop {
            if let Ok(pid) = fs::read_to_string(folder.join("pid")).unwrap_or_default().trim().parse() {
                return pid;
            }
            sleep(POLL).await;
        }
    }

    async fn assert_ends(pid: u32) {
        // A zombie has no command line.
        let is_alive = || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
        let end = async {
            while is_alive() {
                sleep(POLL).await;
            }
        };
        timeout(AMPLE, end).await.unwrap();
    }

    #[test]
    fn both_outputs_and_the_status_come_back_however_full_the_pipes_get() {
        let command = shell("head -c 300000 /dev/zero >&2; echo out; exit 3", "/".as_ref());
        let Output { status, stdout, stderr } = run_within_blocking(command, AMPLE).unwrap();
        assert_eq!((status.code(), &stdout[..], stderr.len()), (Some(3), &b"out\n"[..], 300_000));
    }

    #[tokio::test]
    async fn the_limit_kills_a_grandchild_that_has_outlived_the_child() {
        let folder = tempfile::tempdir().unwrap();
        let ended =
            run_within(shell("sleep 600 & echo $! >pid", folder.path()), Duration::from_secs(2)).await;
        assert!(matches!(ended, Err(RunError::TimedOut(_))), "{ended:?}");
        assert_ends(timeout(AMPLE, written_pid(folder.path())).await.unwrap()).await;
    }

    #[tokio::test]
    async fn a_caller_that_gives_up_leaves_no_grandchild() {
        let folder = tempfile::tempdir().unwrap();
        let pid = tokio::select! {
            ended = run_within(shell("sleep 600 & echo $! >pid; wait", folder.path()), AMPLE) => panic!("{ended:?}"),
            pid = written_pid(folder.path()) => pid,
        };
        assert_ends(pid).await;
    }
}
