//! Which run has the last word on a node. A failure stands until a run that could have found it again does not.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::standing::{Load, NodeRecord};
use fleetramp_model::workload::{Backend, Precision};
use serde::{Deserialize, Serialize};

/// A healthy pair, to be held against.
const PEERS_NEEDED: usize = 2;
/// One slow part can come out as any of these.
const SLOWNESS: [Code; 5] =
    [Code::SlowDevice, Code::SlowNode, Code::SlowRail, Code::SlowPath, Code::BelowBaseline];

/// Where a node stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub record: NodeRecord,
    /// Those that are not cleared, the latest last.
    failures: Vec<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Failure {
    record: NodeRecord,
    /// The record's codes without its warnings.
    causes: Vec<Code>,
    rigour: Rigour,
}

/// How hard a run looked at a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Rigour {
    loads: BTreeSet<Load>,
    devices: usize,
    /// Those that it was paired on.
    rails: BTreeSet<String>,
    precisions: BTreeSet<Precision>,
    backend: Option<Backend>,
    least_effects_pct: [f64; 2],
    min_flops_per_s: BTreeMap<Precision, f64>,
    has_baseline: bool,
    expect: Option<String>,
    /// Of its class, and not failed themselves. Nodes that are slow alike look well beside each other.
    sound_peers: usize,
}

impl Failure {
    fn could_be_found_with(&self, now: &Rigour) -> bool {
        let then = &self.rigour;
        let is_as_keen =
            now.least_effects_pct.iter().zip(then.least_effects_pct).all(|(now, then)| *now <= then);
        let could_be_seen = |code: &Code| match code {
            Code::SlowDevice | Code::SlowNode | Code::SlowRail => {
                is_as_keen && now.sound_peers >= then.sound_peers
            }
            Code::BelowMinFlops => then
                .min_flops_per_s
                .iter()
                .all(|(precision, least)| now.min_flops_per_s.get(precision) >= Some(least)),
            Code::BelowBaseline => is_as_keen && now.has_baseline,
            Code::NotAsExpected => now.expect == then.expect,
            _ => true,
        };
        now.loads.is_superset(&then.loads)
            && now.devices >= then.devices
            && now.rails.is_superset(&then.rails)
            && now.precisions.is_superset(&then.precisions)
            && then.backend.is_none_or(|backend| now.backend == Some(backend))
            && self.causes.iter().all(could_be_seen)
    }

    /// Whether a warning of a later run may be the same fault.
    fn lingers_in(&self, later: &NodeRecord) -> bool {
        let was_slow = self.causes.iter().any(|code| SLOWNESS.contains(code) || *code == Code::BelowMinFlops);
        later.codes.iter().filter_map(|word| word.parse().ok()).any(|code| {
            code == Code::SuspectUnresolved
                || self.causes.contains(&code)
                || (was_slow && SLOWNESS.contains(&code))
        })
    }
}

/// A result, by node and by class.
#[derive(Default)]
struct Index<'a> {
    devices: HashMap<&'a NodeName, usize>,
    rails: HashMap<&'a NodeName, BTreeSet<String>>,
    causes: HashMap<&'a NodeName, Vec<Code>>,
    precisions: HashMap<&'a String, BTreeSet<Precision>>,
    /// The statuses of the nodes that have no failure from before.
    peers: HashMap<&'a String, BTreeMap<Status, usize>>,
}

impl<'a> Index<'a> {
    fn of(result: &'a RunResult, had_failed: impl Fn(&NodeName) -> bool) -> Self {
        let mut index = Self::default();
        result.devices.iter().for_each(|device| *index.devices.entry(&device.node).or_default() += 1);
        for pair in &result.pairs {
            pair.nodes
                .iter()
                .for_each(|node| _ = index.rails.entry(node).or_default().insert(pair.rail.clone()));
        }
        for finding in result.findings.iter().filter(|finding| finding.status == Status::Fail) {
            finding.nodes.iter().for_each(|node| index.causes.entry(node).or_default().push(finding.code));
        }
        for step in &result.steps {
            index
                .precisions
                .entry(&step.class)
                .or_default()
                .extend(step.precisions.iter().map(|own| own.precision));
        }
        for node in result.nodes.iter().filter(|node| !had_failed(&node.name)) {
            if let Some(class) = &node.class {
                *index.peers.entry(class).or_default().entry(node.status).or_default() += 1;
            }
        }
        index
    }

