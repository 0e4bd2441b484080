//! Reading and writing the knobs that change the node itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use fleetramp_model::text::last_words;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::time::timeout;

use crate::commands;

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    File(PathBuf),
    /// Called as `PROGRAM get` and `PROGRAM set VALUE`.
    Program(PathBuf),
}

impl Target {
    pub async fn read(&self) -> io::Result<String> {
        match self {
            Self::File(path) => fs::read_to_string(path),
            Self::Program(path) => Ok(call(path, &["get"]).await?.trim().to_owned()),
        }
    }

    /// Writes the value, and checks that it reads back. The kernel respaces lists.
    pub async fn write(&self, value: &str) -> io::Result<()> {
        match self {
            Self::File(path) => {
                File::options().write(true).truncate(true).open(path)?.write_all(value.as_bytes())?
            }
            Self::Program(path) => _ = call(path, &["set", value]).await?,
        }
        let found = self.read().await?;
        if found.split_whitespace().eq(value.split_whitespace()) {
            Ok(())
        } else {
            Err(io::Error::other(format!("it reads back as {:?}", last_words(&found))))
        }
    }

    /// The shell command that writes the value.
    pub fn by_hand(&self, value: &str) -> String {
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        match self {
            Self::File(path) => {
                format!("echo {} > {}", quoted(value.trim()), quoted(&path.to_string_lossy()))
            }
            Self::Program(path) => format!("{} set {}", quoted(&path.to_string_lossy()), quoted(value)),
        }
    }
}

async fn call(program: &Path, arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new("/proc/self/exe");
    command.arg(commands::TETHER).arg(program).args(arguments).process_group(0).kill_on_drop(true);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    // What it has started must not go on to set the value after we have put the old one back.
    let kill_all = |_: &_| group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    let output = timeout(PROGRAM_TIMEOUT, child.wait_with_output()).await.inspect_err(kill_all)??;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(io::Error::other(format!(
            "it ended with {}: {}",
            output.status,
            last_words(&String::from_utf8_lossy(&output.stderr))
        )))
    }
}
