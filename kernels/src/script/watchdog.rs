//! Nothing that a script starts may outlive its rank, even a rank that is killed.
//!
//! A process belongs to the script if it is in the watchdog's process group, or has the script's mark in its
//! environment. The mark finds those that have left the group, as `setsid` and `mpirun` make them do.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

const MARK: &str = "FLEETRAMP_SCRIPT";
/// This shell function sends a signal to all that have the mark in `$0`, and then to a process group. It is
/// shell so that it can still run when the rank is gone. `command -p` ignores a PATH that a sweep has set.
const SIGNAL_ALL: &str = r#"signal_all() {
    kill -s "$1" -- $(command -p grep -lszxF "$0" /proc/[0-9]*/environ | command -p cut -d/ -f3) "-$2"
}"#;
/// The watchdog's input closes however the rank dies.
const WHEN_THE_RANK_DIES: &str =
    "trap '' TERM; read -r _; signal_all TERM $$; command -p sleep 1; signal_all KILL $$";

/// The watchdog is a shell that leads the script's process group.
pub(super) struct Watchdog {
    shell: Child,
    token: String,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        let token = format!("{:x}", fastrand::u128(..));
        let shell = shell(&token, WHEN_THE_RANK_DIES).stdin(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { shell, token })
    }

    /// Starts a command in the watchdog's group, and with its mark.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.env(MARK, &self.token).process_group(self.group().as_raw_nonzero().get()).spawn()
    }

    pub(super) fn terminate_all(&self) {
        self.signal_all("TERM");
    }

    pub(super) fn kill_all(mut self) -> io::Result<()> {
        self.signal_all("KILL");
        // This needs no new process, so the wait ends even if the script has used up the user's share of them.
        let _ = kill_process_group(self.group(), Signal::KILL);
        self.shell.wait().map(drop)
    }

    /// A fresh shell sends the signal, since the script may have killed its own group and the watchdog with it.
    fn signal_all(&self, signal: &str) {
        let line = format!("signal_all {signal} {}", self.shell.id());
        let _ = shell(&self.token, &line).stdin(Stdio::null()).status();
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.shell)
    }
}

fn shell(token: &str, line: &str) -> Command {
    let mut command = fleetramp_process::command("/bin/sh").into_std();
    command.arg("-c").arg(format!("{SIGNAL_ALL}\n{line}")).arg(format!("{MARK}={token}"));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Leaves one process in the group without the mark, and one with the mark outside the group. Both hold
    /// the output open, so its end shows that they are gone.
    const LEAVES_TWO: &str =
        "trap '' TERM; env -i sh -c 'echo; exec sleep 600' & setsid sh -c 'echo; exec sleep 600' &";

    #[test]
    fn what_a_script_leaves_is_ended_by_the_rank_or_else_by_the_watchdog() {
        for does_the_rank_die in [false, true] {
            let watchdog = Watchdog::start().unwrap();
            let mut command = fleetramp_process::command("/bin/sh").into_std();
            let mut script = watchdog.spawn(command.args(["-c", LEAVES_TWO]).stdout(Stdio::piped())).unwrap();
            let mut output = script.stdout.take().unwrap();
            output.read_exact(&mut [0; 2]).unwrap();
            script.wait().unwrap();
            let began = std::time::Instant::now();
            if does_the_rank_die {
                drop(watchdog);
            } else {
                watchdog.kill_all().unwrap();
            }
            output.read_to_end(&mut Vec::new()).unwrap();
            assert!(began.elapsed().as_secs() < 300);
        }
    }
}