    fn rigour(&self, result: &RunResult, node: &NodeResult, record: &NodeRecord) -> Rigour {
        let (plan, class) = (&result.plan, node.class.as_ref());
        // A run that stops after it has failed a node leaves the peers that showed it up inconclusive.
        let worst_peer = if node.status == Status::Fail { Status::Inconclusive } else { Status::Warn };
        let peers = class
            .and_then(|class| self.peers.get(class))
            .into_iter()
            .flat_map(|peers| peers.range(..=worst_peer));
        Rigour {
            loads: record.loads.keys().copied().collect(),
            devices: self.devices.get(&node.name).copied().unwrap_or(0),
            rails: self.rails.get(&node.name).cloned().unwrap_or_default(),
            precisions: class.and_then(|class| self.precisions.get(class)).cloned().unwrap_or_default(),
            backend: node.backend,
            least_effects_pct: [plan.thresholds.least_effect_pct, plan.thresholds.cpu_least_effect_pct],
            min_flops_per_s: plan.limits.min_flops_per_s.clone(),
            has_baseline: plan.baseline.is_some(),
            expect: plan.expect.as_ref().map(ToString::to_string),
            sound_peers: peers.map(|(_, count)| count).sum::<usize>().min(PEERS_NEEDED),
        }
    }
}

/// The standings that the run changes. `before` has those of real nodes for a real run, and else the simulated.
pub fn after<'a>(
    result: &'a RunResult,
    records: &BTreeMap<&NodeName, NodeRecord>,
    before: &BTreeMap<NodeName, Standing>,
) -> BTreeMap<&'a NodeName, Standing> {
    let failures = |node: &NodeName| before.get(node).map_or(&[][..], |standing| &standing.failures);
    let index = Index::of(result, |node| !failures(node).is_empty());
    let standings = result.nodes.iter().filter_map(|node| {
        let record = records.get(&node.name)?;
        let (rigour, mut failures) = (index.rigour(result, node, record), failures(&node.name).to_vec());
        if record.status == Status::Fail {
            let causes = index.causes.get(&node.name).cloned().unwrap_or_default();
            failures.retain(|earlier| earlier.causes != causes || !earlier.could_be_found_with(&rigour));
            failures.push(Failure { record: record.clone(), causes, rigour });
        } else if result.sweep.is_none() && !result.plan.is_passive() && record.status <= Status::Warn {
            failures.retain(|failure| failure.lingers_in(record) || !failure.could_be_found_with(&rigour));
        } else {
            return None;
        }
        let record = failures.last().map_or(record, |failure| &failure.record).clone();
        Some((&node.name, Standing { record, failures }))
    });
    standings.collect()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::finding::Finding;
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

    /// With a finding that names the first node.
    fn with(run: &RunResult, status: Status, code: Code) -> RunResult {
        let mut run = run.clone();
        run.nodes[0].status = run.nodes[0].status.max(status);
        run.findings.push(Finding::new(status, code, "", vec![run.nodes[0].name.clone()]));
        run
    }

    #[test]
    fn a_run_without_the_part_or_without_pairs_clears_nobody() {
        let (rail, mended) = (ramp(6, &["rail:sim1/1:40%"], |_| ()), ramp(6, &[], |_| ()));
        let (mut one_rail, mut one_device) = (mended.clone(), mended.clone());
        one_rail.pairs.retain(|pair| pair.rail == mended.pairs[0].rail);
        one_device.devices.remove(1);
        let search = ramp(6, &["rail:sim1/1:40%"], |plan| plan.only = Some(Only::Collective));
        let prolog = ramp(6, &[], |plan| *plan = Plan::new(Profile::Prolog, plan.nodes.clone(), 1));
        let xid = with(&mended, Status::Fail, Code::Xid);
        for (failed, blind) in [(&rail, &one_rail), (&xid, &one_device), (&search, &prolog)] {
            assert_eq!(
                [status_after(&[failed, blind]), status_after(&[failed, &mended])],
                [Status::Fail, Status::Pass]
            );
        }
    }

    #[test]
    fn a_failure_of_a_stopped_run_needs_peers_to_be_cleared_too() {
        let mut stopped = ramp(6, &["rail:sim1/1:40%"], |_| ());
        stopped.nodes[1..].iter_mut().for_each(|node| node.status = Status::Inconclusive);
        assert_eq!(status_after(&[&stopped, &ramp(2, &["rail:sim1/1:40%"], |_| ())]), Status::Fail);
    }

    #[test]
    fn a_warning_keeps_a_failure_only_if_it_may_be_the_same_fault() {
        let well = ramp(6, &[], |_| ());
        for (cause, warning, expected) in [
            (Code::SlowNode, Code::SlowDevice, Status::Fail),
            (Code::SlowRail, Code::SlowPath, Status::Fail),
            (Code::SlowDevice, Code::BelowBaseline, Status::Fail),
            (Code::WrongResult, Code::SuspectUnresolved, Status::Fail),
            (Code::RowRemapping, Code::RowRemapping, Status::Fail),
            (Code::Xid, Code::SlowCopy, Status::Warn),
        ] {
            let warned = with(&well, Status::Warn, warning);
            assert_eq!(
                status_after(&[&with(&warned, Status::Fail, cause), &warned]),
                expected,
                "{cause}, {warning}"
            );
        }
    }
}
