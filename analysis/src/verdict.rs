//! Which run has the last word on a node. A failure stands until a run that could have found it again does not.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::standing::{Load, NodeRecord};
use fleetramp_model::workload::{Backend, Precision};
use serde::{Deserialize, Serialize};

/// A healthy pair, to be held against.
const PEERS_NEEDED: usize = 2;

/// Where a node stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub record: NodeRecord,
    /// The failures that are not cleared, the latest last.
    failures: Vec<(NodeRecord, Rigour)>,
}

/// How hard a run looked at a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Rigour {
    loads: BTreeSet<Load>,
    precisions: BTreeSet<Precision>,
    backend: Option<Backend>,
    least_effects_pct: [f64; 2],
    min_flops_per_s: BTreeMap<Precision, f64>,
    has_baseline: bool,
    expect: Option<String>,
    /// Of its class, and not failed themselves. Nodes that are slow alike look well beside each other.
    sound_peers: usize,
}

impl Rigour {
    fn covers(&self, other: &Self, codes: &[String]) -> bool {
        let could_be_seen = |code: &String| match code.parse() {
            Ok(Code::SlowDevice | Code::SlowNode | Code::SlowRail) => {
                self.least_effects_pct.iter().zip(other.least_effects_pct).all(|(own, then)| *own <= then)
                    && self.sound_peers >= other.sound_peers
            }
            Ok(Code::BelowMinFlops) => other
                .min_flops_per_s
                .iter()
                .all(|(precision, least)| self.min_flops_per_s.get(precision) >= Some(least)),
            Ok(Code::BelowBaseline) => self.has_baseline,
            Ok(Code::NotAsExpected) => self.expect == other.expect,
            _ => true,
        };
        self.loads.is_superset(&other.loads)
            && self.precisions.is_superset(&other.precisions)
            && other.backend.is_none_or(|backend| self.backend == Some(backend))
            && codes.iter().all(could_be_seen)
    }
}

