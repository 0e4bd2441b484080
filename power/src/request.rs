//! A request says which sensors to read, and how to reach the node's BMC.

use std::fs;
use std::path::{Path, PathBuf};

use fleetramp_model::name::NodeName;
use fleetramp_model::power::{PowerSettings, Source};
use serde::{Deserialize, Serialize};

pub const PASSWORD_VARIABLE: &str = fleetramp_process::BMC_PASSWORD_VARIABLE;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub node: NodeName,
    pub settings: PowerSettings,
    /// These folders are searched first for NVML and libhdeem.
    pub library_path: Vec<PathBuf>,
}

impl Request {
    pub(crate) fn in_sysfs(&self, path: &str) -> PathBuf {
        self.settings.sysfs.as_deref().unwrap_or(Path::new("/sys")).join(path)
    }

    /// Says whether the user named this source, which is otherwise only tried with all the others.
    pub(crate) fn names(&self, source: Source) -> bool {
        self.settings.sources.as_ref().is_some_and(|own| own.contains(&source))
    }

    /// With a user and no address, the BMC has the name that most sites give it.
    pub(crate) fn bmc(&self) -> Option<String> {
        let given = self.settings.bmc.as_deref().or(self.settings.bmc_user.as_ref().map(|_| "{host}-bmc"))?;
        Some(given.replace("{host}", self.node.short().unwrap_or(self.node.as_str())))
    }

    /// Returns the user and the password.
    pub(crate) fn login(&self) -> Result<(String, String), String> {
        let user = self.settings.bmc_user.clone().ok_or("give the BMC's user with --bmc-user")?;
        let password = match &self.settings.bmc_password_file {
            Some(path) => {
                let bytes =
                    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                let text = fleetramp_formats::text::decode(&bytes)
                    .map_err(|_| format!("{} is not text", path.display()))?;
                text.lines()
                    .find(|line| !line.trim().is_empty())
                    .ok_or(format!("{} is empty", path.display()))?
                    .to_owned()
            }
            None => std::env::var(PASSWORD_VARIABLE).map_err(|_| {
                format!("give the BMC's password with --bmc-password-file or {PASSWORD_VARIABLE}")
            })?,
        };
        Ok((user, password))
    }
}
