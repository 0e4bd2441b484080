//! Holding a run's result against the truth.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::finding::Status;
use fleetramp_model::result::{CulpritKind, RunResult};

use super::draw::HardFleet;
use super::topology::Claim;
use super::truth::{Course, Injected, Kind, part_count, parts_in_each};

/// A lasting fault of at least this much has to be found.
const CLEAR_FAULT_PCT: u32 = 15;

/// Something that is counted over many runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    /// A fleet with a clear fault, and three healthy parts of that kind, passed.
    FalsePass,
    HealthyNodeBlamed,
    /// The same, among the runs whose topology was right.
    HealthyNodeBlamedWithRightTopology,
    HealthyFabricBlamed,
    /// A healthy fleet did not pass.
    FalseAlarm,
    /// The same, among the runs whose topology was right or missing.
    FalseAlarmWithNoWrongTopology,
    /// A healthy fleet passed, with a part listed as unresolved.
    HealthyListed,
    /// Where the topology is right and at most 30% of each kind of part is faulty, a clear fault was behind a switch
    /// that is about as slow or slower. No trial can show it.
    Hidden,
    /// Any other such fault was not named.
    NotNamed,
    /// Such a fault was not even listed as unresolved.
    Missed,
    /// The same as `NotNamed`, but counted by fleets and not by faults.
    NotAllNamed,
    /// A fault of 10% was neither named nor listed as unresolved.
    SlightMissed,
    /// So was a fault that sets in with heat.
    HotMissed,
}

#[derive(Debug, Default)]
pub(crate) struct Count {
    pub of: usize,
    /// This has the fleet's seed once for each time that it happened.
    pub seeds: Vec<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Score {
    pub counts: BTreeMap<Measure, Count>,
    /// This has the rounds of each `locate` of a healthy fleet.
    pub healthy_rounds: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Named,
    Unresolved,
    Missed,
}

impl Score {
    pub(crate) fn add(&mut self, fleet: &HardFleet, result: &RunResult) {
        let mut count = |measure, has_happened: bool| {
            let count = self.counts.entry(measure).or_default();
            count.of += 1;
            count.seeds.extend(has_happened.then_some(fleet.seed));
        };
        let (check, passed) = (Check::new(fleet, result), result.overall_status == Status::Pass);
        count(Measure::HealthyNodeBlamed, check.blames_a_healthy_node());
        count(Measure::HealthyFabricBlamed, check.blames_healthy_fabric());
        if fleet.claim == Claim::Right {
            count(Measure::HealthyNodeBlamedWithRightTopology, check.blames_a_healthy_node());
        }
        if fleet.faults.is_empty() && matches!(fleet.claim, Claim::Right | Claim::Missing) {
            count(Measure::FalseAlarmWithNoWrongTopology, !passed);
        }
        if fleet.faults.is_empty() {
            count(Measure::FalseAlarm, !passed);
            count(Measure::HealthyListed, passed && !result.unresolved.is_empty());
            self.healthy_rounds.extend((!fleet.is_ramp).then_some(result.rounds));
        }

        let clear: Vec<_> = fleet.faults.iter().filter(|fault| check.is_clear(fault)).collect();
        if !clear.is_empty() {
            count(Measure::FalsePass, passed);
        }
        if !clear.is_empty() && fleet.claim == Claim::Right && check.has_few_faults() {
            let mut outcomes = Vec::new();
            for fault in clear {
                count(Measure::Hidden, check.is_hidden(fault));
                outcomes.extend((!check.is_hidden(fault)).then(|| check.outcome(fault)));
            }
            for &outcome in &outcomes {
                count(Measure::NotNamed, outcome != Outcome::Named);
                count(Measure::Missed, outcome == Outcome::Missed);
            }
            count(Measure::NotAllNamed, outcomes.iter().any(|&outcome| outcome != Outcome::Named));
        }
        for fault in fleet.faults.iter().filter(|fault| check.has_healthy_peers(fault)) {
            if fault.slowdown_pct < CLEAR_FAULT_PCT {
                count(Measure::SlightMissed, check.outcome(fault) == Outcome::Missed);
            } else if fault.course == Course::Hot {
                count(Measure::HotMissed, check.outcome(fault) == Outcome::Missed);
            }
        }
    }
}

/// One run's result beside the faults of its fleet.
pub(crate) struct Check<'a> {
    fleet: &'a HardFleet,
    result: &'a RunResult,
    /// This has the faults that are inside each node, by its name.
    inside: HashMap<String, Vec<&'a Injected>>,
}