/// The standings that the run changes. `before` has those of real nodes for a real run, and else the simulated.
pub fn after<'a>(
    result: &'a RunResult,
    records: &BTreeMap<&NodeName, NodeRecord>,
    before: &BTreeMap<NodeName, Standing>,
) -> BTreeMap<&'a NodeName, Standing> {
    let (plan, failures) =
        (&result.plan, |node| before.get(node).map_or(&[][..], |standing| &standing.failures));
    let is_sound = |node: &&'a fleetramp_model::scorecard::NodeResult| {
        node.status <= Status::Warn && failures(&node.name).is_empty()
    };
    let (mut sound, mut precisions): (HashMap<_, usize>, HashMap<_, BTreeSet<_>>) = Default::default();
    result.nodes.iter().filter(is_sound).for_each(|node| *sound.entry(&node.class).or_default() += 1);
    for step in &result.steps {
        precisions.entry(&step.class).or_default().extend(step.precisions.iter().map(|own| own.precision));
    }
    let standings = result.nodes.iter().filter_map(|node| {
        let record = records.get(&node.name)?;
        let rigour = Rigour {
            loads: record.loads.keys().copied().collect(),
            precisions: node
                .class
                .as_ref()
                .and_then(|class| precisions.get(class))
                .cloned()
                .unwrap_or_default(),
            backend: result.backend,
            least_effects_pct: [plan.thresholds.least_effect_pct, plan.thresholds.cpu_least_effect_pct],
            min_flops_per_s: plan.limits.min_flops_per_s.clone(),
            has_baseline: plan.baseline.is_some(),
            expect: plan.expect.as_ref().map(ToString::to_string),
            sound_peers: sound.get(&node.class).map_or(0, |&count| count.min(PEERS_NEEDED)),
        };
        let mut failures = failures(&node.name).to_vec();
        if record.status == Status::Fail {
            failures.retain(|(earlier, own)| {
                earlier.codes != record.codes || !rigour.covers(own, &earlier.codes)
            });
            failures.push((record.clone(), rigour));
        } else if result.sweep.is_none() && !plan.is_passive() && record.status <= Status::Warn {
            let is_still_slow = |failed: &NodeRecord| {
                record.codes.iter().any(|code| code.starts_with("slow_") && failed.codes.contains(code))
            };
            failures.retain(|(failed, own)| is_still_slow(failed) || !rigour.covers(own, &failed.codes));
        } else {
            return None;
        }
        let record = failures.last().map_or(record, |(failed, _)| failed).clone();
        Some((&node.name, Standing { record, failures }))
    });
    standings.collect()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::{Only, Plan, Profile};

    use super::*;
    use crate::history::records;
    use crate::simulation::{Shape, SimulatedFleet};
    use crate::strategy::RunInfo;

    fn ramp(nodes: usize, faults: &[&str], change: fn(&mut Plan)) -> RunResult {
        let faults: Vec<_> = faults.iter().map(|fault| fault.parse().unwrap()).collect();
        let fleet =
            SimulatedFleet::new(Shape { nodes, devices: 2, rails: 2, ..Shape::standard() }, 1, &faults)
                .unwrap();
        let mut plan = Plan::new(Profile::Quick, fleet.names.clone(), 1);
        change(&mut plan);
        fleet.rehearse(plan, Default::default(), &RunInfo::new("r".parse().unwrap(), String::new()))
    }

    fn status_after(runs: &[&RunResult]) -> Status {
        let mut standings = BTreeMap::new();
        for run in runs {
            let changed = after(run, &records(run), &standings);
            standings.extend(changed.into_iter().map(|(node, standing)| (node.clone(), standing)));
        }
        standings.into_values().next().unwrap().record.status
    }

    #[test]
    fn only_a_run_that_could_have_found_the_fault_again_clears_the_node() {
        let (rail, both, usual): (_, _, fn(&mut Plan)) =
            (["rail:sim1/1:40%"], ["node:sim1:40%", "node:sim2:40%"], |_| ());
        let mended = ramp(4, &[], usual);
        for (faults, blind) in [
            (&["wrong:sim1"][..], ramp(1, &["wrong:sim1"], usual)),
            (&rail, ramp(1, &rail, usual)),
            (&rail, ramp(2, &rail, usual)),
            (&rail, ramp(6, &rail, |plan| plan.thresholds.least_effect_pct = 90.0)),
            (&["device:sim1/1:40%"], ramp(6, &[], |plan| plan.only = Some(Only::Collective))),
            (&both, ramp(2, &both, usual)),
        ] {
            let failed = ramp(6, faults, usual);
            assert_eq!(
                [status_after(&[&failed, &blind]), status_after(&[&failed, &blind, &mended])],
                [Status::Fail, Status::Pass],
                "{faults:?}"
            );
        }
    }

    #[test]
    fn each_failure_has_to_be_cleared_and_a_lower_limit_clears_none() {
        let slow_rail = ramp(6, &["rail:sim1/1:40%"], |_| ());
        let with_limit = |faults: &[&str], limit: fn(&mut Plan)| ramp(6, faults, limit);
        let high: fn(&mut Plan) = |plan| {
            (plan.only, plan.limits.min_flops_per_s) =
                (Some(Only::Compute), [(Precision::Bf16, 40e12)].into())
        };
        let (short, enough) = (with_limit(&["node:sim1:40%"], high), with_limit(&[], high));
        let lower = with_limit(&[], |plan| plan.limits.min_flops_per_s = [(Precision::Bf16, 1e12)].into());
        assert_eq!(
            [status_after(&[&short, &enough]), status_after(&[&short, &lower])],
            [Status::Pass, Status::Fail]
        );
        assert_eq!(
            [
                status_after(&[&slow_rail, &short, &enough]),
                status_after(&[&slow_rail, &short, &enough, &lower])
            ],
            [Status::Fail, Status::Pass]
        );
    }
}
