//! `report.md`. Long tables show their worst rows; `result.json` has all.

use std::cmp::Reverse;
use std::time::Duration;

use fleetramp_model::hostlist::fold;
use fleetramp_model::result::{DeviceResult, NodeResult, Pair, RunResult};
use fleetramp_model::text::{count, one_line};
use fleetramp_model::units::{show_bandwidth, show_duration, show_flops, show_size};

use crate::tables::{self, Table, percent, shown};

const MOST_ROWS: usize = 64;

pub fn render(result: &RunResult) -> String {
    let mut text = format!(
        "# Ramp {}\n\n**{}**: {}.\n\nRun at {} by fleetramp {}: {}, seed {}, {}.\n",
        escaped(result.ramp_run_id.as_str()),
        result.overall_status.word().to_uppercase(),
        tables::verdict(result),
        escaped(&result.run_at_utc),
        escaped(&result.fleetramp_version),
        escaped(&tables::workload(result)),
        result.plan.seed,
        count(result.rounds as usize, "round"),
    );
    if !result.findings.is_empty() {
        text += "\n## Findings\n\n";
        for finding in &result.findings {
            text += &format!(
                "- **{}** `{}`: {}\n",
                tables::weight(finding),
                finding.code,
                escaped(&finding.message)
            );
        }
    }
    let sections = [
        ("Culprits", "", culprits(result)),
        ("Steps", STEPS, steps(result)),
        ("Message sizes", "Each step is scored at its largest size.", sizes(result)),
        ("Pairs", "The slowest first.", pairs(result)),
        ("Soak", "", soaks(result)),
        ("Nodes", "", nodes(result)),
        ("Devices", "", devices(result)),
        ("Not tested", "", skipped(result)),
        ("Lost attempts", "", lost_attempts(result)),
    ];
    for (title, preface, table) in sections.iter().filter(|(_, _, table)| !table.rows.is_empty()) {
        let preface = if preface.is_empty() { String::new() } else { format!("{preface}\n\n") };
        text += &format!("\n## {title}\n\n{preface}{}", rendered(table));
    }
    text
}

const STEPS: &str = "Compute efficiency is the members' throughput against their solo figures, and collective efficiency is \
                     busbw against a healthy pair's. The score is the lower of the two at the last step. A step of one \
                     node is typical of its members, which each ran it.";