impl<'a> Check<'a> {
    pub(crate) fn new(fleet: &'a HardFleet, result: &'a RunResult) -> Self {
        let mut inside: HashMap<_, Vec<_>> = HashMap::new();
        for fault in fleet.faults.iter().filter(|fault| !fault.kind.is_of_the_fabric()) {
            inside.entry(fleet.shape.name(fault.nodes(&fleet.shape).start)).or_default().push(fault);
        }
        Self { fleet, result, inside }
    }

    fn blames_a_healthy_node(&self) -> bool {
        let mut failed = self.result.nodes.iter().filter(|node| node.status == Status::Fail);
        failed.any(|node| !self.inside.contains_key(node.name.as_str()))
    }

    /// A switch or an uplink is healthy if no fault of the fabric is in front of most of its nodes.
    fn blames_healthy_fabric(&self) -> bool {
        let shape = &self.fleet.shape;
        let of_fabric = self.fleet.faults.iter().filter(|fault| fault.kind.is_of_the_fabric());
        let behind: BTreeSet<_> =
            of_fabric.flat_map(|fault| fault.nodes(shape)).map(|node| shape.name(node)).collect();
        self.result.culprits.iter().filter(|culprit| !culprit.kind.is_inside_a_node()).any(|culprit| {
            2 * culprit.nodes.iter().filter(|node| behind.contains(node.as_str())).count()
                < culprit.nodes.len()
        })
    }

    pub(crate) fn is_clear(&self, fault: &Injected) -> bool {
        fault.lasts() && fault.slowdown_pct >= CLEAR_FAULT_PCT && self.has_healthy_peers(fault)
    }

    /// Says whether three parts of the fault's kind are healthy. Those of the network have to be on its rail.
    fn has_healthy_peers(&self, fault: &Injected) -> bool {
        let shape = &self.fleet.shape;
        let rails = if fault.kind == Kind::Device { 1 } else { parts_in_each(fault.kind, shape) };
        let is_peer =
            |other: &&Injected| other.kind == fault.kind && other.number % rails == fault.number % rails;
        part_count(fault.kind, shape) / rails >= 3 + self.fleet.faults.iter().filter(is_peer).count()
    }

    fn is_hidden(&self, fault: &Injected) -> bool {
        let shape = &self.fleet.shape;
        let hides_it = |switch: &Injected| {
            let is_in_front = switch.nodes(shape).contains(&fault.nodes(shape).start)
                && (!shape.is_rail_optimised || switch.index(shape) == fault.index(shape));
            let is_about_as_slow =
                100 * (100 - fault.slowdown_pct) > (100 - CLEAR_FAULT_PCT) * (100 - switch.slowdown_pct);
            switch.kind == Kind::Switch && switch.lasts() && is_in_front && is_about_as_slow
        };
        matches!(fault.kind, Kind::Rail | Kind::Uplink) && self.fleet.faults.iter().any(hides_it)
    }

    fn has_few_faults(&self) -> bool {
        let mut counts = BTreeMap::new();
        for fault in &self.fleet.faults {
            *counts.entry(fault.kind).or_insert(0) += 1;
        }
        counts.into_iter().all(|(kind, count)| 10 * count <= 3 * part_count(kind, &self.fleet.shape))
    }

    pub(crate) fn outcome(&self, fault: &Injected) -> Outcome {
        let shape = &self.fleet.shape;
        let nodes: BTreeSet<_> = fault.nodes(shape).map(|node| shape.name(node)).collect();
        let is_culprit = |(kind, name): (CulpritKind, String)| {
            self.result.culprits.iter().any(|culprit| culprit.kind == kind && culprit.name == name)
        };
        let node = shape.name(fault.nodes(shape).start);
        // A ramp takes a node out for its only device, before its links are tested.
        let is_only_device = fault.kind == Kind::Node
            && shape.devices == 1
            && is_culprit((CulpritKind::Device, format!("{node}/gpu0")));
        if is_only_device
            || is_culprit(fault.culprit(shape))
            || (self.may_be_its_node(fault, &node) && is_culprit((CulpritKind::Node, node)))
        {
            return Outcome::Named;
        }
        let mut listed =
            self.result.unresolved.iter().chain(&self.result.culprits).flat_map(|set| &set.nodes);
        if listed.any(|node| nodes.contains(node.as_str())) { Outcome::Unresolved } else { Outcome::Missed }
    }

    /// Says whether the whole node is the right name for a fault inside it. It is if the node has a fault of
    /// its own, or if more than half of its devices or of its rails are faulty.
    fn may_be_its_node(&self, fault: &Injected, node: &str) -> bool {
        let Some(faults) = self.inside.get(node).filter(|_| !fault.kind.is_of_the_fabric()) else {
            return false;
        };
        faults.iter().any(|one| {
            2 * faults.iter().filter(|other| other.kind == one.kind).count()
                > parts_in_each(one.kind, &self.fleet.shape)
        })
    }
}
