//! The programs and files of a node that a plan refers to only by name. They come from a standing
//! worker's own configuration, or from the user who launched an embedded one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::power::PowerSettings;

/// In a command that sets a value, it stands for the value.
pub const VALUE: &str = "{}";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tools {
    /// For `program:NAME`.
    pub commands: BTreeMap<String, CommandPair>,
    pub scripts: BTreeMap<String, PathBuf>,
    /// The site's configuration of OpenSM.
    pub opensm_conf: Option<PathBuf>,
    /// An OpenSM to start for each round. Without it, the running one is reloaded.
    pub opensm: Option<PathBuf>,
    #[serde(default)]
    pub power: PowerSettings,
}

/// Each is a program and its arguments. No shell is involved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommandPair {
    pub get: Vec<String>,
    pub set: Vec<String>,
}

impl CommandPair {
    pub fn setting(&self, value: &str) -> Vec<String> {
        self.set.iter().map(|word| word.replace(VALUE, value)).collect()
    }
}
