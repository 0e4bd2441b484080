//! Which run has the last word on a node. A failure stands until a run that could have found it again does
//! not.

mod coverage;
pub mod fabric;

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::fleet_status::NodeRecord;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use serde::{Deserialize, Serialize};

use self::coverage::{Coverage, RunCoverage};
#[allow(deprecated)]
pub use crate::compat::Standing;

use crate::judge::Basis;

/// What all runs so far say of one node. The store keeps it as JSON, so the names of its fields must not
/// change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeHealth {
    /// This is the record of the latest open failure or, if there is none, of the latest run that passed the
    /// node.
    pub record: NodeRecord,
    /// No later run has cleared these. The latest is last.
    failures: Vec<OpenFailure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OpenFailure {
    record: NodeRecord,
    /// These are the codes that failed the node. The record has its warnings too.
    causes: Vec<Code>,
    #[serde(rename = "rigour")]
    coverage: Coverage,
}

impl OpenFailure {
    fn could_be_found_with(&self, later: &Coverage) -> bool {
        later.could_find_again(&self.coverage, &self.causes)
    }

    /// Says whether a later run's finding on the node may be the same fault, in which case that run does not
    /// clear it. That goes by the evidence, whatever either run's policy made of it.
    fn may_linger_in(&self, later: &[&Finding]) -> bool {
        // One slow part can come out under any code of slowness, depending on the run.
        let was_slow = self.causes.iter().any(|&code| Basis::of(code).is_slowness());
        later.iter().any(|finding| {
            let is_alike = finding.code == Code::SuspectUnresolved
                || (was_slow && Basis::of(finding.code).is_slowness());
            self.causes.contains(&finding.code) || (is_alike && finding.own_status() > Status::Pass)
        })
    }
}

/// Returns the new health of each node that the run has something to say about. Any run can fail a node. Only
/// a ramp, an active search or an active check can pass one, and that clears just the failures that it could
/// have found again.
///
/// `before` has the health of the real nodes for a real run, and that of the simulated ones for a simulated
/// run.
pub fn after<'a>(
    result: &'a RunResult,
    records: &BTreeMap<&NodeName, NodeRecord>,
    before: &BTreeMap<NodeName, NodeHealth>,
) -> BTreeMap<&'a NodeName, NodeHealth> {
    let open_failures = |node: &NodeName| before.get(node).map_or(&[][..], |health| &health.failures);
    let run_coverage = RunCoverage::of(result, |node| !open_failures(node).is_empty());
    let mut findings_by_node = findings_by_node(result);
    let can_pass_a_node = result.sweep.is_none() && !result.plan.is_passive();

    let mut changed = BTreeMap::new();
    for node in &result.nodes {
        let Some(record) = records.get(&node.name) else { continue };
        let coverage = run_coverage.of_node(node, record);
        let findings = findings_by_node.remove(&node.name).unwrap_or_default();
        let mut failures = open_failures(&node.name).to_vec();
        if record.status == Status::Fail {
            // The new failure replaces an earlier one with the same causes, if it was found by at least as
            // close a look.
            let failing = findings.iter().filter(|finding| finding.status == Status::Fail);
            let causes: Vec<_> = failing.map(|finding| finding.code).collect();
            failures.retain(|earlier| earlier.causes != causes || !earlier.could_be_found_with(&coverage));
            failures.push(OpenFailure { record: record.clone(), causes, coverage });
        } else if can_pass_a_node && record.status <= Status::Warn {
            failures.retain(|failure| {
                failure.may_linger_in(&findings) || !failure.could_be_found_with(&coverage)
            });
        } else {
            continue;
        }
        let record = failures.last().map_or(record, |failure| &failure.record).clone();
        changed.insert(&node.name, NodeHealth { record, failures });
    }
    changed
}

fn findings_by_node(result: &RunResult) -> HashMap<&NodeName, Vec<&Finding>> {
    let mut by_node: HashMap<_, Vec<_>> = HashMap::new();
    for finding in &result.findings {
        for node in &finding.nodes {
            by_node.entry(node).or_default().push(finding);
        }
    }
    by_node
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::{Only, Plan, Profile};
    use fleetramp_model::workload::Precision;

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
        fleet.simulate(plan, Default::default(), &RunInfo::new("r".parse().unwrap(), String::new()))
    }

    fn status_after(runs: &[&RunResult]) -> Status {
        let mut health = BTreeMap::new();
        for run in runs {
            let changed = after(run, &records(run), &health);
            health.extend(changed.into_iter().map(|(node, health)| (node.clone(), health)));
        }
        health.into_values().next().unwrap().record.status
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

    /// Returns the run with one more finding, which names the first node.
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
    fn a_run_that_lacks_one_of_the_devices_metrics_clears_nobody() {
        let with_memory = |mut run: RunResult| {
            run.devices[0].memory_bytes_per_s = Some(3e12);
            run
        };
        let (failed, mended) = (with_memory(ramp(6, &["device:sim1/0:40%"], |_| ())), ramp(6, &[], |_| ()));
        assert_eq!(status_after(&[&failed, &mended]), Status::Fail);
        assert_eq!(status_after(&[&failed, &with_memory(mended)]), Status::Pass);
    }

    #[test]
    fn a_failure_of_a_stopped_run_needs_peers_to_be_cleared_too() {
        let mut stopped = ramp(6, &["rail:sim1/1:40%"], |_| ());
        for node in &mut stopped.nodes[1..] {
            node.status = Status::Inconclusive;
        }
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
            (Code::SlowDevice, Code::SlowCopy, Status::Warn),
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
