//! Nodes and runs, for the terminal.

use std::collections::BTreeMap;

use fleetramp_model::environment::{self, Env};
use fleetramp_model::fleet_status::{NodeRecord, NodeSummary, RunSummary};
use fleetramp_model::hostlist::fold;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{count, one_line};
use fleetramp_model::units::{show_bandwidth, show_flops};

use crate::layout::{COLUMNS, wrapped, wrapped_to};

const MOST_WARNINGS: usize = 3;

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
    let expiring: Vec<_> = nodes.iter().filter(|node| node.warning.is_some()).collect();
    let (first, rest) = expiring.split_at(expiring.len().min(MOST_WARNINGS));
    let others = (!rest.is_empty()).then(|| {
        format!("those of {} expire within 30 days too", fold(rest.iter().map(|node| &node.inventory.name)))
    });
    let warnings = first
        .iter()
        .filter_map(|node| node.warning.clone())
        .chain(others)
        .map(|warning| format!("warning: {warning}"));
    or_else(lines.chain(warnings).map(|line| wrapped(&line, "    ")).collect(), "No worker has connected.")
}

/// Enough of a hash to tell environments apart by eye.
pub fn short_hash(hash: &str) -> String {
    one_line(hash).trim_start_matches("sha256:").chars().take(12).collect()
}

/// The groups, and how the odd ones differ.
pub fn environments(nodes: &[(&NodeName, &Env)]) -> String {
    let groups = environment::groups(nodes.iter().copied());
    let each = groups.iter().map(|group| {
        format!("env_hash {}: {} ({})", short_hash(&group.hashes.env_hash), group.nodes, group.node_count)
    });
    let mut like: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &(name, env) in nodes {
        let model = env.get("gpu.model").and_then(|models| models.split(',').next());
        like.entry(model).or_default().push((name, env));
    }
    let odd = like.values().flat_map(|nodes| environment::odd_ones(nodes)).map(|(_, sentence)| sentence);
    let text: String = each.chain(odd).map(|line| wrapped(&line, "    ")).collect();
    if text.is_empty() { text } else { text + "\n" }
}

/// Each node comes with the reasons why it does not qualify.
pub fn eligibility(nodes: &[(&NodeName, Vec<String>)]) -> String {
    let mut groups: BTreeMap<&[String], Vec<&NodeName>> = [(&[][..], Vec::new())].into();
    for (name, reasons) in nodes {
        groups.entry(reasons).or_default().push(name);
    }
    let line = |(reasons, names): (&[String], Vec<&NodeName>)| match (reasons, fold(names.iter().copied())) {
        ([], _) if names.is_empty() => "Eligible: none\n".into(),
        ([], list) => wrapped(&format!("Eligible ({}): {list}", names.len()), "    "),
        (_, list) => wrapped(&format!("Not {list}: {}", reasons.join("; ")), "    "),
    };
    groups.into_iter().map(line).collect()
}

pub fn inventory(node: &Inventory) -> String {
    let identity = [
        ("name", Some(node.name.to_string())),
        ("server", node.server_model.clone()),
        ("fleetramp", Some(node.fleetramp_version.clone())),
    ];
    let mut lines: Vec<_> = identity
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .chain(node.env.clone())
        .collect();
    lines.extend((0..).zip(&node.devices).filter_map(|(index, device)| {
        device.gpu.as_ref().map(|gpu| (node.device_label(index), format!("{} {}", gpu.bus_id, gpu.uuid)))
    }));
    lines.extend(node.unused_gpus.iter().map(|gpu| {
        (format!("{} GPU", gpu.kind), format!("{}: {}", gpu.bus_id.as_deref().unwrap_or("?"), gpu.reason))
    }));
    lines.extend(node.rails.iter().map(|rail| {
        (
            format!("port {}", rail.name),
            format!(
                "{}{}",
                rail.kind,
                rail.rate_bits_per_s
                    .map(|rate| format!(", {} Gbit/s", rate as f64 / 1e9))
                    .unwrap_or_default()
            ),
        )
    }));
    let width = lines.iter().map(|(key, _)| key.chars().count()).max().unwrap_or(0);
    let lines = lines.iter().map(|(key, value)| format!("{:width$}  {}\n", one_line(key), one_line(value)));
    lines.collect::<String>() + &format!("env_hash {}\n", one_line(&node.env_hash))
}

pub fn history(node: &NodeName, records: &[NodeRecord]) -> String {
    let entry = |(record, older): (&NodeRecord, Option<&NodeRecord>)| {
        let is_new = older.is_some_and(|older| older.env_hash.is_some() && older.env_hash != record.env_hash);
        let details = [
            Some(record.workload.clone()),
            record.flops_per_s.map(|flops| format!("slowest device {}", show_flops(flops))),
            record.busbw_bytes_per_s.map(|busbw| format!("inside {}", show_bandwidth(busbw))),
            record.pair_busbw_bytes_per_s.map(|busbw| format!("in a pair {}", show_bandwidth(busbw))),
            record
                .env_hash
                .as_ref()
                .map(|hash| format!("{}env_hash {}", if is_new { "new " } else { "" }, short_hash(hash))),
            Some(record.codes.join(", ")).filter(|codes| !codes.is_empty()),
            record.simulated.then(|| "simulated".into()),
        ];
        format!(
            "{}  {}  {}\n{}",
            one_line(&record.run_at_utc),
            record.ramp_run_id,
            record.status,
            indented(details)
        )
    };
    let older = records.iter().skip(1).map(Some).chain([None]);
    or_else(records.iter().zip(older).map(entry).collect(), &format!("No finished run has included {node}."))
}

fn indented(details: impl IntoIterator<Item = Option<String>>) -> String {
    let text = wrapped_to(&details.into_iter().flatten().collect::<Vec<_>>().join("; "), "", COLUMNS - 4);
    text.lines().map(|line| format!("    {line}\n")).collect()
}

pub fn runs(runs: &[RunSummary]) -> String {
    let entry = |run: &RunSummary| {
        let state = run.overall_status.map_or(run.state.word(), |status| status.word());
        let details = [
            Some(format!("{} at {} on {}, by {}", run.kind, run.run_at_utc, run.nodes, run.started_by)),
            run.cancelled_by.as_ref().map(|who| format!("cancelled by {who}")),
            run.activity.clone(),
        ];
        let score = run.scalability_score.map(|score| format!(", score {score:.1}")).unwrap_or_default();
        let simulated = if run.simulated { " (simulated)" } else { "" };
        let details = indented(details);
        format!("{}  {state}{score}{simulated}\n{details}", run.ramp_run_id)
    };
    or_else(runs.iter().map(entry).collect(), "No runs yet.")
}

fn or_else(text: String, nothing: &str) -> String {
    if text.is_empty() { format!("{nothing}\n") } else { text }
}
