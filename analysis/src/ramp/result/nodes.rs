//! Each node's entry in the result.

use std::collections::HashMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::scorecard::{Interconnect, NodeResult};

use crate::conclusion::node_result;
use crate::evidence::Evidence;
use crate::fleet::ClassId;
use crate::ramp::state::RampState;
use crate::run::RunInfo;
use crate::trial_result::TrialResult;
use crate::trials::first_node;

/// Returns an entry for every requested node, in the order of the user's list. A node in no class has no
/// figures.
pub(super) fn build(state: &RampState, run: &RunInfo, evidence: &Evidence) -> Vec<NodeResult> {
    let fleet = &state.fleet;
    let mut last_steps = HashMap::new();
    for (id, step) in state.steps.iter() {
        last_steps.extend(step.members.iter().map(|node| (node, id.number())));
    }
    let without_figures = |node: &NodeName| NodeResult {
        ramp_step: last_steps.get(node).copied(),
        ..node_result(fleet, run, evidence, node)
    };

    let mut results = HashMap::new();
    for class in &fleet.classes {
        let all_devices = state.steps.last_of_node_stage(class.id).filter(|step| !step.is_solo());
        let collectives = own_collectives(state, class.id);
        for node in &class.nodes {
            let efficiency_pct =
                all_devices.and_then(|step| state.steps.node_efficiency_pct(class, step, node));
            let result = NodeResult {
                class: Some(class.name.clone()),
                backend: class.traffic().map(|traffic| traffic.backend),
                scalability_score: efficiency_pct.map(|pct| pct.min(100.0)),
                busbw_bytes_per_s: collectives.get(node).and_then(|collective| collective.figure()),
                interconnect: collectives.get(node).and_then(|collective| interconnect(collective)),
                published_shares_pct: state.node_figures.shares_pct(fleet, &state.evidence, node),
                ports: evidence.ports.figures_of(node),
                figures: evidence.whole_nodes.figures_of(node),
                ..without_figures(node)
            };
            results.insert(node, result);
        }
    }
    fleet
        .plan
        .nodes
        .iter()
        .map(|node| results.remove(node).unwrap_or_else(|| without_figures(node)))
        .collect()
}

/// Returns each node's collective over all of its own devices.
pub(super) fn own_collectives(state: &RampState, class: ClassId) -> HashMap<&NodeName, &TrialResult> {
    let collectives = state.steps.last_of_node_stage(class).into_iter().flat_map(|step| &step.collectives);
    collectives.map(|result| (first_node(&result.trial), result)).collect()
}

/// Gives the bandwidths of a node's own collective at the scored size, by its mean iteration and by its
/// fastest.
fn interconnect(result: &TrialResult) -> Option<Interconnect> {
    let figures = result.traffic_figures()?;
    let (point, collective) = (figures.points.last()?, result.trial.workload.traffic()?.collective);
    let [mean, peak] = [point.mean_s, point.fastest_s].map(|time| point.size_bytes as f64 / time);
    let bus_factor = collective.bus_factor(result.trial.ranks.len());
    Some(Interconnect {
        collective,
        size_bytes: point.size_bytes,
        iterations: point.iterations,
        mean_algbw_bytes_per_s: mean,
        peak_algbw_bytes_per_s: peak,
        mean_busbw_bytes_per_s: mean * bus_factor,
        peak_busbw_bytes_per_s: peak * bus_factor,
        transports: figures.transports.clone(),
    })
}
