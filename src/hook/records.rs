//! What a node remembers from one check to the next, and the same for Prometheus.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use serde::{Deserialize, Serialize};

use super::log::log;
use super::{HEADING, syslog};
use crate::atomic_file::replace;
use crate::process::BEGAN;

pub(super) const STATE_VARIABLE: &str = "FLEETRAMP_CHECK_STATE";
pub(super) const DEFAULT_STATE: &str = "/var/lib/fleetramp-check";

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Records {
    /// Keep the latest result and the counts in this file, for node_exporter's textfile collector
    #[arg(long, help_heading = HEADING, value_name = "FILE.prom")]
    pub textfile: Option<PathBuf>,
    /// A folder on this node, for the counts and for what the node was drained for
    #[arg(long, help_heading = HEADING, value_name = "DIR", env = STATE_VARIABLE, default_value = DEFAULT_STATE)]
    pub(super) state: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// An error of ours counts as inconclusive.
    checks: BTreeMap<Status, u64>,
    inconclusive_in_a_row: u64,
    /// This is the reason of a drain that a check on this node made.
    drained_for: Option<String>,
    /// The last hook wrote its metrics here. One that cannot read its configuration does so too.
    textfile: Option<PathBuf>,
}

impl Memory {
    fn count(&mut self, node: &NodeName, result: Option<&RunResult>) {
        let status = status_of(result);
        *self.checks.entry(status).or_default() += 1;
        if status == Status::Inconclusive {
            self.inconclusive_in_a_row += 1;
            let (row, all) = (self.inconclusive_in_a_row, self.checks[&status]);
            log(syslog::WARNING, &format!("inconclusive checks of {node}: {row} in a row, {all} in all"));
        } else {
            self.inconclusive_in_a_row = 0;
        }
    }
}

fn status_of(result: Option<&RunResult>) -> Status {
    result.map_or(Status::Inconclusive, |result| result.overall_status)
}

impl Records {
    /// `result` is `None` if the check could not run. Returns what the node was last drained for.
    pub(crate) fn update(
        &self,
        node: &NodeName,
        result: Option<&RunResult>,
        drained_for: Option<&String>,
        is_a_hook: bool,
    ) -> Option<String> {
        let mut is_written = false;
        let updated = self.change(node, |memory| {
            memory.count(node, result);
            memory.drained_for = drained_for.cloned().or(memory.drained_for.take());
            let mut textfile = self.textfile.as_deref().and_then(|path| std::path::absolute(path).ok());
            if is_a_hook {
                if result.is_none() {
                    textfile = textfile.or(memory.textfile.take());
                }
                memory.textfile = textfile.clone().filter(|path| path.to_str().is_some());
            }
            write_metrics(textfile.as_deref(), memory, result);
            is_written = true;
        });
        // Metrics that have lost their counts are better than those of an earlier check.
        if !is_written {
            let mut memory = Memory::default();
            memory.count(node, result);
            write_metrics(self.textfile.as_deref(), &memory, result);
        }
        updated.inspect_err(|error| log(syslog::WARNING, &format!("--state: {error:#}"))).ok()?.drained_for
    }

    pub(crate) fn forget_the_drain(&self, node: &NodeName) {
        let _ = self.change(node, |memory| memory.drained_for = None);
    }

    fn change(&self, node: &NodeName, change: impl FnOnce(&mut Memory)) -> Result<Memory> {
        let locked = fs::create_dir_all(&self.state)
            .and_then(|()| File::create(self.state.join("lock")))
            .and_then(|file| file.lock().map(|()| file));
        let _lock = locked.with_context(|| format!("cannot use {}", self.state.display()))?;
        let path = self.state.join(format!("{node}.json"));
        let mut memory =
            fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        change(&mut memory);
        replace(&path, &serde_json::to_string(&memory)?).map(|()| memory)
    }
}

fn write_metrics(textfile: Option<&Path>, memory: &Memory, result: Option<&RunResult>) {
    if let Some(path) = textfile
        && let Err(error) = replace(path, &metrics(memory, result))
    {
        log(syslog::WARNING, &format!("--textfile: {error:#}"));
    }
}

fn metrics(memory: &Memory, result: Option<&RunResult>) -> String {
    let latest = status_of(result);
    let metric = |name: &str, kind: &str, help: &str, rows: Vec<(String, f64)>| {
        let rows: String =
            rows.iter().map(|(labels, value)| format!("fleetramp_{name}{labels} {value}\n")).collect();
        format!("# HELP fleetramp_{name} {help}\n# TYPE fleetramp_{name} {kind}\n{rows}")
    };
    let by_status = |value: &dyn Fn(Status) -> u64| {
        Status::ALL.iter().map(|&status| (format!("{{status=\"{status}\"}}"), value(status) as f64)).collect()
    };
    let findings = result.iter().flat_map(|result| &result.findings);
    let findings: BTreeMap<_, _> = findings
        .map(|finding| (format!("{{code=\"{}\",severity=\"{}\"}}", finding.code, finding.severity), 1.0))
        .collect();
    let alone = |value| vec![(String::new(), value)];
    [
        metric(
            "check_status",
            "gauge",
            "1 for the status of the latest check.",
            by_status(&|status| (status == latest).into()),
        ),
        metric(
            "check_error",
            "gauge",
            "1 if the latest check could not run.",
            alone(result.is_none().into()),
        ),
        metric(
            "check_finding",
            "gauge",
            "1 for each finding of the latest check.",
            findings.into_iter().collect(),
        ),
        metric(
            "check_timestamp_seconds",
            "gauge",
            "When the latest check ended.",
            alone(jiff::Timestamp::now().as_second() as f64),
        ),
        metric(
            "check_duration_seconds",
            "gauge",
            "How long the latest check took.",
            alone(BEGAN.elapsed().as_secs_f64()),
        ),
        metric(
            "checks_total",
            "counter",
            "Checks by their status.",
            by_status(&|status| memory.checks.get(&status).copied().unwrap_or(0)),
        ),
    ]
    .concat()
}
