//! Which nodes a result allows a site to drain.
//!
//! This is an allow-list. Only a culprit that lies inside a node gives grounds to drain that node, since
//! draining the nodes behind a bad switch or uplink would mend nothing. A simulated run gives no grounds at
//! all.

use std::collections::HashSet;

use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

/// Returns each node that has a confirmed fault inside it, with its first culprit's code and evidence as the
/// reason.
pub fn failed_nodes(result: &RunResult) -> Vec<(NodeName, String)> {
    if result.simulated {
        return Vec::new();
    }
    let mut seen = HashSet::new();
    let mut nodes = Vec::new();
    for culprit in result.culprits.iter().filter(|culprit| culprit.kind.is_inside_a_node()) {
        for node in culprit.nodes.iter().filter(|node| seen.insert(*node)) {
            nodes.push((node.clone(), format!("{}: {}", culprit.code, culprit.evidence)));
        }
    }
    nodes
}

/// Returns those of the `candidates` that an inconclusive run could not vouch for, each with the run's worst
/// finding as the reason. They are drained only at a site that has asked for that.
pub fn inconclusive_nodes(result: &RunResult, candidates: &[NodeName]) -> Vec<(NodeName, String)> {
    // Wrong data that is pinned on no part fails a check, and leaves its one node inconclusive.
    let is_in_doubt = result.overall_status == Status::Inconclusive || result.plan.kind().gates_a_job();
    if result.simulated || !is_in_doubt {
        return Vec::new();
    }
    let why = result.findings.first().map_or("", |finding| &finding.message);
    let nodes = result
        .nodes
        .iter()
        .filter(|node| node.status == Status::Inconclusive && candidates.contains(&node.name));
    nodes.map(|node| (node.name.clone(), format!("inconclusive: {why}"))).collect()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::finding::Code;
    use fleetramp_model::hostlist::expand;
    use fleetramp_model::plan::{Level, Plan, Profile};
    use fleetramp_model::result::{Culprit, CulpritKind, RunKind};
    use fleetramp_model::scorecard::NodeResult;

    use super::*;

    fn run_with(culprits: &[(CulpritKind, &str)]) -> RunResult {
        let plan = Plan::new(Profile::Quick, expand("n[1-9]").unwrap(), 1);
        let mut result = RunResult::new(RunKind::Locate, "r".parse().unwrap(), String::new(), plan);
        for &(kind, nodes) in culprits {
            result.culprits.push(Culprit::new(
                kind,
                nodes.into(),
                expand(nodes).unwrap(),
                Code::SlowNode,
                kind.word(),
            ));
        }
        result
    }

    #[test]
    fn a_check_that_fails_without_a_culprit_leaves_its_node_to_the_sites_choice() {
        let mut result = run_with(&[]);
        let nodes = expand("n1").unwrap();
        result.nodes.push(NodeResult::new(nodes[0].clone(), Status::Inconclusive));
        result.overall_status = Status::Fail;
        assert_eq!(inconclusive_nodes(&result, &nodes), []);
        result.plan.check = Some(Level::Active);
        assert_eq!(
            [inconclusive_nodes(&result, &nodes).len(), inconclusive_nodes(&result, &[]).len()],
            [1, 0]
        );
    }

    #[test]
    fn only_a_fault_inside_a_real_node_drains_it_and_only_once() {
        let mut result = run_with(&[
            (CulpritKind::Switch, "n[1-4]"),
            (CulpritKind::Uplink, "n[5-8]"),
            (CulpritKind::Device, "n2"),
            (CulpritKind::Rail, "n2"),
            (CulpritKind::Rail, "n5"),
            (CulpritKind::Node, "n9"),
        ]);
        let drained: Vec<_> =
            failed_nodes(&result).iter().map(|(node, reason)| format!("{node} {reason}")).collect();
        assert_eq!(drained, ["n2 slow_node: device", "n5 slow_node: rail", "n9 slow_node: node"]);

        result.simulated = true;
        assert_eq!(failed_nodes(&result), []);
    }
}
