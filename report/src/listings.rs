//! A coordinator's nodes and runs, for the terminal.

use std::collections::BTreeMap;

use fleetramp_model::hostlist::fold;
use fleetramp_model::standing::{NodeSummary, RunSummary};
use fleetramp_model::text::count;

use crate::terminal::wrapped;

/// Like nodes share a line.
pub fn nodes(nodes: &[NodeSummary]) -> String {
    let mut groups: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for NodeSummary { inventory, connected, run, .. } in nodes {
        let state = match run {
            _ if !connected => "not connected".into(),
            Some(run) => format!("in the run {run}"),
            None => "idle".into(),
        };
        let model = inventory.devices.first().map_or("nothing", |device| &device.model);
        groups
            .entry(format!("{state}; {} of {model}", count(inventory.devices.len(), "device")))
            .or_default()
            .push(&inventory.name);
    }
    let lines = groups
        .into_iter()
        .map(|(what, names)| format!("{} ({}): {what}", fold(names.iter().copied()), names.len()));
    let warnings = nodes.iter().filter_map(|node| Some(format!("warning: {}", node.warning.as_ref()?)));
    or_else(lines.chain(warnings).map(|line| wrapped(&line, "    ")).collect(), "No worker has connected.")
}

pub fn runs(runs: &[RunSummary]) -> String {
    let entry = |run: &RunSummary| {
        let state = run.overall_status.map_or(run.state.word(), |status| status.word());
        let details = [
            Some(format!("{} on {}, by {}", run.run_at_utc, run.nodes, run.started_by)),
            run.cancelled_by.as_ref().map(|who| format!("cancelled by {who}")),
            run.activity.clone(),
        ];
        let score = run.scalability_score.map(|score| format!(", score {score:.1}")).unwrap_or_default();
        let simulated = if run.simulated { " (simulated)" } else { "" };
        let details = wrapped(&details.into_iter().flatten().collect::<Vec<_>>().join("; "), "");
        let details: String = details.lines().map(|line| format!("    {line}\n")).collect();
        format!("{}  {state}{score}{simulated}\n{details}", run.ramp_run_id)
    };
    or_else(runs.iter().map(entry).collect(), "No runs yet.")
}

fn or_else(text: String, nothing: &str) -> String {
    if text.is_empty() { format!("{nothing}\n") } else { text }
}
