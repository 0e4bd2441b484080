//! Reading and writing the knobs that change the node itself.

use std::io;

use fleetramp_model::text::last_words;
use fleetramp_model::tools::CommandPair;
use serde::{Deserialize, Serialize};

use super::clock::GpuClock;
use super::file::SettingFile;
use super::opensm::Fabric;
use crate::child::{self, KNOB_CALL_WITHIN};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Target {
    File(SettingFile),
    Program(CommandPair),
    GpuClock(GpuClock),
    /// The fabric has many values, which it keeps itself. Writing puts them back.
    Opensm(Box<Fabric>),
}

impl Target {
    /// Returns a text that is the same for any two targets that change the same thing.
    pub(super) fn identity(&self) -> String {
        match self {
            Self::File(file) => file.identity(),
            Self::Program(pair) => pair.set.join("\0"),
            Self::GpuClock(clock) => clock.uuid.clone(),
            Self::Opensm(fabric) => fabric.identity(),
        }
    }

    pub(super) fn is_in_reach(&self) -> bool {
        !matches!(self, Self::File(file) if !file.is_in_reach())
    }

    /// Returns the value to put back afterwards.
    pub(super) async fn read(&self) -> io::Result<String> {
        match self {
            Self::File(file) => file.read(),
            Self::Program(pair) => Ok(child::call(&pair.get, KNOB_CALL_WITHIN).await?.trim().to_owned()),
            Self::GpuClock(clock) => clock.read().await,
            Self::Opensm(_) => Ok(String::new()),
        }
    }

    /// Says whether the old value is known to need no putting back.
    pub(super) async fn is_surely(&self, old: &str) -> bool {
        match self {
            Self::GpuClock(clock) => clock.was_lifted_by_a_reboot(),
            Self::Opensm(_) => false,
            Self::File(file) if file.was_reset_by_a_reboot() => true,
            Self::File(_) | Self::Program(_) => self.read().await.is_ok_and(|found| found == old),
        }
    }

    pub(super) async fn write(&self, value: &str, read_back: bool) -> io::Result<()> {
        match self {
            Self::File(file) => file.write(value)?,
            Self::Program(pair) => _ = child::call(&pair.setting(value), KNOB_CALL_WITHIN).await?,
            Self::GpuClock(clock) => return clock.write(value).await,
            Self::Opensm(fabric) => return fabric.put_back().await,
        }
        match self.read().await {
            _ if !read_back => Ok(()),
            Ok(found) if !is_same(&found, value) => {
                Err(io::Error::other(format!("it reads back as {:?}", last_words(&found))))
            }
            read => read.map(drop),
        }
    }

    /// Returns the shell command that puts the old value back.
    pub(super) fn by_hand(&self, old: &str) -> String {
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        match self {
            Self::File(file) => {
                format!("echo {} > {}", quoted(old.trim()), quoted(&file.path.to_string_lossy()))
            }
            Self::Program(pair) => {
                pair.setting(old).iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
            }
            Self::GpuClock(clock) => format!("nvidia-smi -i {} --reset-gpu-clocks", quoted(&clock.uuid)),
            Self::Opensm(_) => {
                format!("opensm --once -F {}", quoted(&Fabric::as_found_file().to_string_lossy()))
            }
        }
    }
}

/// The kernel respaces lists, and a register shows in hex what was given in decimal.
fn is_same(found: &str, value: &str) -> bool {
    let word = |word: &str| {
        word.strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits, 16).ok())
            .map_or(word.to_owned(), |number| number.to_string())
    };
    found.split_whitespace().map(word).eq(value.split_whitespace().map(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_and_base_make_no_difference() {
        assert!(is_same("4096\t0x00000010\n", "4096 16") && !is_same("0x10", "10") && !is_same("1 2", "1"));
    }
}
