//! Which run has the last word on a node. A failure stands until a run that could have found it again does not.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::standing::NodeRecord;

/// The nodes whose `records` of this run replace their `standing` ones.
pub fn replaced<'a>(
    result: &RunResult,
    records: &BTreeMap<&'a NodeName, NodeRecord>,
    standing: &BTreeMap<NodeName, NodeRecord>,
) -> Vec<&'a NodeName> {
    let failure = |node| {
        standing.get(node).filter(|last| last.status == Status::Fail && last.simulated == result.simulated)
    };
    let was_tested = |record: &NodeRecord| {
        result.sweep.is_none() && !result.plan.is_passive() && record.status <= Status::Warn
    };
    // Nodes that are slow alike look well beside each other.
    let sound =
        result.nodes.iter().filter(|node| node.status <= Status::Warn && failure(&node.name).is_none());
    let classes_with_a_sound_node: HashSet<_> = sound.map(|node| &node.class).collect();
    let replaces = result.nodes.iter().filter_map(|node| {
        let (&name, record) = records.get_key_value(&node.name)?;
        let has_a_peer = classes_with_a_sound_node.contains(&node.class);
        let is_cleared = failure(name).is_none_or(|last| clears(result, record, last, has_a_peer));
        (record.status == Status::Fail || (was_tested(record) && is_cleared)).then_some(name)
    });
    replaces.collect()
}

fn clears(result: &RunResult, now: &NodeRecord, failed: &NodeRecord, has_a_peer: bool) -> bool {
    let plan = &result.plan;
    let could_be_seen = |code: &String| match code.parse() {
        Ok(Code::SlowNode | Code::SlowRail) => has_a_peer,
        Ok(Code::BelowMinFlops) => !plan.limits.min_flops_per_s.is_empty(),
        Ok(Code::BelowBaseline) => plan.baseline.is_some(),
        Ok(Code::NotAsExpected) => plan.expect.is_some(),
        _ => true,
    };
    let is_still_slow = now.codes.iter().any(|code| code.starts_with("slow_") && failed.codes.contains(code));
    failed.loads.keys().all(|load| now.loads.contains_key(load))
        && failed.codes.iter().all(could_be_seen)
        && !is_still_slow
}

#[cfg(test)]
mod tests {
    use fleetramp_model::hostlist::expand;
    use fleetramp_model::plan::{Only, Plan, Profile};

    use super::*;
    use crate::history::records;
    use crate::simulation::{Shape, SimulatedFleet};
    use crate::strategy::RunInfo;

    fn ramp(nodes: usize, faults: &[&str], only: Option<Only>) -> RunResult {
        let faults: Vec<_> = faults.iter().map(|fault| fault.parse().unwrap()).collect();
        let fleet =
            SimulatedFleet::new(Shape { nodes, devices: 2, rails: 2, ..Shape::standard() }, 1, &faults)
                .unwrap();
        let plan = Plan { only, ..Plan::new(Profile::Quick, expand(&format!("sim[1-{nodes}]")).unwrap(), 1) };
        fleet.rehearse(plan, Default::default(), &RunInfo::new("r".parse().unwrap(), String::new()))
    }

    #[test]
    fn only_a_run_that_could_have_found_the_fault_again_clears_the_node() {
        let both = ["node:sim1:40%", "node:sim2:40%"];
        for (faults, blind) in [
            (&["wrong:sim1"][..], ramp(1, &["wrong:sim1"], None)),
            (&["rail:sim1/1:40%"], ramp(1, &["rail:sim1/1:40%"], None)),
            (&["rail:sim1/1:40%"], ramp(2, &["rail:sim1/1:40%"], None)),
            (&["device:sim1/1:40%"], ramp(6, &[], Some(Only::Collective))),
            (&both, ramp(2, &both, None)),
        ] {
            let first = ramp(6, faults, None);
            let standing: BTreeMap<_, _> =
                records(&first).into_iter().map(|(node, record)| (node.clone(), record)).collect();
            let sim1 = &first.nodes[0].name;
            let is_cleared =
                |result: &RunResult| replaced(result, &records(result), &standing).contains(&sim1);
            assert_eq!(
                (standing[sim1].status, is_cleared(&blind), is_cleared(&ramp(3, &[], None))),
                (Status::Fail, false, true),
                "{faults:?}"
            );
        }
    }
}
