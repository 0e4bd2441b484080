//! The sources. A new one is a file here and a line in [`ALL`].

mod cray;
mod hdeem;
mod hwmon;
mod ipmi;
mod nvml;
mod rapl;
mod redfish;

use std::fs;
use std::path::{Path, PathBuf};

use fleetramp_model::power::{Scope, Source};

use crate::{Request, Value};

pub const PASSWORD_VARIABLE: &str = fleetramp_process::BMC_PASSWORD_VARIABLE;

pub trait Meter {
    /// One value for each of these places among its offers.
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>>;
}

pub struct Offer {
    pub name: String,
    pub scope: Scope,
    pub is_counter: bool,
    /// It is read when the user chooses none.
    pub is_usual: bool,
}

/// The error says why the node has no such source.
type Opened = Result<(Box<dyn Meter>, Vec<Offer>), String>;
/// The milliseconds between reads, and the most that one may take.
type Pace = (u64, u64);
type Entry = (Source, fn(&Request) -> Opened, Pace);

pub const ALL: [Entry; 7] = [
    (Source::Hdeem, hdeem::open, (100, 10)),
    (Source::Cray, cray::open, (100, 50)),
    (Source::Ipmi, ipmi::open, (1000, 5000)),
    (Source::Redfish, redfish::open, (1000, 5000)),
    // The firmware asks the BMC.
    (Source::Hwmon, hwmon::open, (1000, 2000)),
    (Source::Rapl, rapl::open, (100, 50)),
    (Source::Nvml, nvml::open, (200, 500)),
];

impl Offer {
    fn counter(name: String, scope: Scope) -> Self {
        Self { name, scope, is_counter: true, is_usual: scope != Scope::Part }
    }

    fn gauge(name: String, is_of_the_node: bool) -> Self {
        Self {
            name,
            scope: if is_of_the_node { Scope::Node } else { Scope::Part },
            is_counter: false,
            is_usual: is_of_the_node,
        }
    }
}

impl Request {
    fn in_sysfs(&self, path: &str) -> PathBuf {
        self.settings.sysfs.as_deref().unwrap_or(Path::new("/sys")).join(path)
    }

    /// A source that is named, and not only tried with all the others.
    fn names(&self, source: Source) -> bool {
        self.settings.sources.as_ref().is_some_and(|own| own.contains(&source))
    }

    /// With a user and no address, it has the name that most sites give it.
    fn bmc(&self) -> Option<String> {
        let given = self.settings.bmc.as_deref().or(self.settings.bmc_user.as_ref().map(|_| "{host}-bmc"))?;
        Some(given.replace("{host}", self.node.short().unwrap_or(self.node.as_str())))
    }

    /// The user and the password.
    fn login(&self) -> Result<(String, String), String> {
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

fn text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Its first word.
fn number(path: &Path) -> Option<f64> {
    text(path)?.split_whitespace().next()?.parse().ok()
}

/// Sorted, and empty if the folder is missing.
fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}
