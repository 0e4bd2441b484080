//! Which nodes' environments differ from their peers', and which changed during the run.

use std::collections::BTreeMap;

use fleetramp_model::environment::{self, Env, Environment, differences, listed, odd_ones};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;

use crate::evidence::Findings;
use crate::fleet::Fleet;
use crate::run::RunInfo;

const MOST_SPELT_OUT: usize = 8;

pub(crate) fn report_environments(fleet: &Fleet, run: &RunInfo, findings: &mut Findings) {
    report_differences(fleet, findings);
    report_changes(fleet, run, findings);
}

/// Compares each node with those that have the same model of device, however many of them they have.
fn report_differences(fleet: &Fleet, findings: &mut Findings) {
    let mut by_model: BTreeMap<&str, Vec<(&NodeName, &Env)>> = BTreeMap::new();
    for node in fleet.inventories() {
        let model = node.devices.first().map_or("", |device| &device.model);
        by_model.entry(model).or_default().push((&node.name, &node.env));
    }
    let odd: Vec<_> = by_model.values().flat_map(|nodes| odd_ones(nodes)).collect();
    for (nodes, sentence) in odd.iter().take(MOST_SPELT_OUT) {
        findings.note(Status::Pass, Code::EnvDiffers, &format!("{sentence}."), nodes.clone());
    }
    if odd.len() > MOST_SPELT_OUT {
        let message =
            format!("There are {} differences like these; `environments` in result.json has all.", odd.len());
        findings.note_for_run(Status::Pass, Code::EnvDiffers, &message);
    }
}

/// Warns of nodes whose environment at the end of the run is not the one that they began with.
fn report_changes(fleet: &Fleet, run: &RunInfo, findings: &mut Findings) {
    let mut by_change: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    for node in fleet.inventories() {
        let Some(after) = run.env_after.get(&node.name) else { continue };
        let change = listed(&differences(&node.env, after));
        if !change.is_empty() {
            by_change.entry(change).or_default().push(node.name.clone());
        }
    }
    for (change, nodes) in by_change {
        let message = format!(
            "{} changed during the run, so its figures may be of either state: {change}.",
            fold(&nodes)
        );
        findings.note(Status::Warn, Code::EnvChanged, &message, nodes);
    }
}

/// Groups the nodes by their environment under load.
pub(super) fn groups(fleet: &Fleet) -> Vec<Environment> {
    let envs: Vec<_> =
        fleet.inventories().map(|node| (&node.name, fleet.env_under_load(node, &node.env))).collect();
    environment::groups(envs.iter().map(|(name, env)| (*name, env)))
}
