//! What the topology and the routes show of the switches above the nodes: cables that have come up slow, and tables that
//! are missing.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::text::{count, shortened};
use fleetramp_model::topology::{CableId, Hop, SwitchGraph};

use crate::evidence::Findings;
use crate::fleet::Fleet;
use crate::judge::cables::narrowed_cables;

const MOST_CABLES_NAMED: usize = 8;

pub(super) fn inspect(fleet: &Fleet, findings: &mut Findings) {
    let (graph, switches) = (&fleet.switches, fleet.switches_above_its_nodes());
    if switches.iter().filter(|&&switch| graph.tier(switch) == Some(0)).count() < 2 {
        return;
    }
    let narrowed: Vec<_> = switches.iter().flat_map(|&switch| narrowed_cables(graph, switch)).collect();
    if !narrowed.is_empty() {
        let named: Vec<_> =
            narrowed.iter().take(MOST_CABLES_NAMED).map(|&cable| in_words(graph, cable)).collect();
        let message = format!(
            "The topology shows {} at a lower rate than others of the same switch: {}. A single flow may not fill such a \
             cable, so it can pass the search.",
            count(narrowed.len(), "cable"),
            named.join("; ")
        );
        findings.note_for_run(Status::Warn, Code::SlowCable, &message);
    }

    let without_table =
        switches.iter().map(|&id| graph.switch(id)).filter(|switch| switch.out_ports.is_empty());
    let names: Vec<_> = without_table.map(|switch| switch.name.as_str()).collect();
    if fleet.has_routes && !names.is_empty() {
        let message = format!(
            "The routes have no table for {}, so the cables there go untested. dump_fts gives the tables of all switches.",
            shortened(&names.join(", "), 120)
        );
        findings.note_for_run(Status::Warn, Code::UplinkUntested, &message);
    }
}

fn in_words(graph: &SwitchGraph, cable: CableId) -> String {
    let port = |hop: Hop| {
        format!("{} port {}", graph.switch(graph.from(hop)).name, graph.out_port(hop).unwrap_or(0))
    };
    let rate = graph.cable(cable).rate.as_deref().unwrap_or_default();
    format!("{} to {} at {rate}", port(Hop::up(cable)), port(Hop::up(cable).reversed()))
}
