//! What a search has found, for whoever has to act on it.

use fleetramp_model::metric;
use fleetramp_model::result::{Component, Culprit, CulpritKind, RunResult};
use fleetramp_model::text::{count, one_line};

use crate::layout::wrapped;
use crate::tables::{Table, percent, shown};

const MOST_IN_TERMINAL: usize = 5;
const MOST_NAMED: usize = 20;

pub(crate) fn table(result: &RunResult) -> Table {
    let confirmed = result.culprits.iter().map(|culprit| (culprit, "confirmed"));
    let all = confirmed.chain(result.unresolved.iter().map(|candidates| (candidates, "unresolved")));
    let rows = all.map(|(part, state)| {
        vec![
            part.name.clone(),
            part.kind.to_string(),
            part.code.to_string(),
            shown(part.share_of_peers_pct, percent),
            state.into(),
        ]
    });
    Table { header: vec!["Name", "Kind", "Finding", "Of its peers", ""], rows: rows.collect() }
}

/// Returns the switch port that the part is cabled to. A switch's own port has that in its name.
fn place(part: &Component) -> String {
    let port = part.switch_port.map(|port| format!(" port {port}")).unwrap_or_default();
    part.switch
        .as_ref()
        .map(|switch| format!("{switch}{port}"))
        .filter(|place| *place != part.name)
        .unwrap_or_default()
}

fn errors(part: &Component) -> String {
    part.errors.iter().map(|(name, grown)| format!("{name} +{grown}")).collect::<Vec<_>>().join(", ")
}

fn readings(part: &Component) -> String {
    part.readings.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join("; ")
}

pub(crate) fn components(culprits: &[Culprit]) -> Table {
    let all = culprits.iter().flat_map(|culprit| culprit.components.iter().map(move |part| (culprit, part)));
    let rows = all.map(|(culprit, part)| {
        let known = [&part.model, &part.serial, &part.uuid, &part.bus_id]
            .map(|text| text.clone().unwrap_or_default());
        [culprit.name.clone(), part.name.clone()]
            .into_iter()
            .chain(known)
            .chain([place(part), errors(part), readings(part)])
            .collect()
    });
    Table {
        header: vec![
            "Culprit",
            "Part",
            "Model",
            "Serial",
            "UUID or GUID",
            "Bus id",
            "Cabled to",
            "Errors during the run",
            "Readings",
        ],
        rows: rows.collect(),
    }
}

pub(crate) fn oddities(result: &RunResult) -> Table {
    let rows = result.oddities.iter().map(|odd| {
        let show = |figure: f64| {
            if odd.metric == "rate_bits_per_s" {
                format!("{} Gbit/s", figure / 1e9)
            } else {
                metric::show("", figure)
            }
        };
        vec![odd.name.clone(), odd.metric.clone(), show(odd.value), show(odd.typical)]
    });
    Table { header: vec!["Part", "Reading", "Its own", "Its peers'"], rows: rows.collect() }
}

/// Indented, so that Markdown shows them as they are too.
pub(crate) fn commands(result: &RunResult, most: usize) -> String {
    let line = |culprit: &Culprit| {
        Some(format!("    # {}\n    {}\n", one_line(&culprit.name), one_line(culprit.reproduce.as_ref()?)))
    };
    result.culprits.iter().take(most).filter_map(line).collect()
}

/// Nothing without a culprit.
pub(crate) fn terminal(result: &RunResult) -> String {
    if result.culprits.is_empty() {
        return String::new();
    }
    let mut names: Vec<_> =
        result.culprits.iter().take(MOST_NAMED).map(|culprit| culprit.name.clone()).collect();
    // A part is a culprit once for each of its faults.
    names.dedup();
    names.extend(
        (result.culprits.len() > MOST_NAMED)
            .then(|| format!("and {} more", result.culprits.len() - MOST_NAMED)),
    );
    let mut text = wrapped(&format!("Culprits: {}", names.join(", ")), "    ");
    for culprit in result.culprits.iter().take(MOST_IN_TERMINAL) {
        let shown = culprit.components.iter().filter(|part| {
            culprit.components.len() <= 2 || !part.errors.is_empty() || part.name == culprit.name
        });
        let described = shown.filter_map(|part| {
            let facts = [
                part.serial.as_ref().map(|serial| format!("serial {serial}")),
                part.uuid.clone(),
                Some(place(part)).filter(|place| *place != part.name),
                Some(errors(part)),
                // A GPU has too many readings for the terminal.
                Some(readings(part)).filter(|_| culprit.kind == CulpritKind::Cable),
            ];
            let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
            (!facts.is_empty()).then(|| format!("{} ({})", part.name, facts.join(", ")))
        });
        text.extend(
            described
                .reduce(|a, b| format!("{a}; {b}"))
                .map(|parts| wrapped(&format!("{}: {parts}", culprit.name), "    ")),
        );
    }
    let again = Some(commands(result, MOST_IN_TERMINAL)).filter(|commands| !commands.is_empty());
    text.extend(again.map(|commands| format!("To see it again:\n{commands}")));
    if result.culprits.len() > MOST_IN_TERMINAL {
        text +=
            &format!("report.md has {}.\n", count(result.culprits.len() - MOST_IN_TERMINAL, "more culprit"));
    }
    if !result.exclude_nodes.is_empty() {
        text += &format!("To keep jobs away: sbatch --exclude '{}'\n", one_line(&result.exclude_nodes));
    }
    text
}
