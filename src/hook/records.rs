//! What a node remembers from one check to the next, and the same for Prometheus.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use serde::{Deserialize, Serialize};

use super::log::log;
use super::{HEADING, syslog};
use crate::atomic_file::replace;
use crate::process::BEGAN;

#[derive(Debug, clap::Args)]
pub(crate) struct Records {
    /// Keep the latest result and the counts in this file, for node_exporter's textfile collector
    #[arg(long, help_heading = HEADING, value_name = "FILE.prom")]
    pub textfile: Option<PathBuf>,
    /// A folder on this node, for the counts and for what the node was drained for
    #[arg(long, help_heading = HEADING, value_name = "DIR", env = "FLEETRAMP_CHECK_STATE", default_value = "/var/lib/fleetramp-check")]
    state: PathBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// An error of ours counts as inconclusive.
    checks: BTreeMap<Status, u64>,
    inconclusive_in_a_row: u64,
    /// This is the reason of a drain that a check on this node made.
    drained_for: Option<String>,
}

impl Records {
    /// `result` is `None` after an error. Returns what the node was last drained for.
    pub(crate) fn update(
        &self,
        node: &NodeName,
        result: Option<&RunResult>,
        drained_for: Option<&String>,
    ) -> Option<String> {
        let status = result.map_or(Status::Inconclusive, |result| result.overall_status);
        let updated = self.change(node, |memory| {
            *memory.checks.entry(status).or_default() += 1;
            memory.drained_for = drained_for.cloned().or(memory.drained_for.take());
            memory.inconclusive_in_a_row =
                if status == Status::Inconclusive { memory.inconclusive_in_a_row + 1 } else { 0 };
            if let row @ 1.. = memory.inconclusive_in_a_row {
                log(
                    syslog::WARNING,
                    &format!(
                        "inconclusive checks of {node}: {row} in a row, {} in all",
                        memory.checks[&status]
                    ),
                );
            }
            if let Some(path) = &self.textfile
                && let Err(error) = replace(path, &metrics(memory, status, result))
            {
                log(syslog::WARNING, &format!("--textfile: {error:#}"));
            }
        });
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

fn metrics(memory: &Memory, latest: Status, result: Option<&RunResult>) -> String {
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