fn seconds(seconds: f64) -> String {
    show_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

fn culprits(result: &RunResult) -> Table {
    let confirmed = result.culprits.iter().map(|culprit| (culprit, "confirmed"));
    let all = confirmed.chain(result.unresolved.iter().map(|candidates| (candidates, "unresolved")));
    let rows = all.map(|(part, state)| {
        vec![part.name.clone(), part.kind.to_string(), part.code.to_string(), state.into()]
    });
    Table { header: vec!["Name", "Kind", "Finding", ""], rows: rows.collect() }
}

fn steps(result: &RunResult) -> Table {
    let mut table = tables::steps(result);
    table.header.extend(["Of link rate", "Start skew", "Members"]);
    for (row, step) in table.rows.iter_mut().zip(&result.steps) {
        row.extend([
            shown(step.link_share_pct, percent),
            shown(step.start_skew_s, seconds),
            step.nodes.clone(),
        ]);
    }
    table
}

fn sizes(result: &RunResult) -> Table {
    let all = result.steps.iter().flat_map(|step| step.sizes.iter().map(move |size| (step, size)));
    let rows = all.map(|(step, size)| {
        let (algbw, busbw) = (show_bandwidth(size.algbw_bytes_per_s), show_bandwidth(size.busbw_bytes_per_s));
        vec![step.ramp_step.to_string(), show_size(size.size_bytes), seconds(size.time_s), algbw, busbw]
    });
    Table { header: vec!["Step", "Size", "Time", "algbw", "busbw"], rows: rows.collect() }
}

fn pairs(result: &RunResult) -> Table {
    let mut pairs: Vec<_> = result.pairs.iter().collect();
    pairs.sort_by(|a, b| a.busbw_bytes_per_s.unwrap_or(0.0).total_cmp(&b.busbw_bytes_per_s.unwrap_or(0.0)));
    let row = |pair: &Pair| {
        let (busbw, share) =
            (shown(pair.busbw_bytes_per_s, show_bandwidth), shown(pair.share_of_reference_pct, percent));
        vec![fold(&pair.nodes), pair.rail.clone(), pair.stage.to_string(), busbw, share]
    };
    Table {
        header: vec!["Nodes", "Rail", "Stage", "busbw", "Of reference"],
        rows: pairs.into_iter().map(row).collect(),
    }
}

fn soaks(result: &RunResult) -> Table {
    let rows = result.soaks.iter().map(|soak| {
        let (compute, busbw) =
            (shown(soak.compute_flops_per_s, show_flops), shown(soak.busbw_bytes_per_s, show_bandwidth));
        vec![soak.nodes.clone(), seconds(soak.duration_s), compute, busbw]
    });
    Table { header: vec!["Nodes", "Length", "Compute", "busbw"], rows: rows.collect() }
}

fn nodes(result: &RunResult) -> Table {
    let mut nodes: Vec<_> = result.nodes.iter().collect();
    nodes.sort_by_key(|node| Reverse(node.status));
    let row = |node: &NodeResult| {
        vec![
            node.name.to_string(),
            node.status.to_string(),
            shown(node.scalability_score, |score| format!("{score:.1}")),
            shown(node.busbw_bytes_per_s, show_bandwidth),
            node.class.clone().unwrap_or_default(),
        ]
    };
    Table {
        header: vec!["Node", "Status", "Own score", "busbw inside", "Devices"],
        rows: nodes.into_iter().map(row).collect(),
    }
}

fn devices(result: &RunResult) -> Table {
    let mut devices: Vec<_> = result.devices.iter().collect();
    devices.sort_by_key(|device| Reverse(device.status));
    let row = |device: &DeviceResult| {
        let figures = [&device.solo_flops_per_s, &device.loaded_flops_per_s].map(|by_precision| {
            let each =
                by_precision.iter().map(|(precision, &flops)| format!("{precision} {}", show_flops(flops)));
            each.reduce(|a, b| format!("{a}, {b}")).unwrap_or_else(|| "-".into())
        });
        let stability = shown(device.scores.stability, |score| format!("{score:.0}"));
        let identity = [device.node.to_string(), device.index.to_string(), device.status.to_string()];
        identity.into_iter().chain(figures).chain([stability]).collect()
    };
    Table {
        header: vec!["Node", "Device", "Status", "Alone", "All loaded", "Stability"],
        rows: devices.into_iter().map(row).collect(),
    }
}

fn skipped(result: &RunResult) -> Table {
    let rows =
        result.coverage.skipped.iter().map(|skipped| vec![skipped.name.to_string(), skipped.reason.clone()]);
    Table { header: vec!["Node", "Reason"], rows: rows.collect() }
}

fn lost_attempts(result: &RunResult) -> Table {
    let rows = result
        .lost_attempts
        .iter()
        .map(|lost| vec![lost.round.to_string(), lost.label.clone(), fold(&lost.nodes)]);
    Table { header: vec!["Round", "During", "Workers lost"], rows: rows.collect() }
}

fn rendered(table: &Table) -> String {
    let mut text = format!("| {} |\n|{}\n", table.header.join(" | "), "---|".repeat(table.header.len()));
    for row in table.rows.iter().take(MOST_ROWS) {
        text += &format!("| {} |\n", row.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "));
    }
    if table.rows.len() > MOST_ROWS {
        text += &format!("\n`result.json` has {}.\n", count(table.rows.len() - MOST_ROWS, "more row"));
    }
    text
}

/// Text that stays text. Brackets and underscores are left alone where they cannot form a link or
/// emphasis, so that host lists and codes read well in the raw file too.
fn escaped(text: &str) -> String {
    let characters: Vec<char> = one_line(text).chars().collect();
    let mut escaped = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| characters[at]), characters.get(at + 1).copied());
        let is_markup = match character {
            '\\' | '`' | '*' | '<' | '>' | '|' | '&' | '~' | '$' => true,
            '(' => before == Some(']'),
            '_' => !(before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric)),
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([character]));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_become_markup() {
        assert_eq!(escaped("a|b\n# <img> [x](y) _z_"), r"a\|b # \<img\> [x]\(y) \_z\_");
        assert_eq!(escaped("gpu[1-4] all_reduce"), "gpu[1-4] all_reduce");
    }
}
