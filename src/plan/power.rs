//! The flags that say how a node's power sensors are found.

use std::path::{PathBuf, absolute};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_model::power::{PowerSettings, Source};
use fleetramp_model::units::parse_duration;

use crate::values;

const HEADING: &str = "Power";

#[derive(Debug, clap::Args)]
pub(crate) struct PowerFlags {
    /// The sources to read [default: all that are found]
    #[arg(long, help_heading = HEADING, value_name = "SOURCES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = [&["none"], Source::WORDS].concat())]
    power: Vec<String>,
    /// Read these sensors, as [source/]SENSOR[/E|/P] with * and ? [default: the node's, CPUs', memory's and GPUs']
    #[arg(long, help_heading = HEADING, value_name = "GLOB", value_delimiter = ',')]
    sensor: Vec<String>,
    /// The BMC: a host for IPMI, or https://HOST for Redfish. {host} is the node's name [default: in band]
    #[arg(long, help_heading = HEADING, value_name = "ADDRESS", value_parser = bmc)]
    bmc: Option<String>,
    /// Its user. Alone, it implies --bmc {host}-bmc
    #[arg(long, help_heading = HEADING, value_name = "USER")]
    bmc_user: Option<String>,
    /// A file on the node with its password [default: FLEETRAMP_BMC_PASSWORD there]
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    bmc_password_file: Option<PathBuf>,
    /// The authority of its certificate, on the node [default: the system's]
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    bmc_ca: Option<PathBuf>,
    /// Take any certificate from it
    #[arg(long, help_heading = HEADING)]
    bmc_insecure: bool,
    /// The time between reads [default: 100ms to 1s, by the source]
    #[arg(long, help_heading = HEADING, value_name = "TIME", value_parser = values::window)]
    power_interval: Option<Duration>,
    /// Discard a read that takes longer [default: 10ms to 5s, by the source]
    #[arg(long, help_heading = HEADING, value_name = "TIME", value_parser = parse_duration)]
    slow_read: Option<Duration>,
    /// Where the host's /sys is, for a container that hides the sensors
    #[arg(long, help_heading = HEADING, value_name = "DIR")]
    sysfs: Option<PathBuf>,
}

fn bmc(text: &str) -> Result<String> {
    ensure!(!text.contains('@'), "give the user with --bmc-user, and the password with --bmc-password-file");
    let scheme = text.split_once("://").map(|(scheme, _)| scheme);
    ensure!(
        matches!(scheme, None | Some("http" | "https")) && !text.is_empty() && !text.starts_with('-'),
        "expected HOST[:PORT] or https://HOST"
    );
    Ok(text.into())
}

impl PowerFlags {
    pub(crate) fn resolve(&self) -> Result<PowerSettings> {
        let sources: Vec<Source> = self.power.iter().filter_map(|word| word.parse().ok()).collect();
        ensure!(
            sources.is_empty() || sources.len() == self.power.len(),
            "--power has `none` beside a source; give one or the other"
        );
        ensure!(self.bmc.is_none() || self.bmc_user.is_some(), "--bmc needs --bmc-user");
        let path = |path: &Option<PathBuf>| {
            path.as_ref().map(absolute).transpose().context("a path of the power flags")
        };
        let millis = |time: Option<Duration>| time.map(|time| time.as_millis() as u64);
        Ok(PowerSettings {
            sources: (!self.power.is_empty()).then_some(sources),
            sensors: self.sensor.clone(),
            bmc: self.bmc.clone(),
            bmc_user: self.bmc_user.clone(),
            bmc_password_file: path(&self.bmc_password_file)?,
            bmc_ca: path(&self.bmc_ca)?,
            bmc_insecure: self.bmc_insecure,
            sysfs: path(&self.sysfs)?,
            interval_ms: millis(self.power_interval),
            slow_read_ms: millis(self.slow_read),
        })
    }
}
