//! The suspects inside nodes of one search. They are all retested side by side, one pass after another.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fleetramp_model::name::NodeName;

use super::chance::chance_among;
use super::decision::{Decided, Patience, Ruling, decide};
use super::part::Part;
use super::record::{Look, RetestRecord};
use super::suspect::{Suspect, Test};
use crate::judge::Chance;
use crate::schedule::GroupResults;
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, first_node};

#[derive(Debug)]
struct Case {
    suspect: Suspect,
    record: RetestRecord,
    ruling: Option<Ruling>,
    /// These are the positions of its test and of its control among the groups of the current pass.
    in_this_pass: Option<[usize; 2]>,
}

impl Case {
    fn next_test(&self) -> &Test {
        &self.suspect.tests[self.record.all().len() % self.suspect.tests.len()]
    }

    /// Reads one retest. It is bad only if the control ran, since otherwise the cause may be ours or the whole
    /// site's. The reference is lowered to the control's figure, so that a slowdown of the fleet blames nobody.
    fn look(&self, results: &[TrialResult], control_results: &[TrialResult]) -> Look {
        let (suspect, test) = (&self.suspect, self.next_test());
        let control = suspect.control.speed(control_results, suspect.metric, suspect.bottleneck());
        let look = if let Some(failure) = test.judged_results(results)[0].failure() {
            let is_partners =
                |device| failure.origin.as_ref().is_some_and(|rank| rank.device != Some(device));
            let is_of_another_node =
                failure.origin.as_ref().is_some_and(|rank| !suspect.part.nodes().contains(&rank.node));
            match &suspect.part {
                _ if is_of_another_node || test.may_be_another_ranks(failure) => Look::Void,
                Part::Device(device) if is_partners(device.index) => Look::Void,
                _ => Look::Failed(failure.clone()),
            }
        } else if let Some(speed) = test.speed(results, suspect.metric, suspect.bottleneck()) {
            let reference = suspect.threshold.map_or(speed, |threshold| {
                let control = control
                    .filter(|control| !self.record.scale.is_clearly_good(control / threshold.reference()));
                threshold.lowered_to(control).reference()
            });
            Look::Measured { speed, reference }
        } else {
            Look::Void
        };
        let is_bad = look.share().is_some_and(|share| self.record.scale.is_slow(share));
        if is_bad && control.is_none() { Look::Void } else { look }
    }

    /// Suspects of one kind are as noisy as each other.
    fn kind(&self) -> (bool, &'static str) {
        (matches!(self.suspect.part, Part::Device(_)), self.suspect.metric.name)
    }
}

#[derive(Debug, Default)]
pub(crate) struct RetestQueue {
    /// A part has one case for each metric's name.
    cases: BTreeMap<(Part, &'static str), Case>,
    /// The suspects come from this many nodes.
    node_count: usize,
    /// Every part has been measured this many times, apart from its retests.
    screens: usize,
}

impl RetestQueue {
    /// Takes the suspects of one screen of this many nodes. A part that has been cleared keeps its record, so
    /// that its lapses add up.
    pub(crate) fn add(&mut self, suspects: impl IntoIterator<Item = Suspect>, node_count: usize) {
        self.screens += 1;
        self.node_count = self.node_count.max(node_count);
        for suspect in suspects {
            let case = self.cases.entry((suspect.part.clone(), suspect.metric.name)).or_insert_with(|| {
                let (part, trial) = (suspect.part.clone(), suspect.trial().clone());
                let record =
                    RetestRecord::new(part, suspect.metric, trial, suspect.bottleneck(), suspect.scale());
                Case { suspect: suspect.clone(), record, ruling: Some(Ruling::Cleared), in_this_pass: None }
            });
            if case.ruling == Some(Ruling::Cleared) {
                case.record.start_spell(vec![suspect.first_share]);
                (case.suspect, case.ruling) = (suspect, None);
            }
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.cases.values().all(|case| case.ruling.is_some())
    }

    /// Returns every suspect's record, with its ruling if it has one yet.
    pub(crate) fn records(&self) -> impl Iterator<Item = (&RetestRecord, Option<Ruling>)> {
        self.cases.values().map(|case| (&case.record, case.ruling))
    }

    pub(crate) fn decided(&self) -> Vec<Decided> {
        self.records()
            .filter_map(|(record, ruling)| Some(Decided { ruling: ruling?, record: record.clone() }))
            .collect()
    }

    /// Starts a pass, and returns its groups: one more test of each open suspect, and its control. A bad device
    /// also makes its node's collective look bad, so a node waits for its devices.
    pub(crate) fn start_pass(&mut self) -> Vec<TrialGroup> {
        let open_devices =
            self.cases.values().filter(|case| case.ruling.is_none()).filter_map(Self::device_node);
        let waiting: HashSet<NodeName> = open_devices.cloned().collect();
        let mut groups = DistinctGroups::default();
        let mut positions = Vec::new();
        for case in self.cases.values() {
            let waits = matches!(&case.suspect.part, Part::Node(node) if waiting.contains(node));
            let tests = [case.next_test(), &case.suspect.control];
            positions.push(
                (case.ruling.is_none() && !waits).then(|| tests.map(|test| groups.position_of(&test.group))),
            );
        }
        let groups = groups.all.into_iter().map(|group| group.to_vec()).collect();
        for (case, positions) in self.cases.values_mut().zip(positions) {
            case.in_this_pass = positions;
        }
        groups
    }

    /// Records the results of the pass, and closes each suspect that has had enough retests.
    pub(crate) fn finish_pass(&mut self, results: &[GroupResults], patience: Patience) {
        for case in self.cases.values_mut() {
            if let Some([test, control]) = case.in_this_pass.take() {
                case.record.add(case.look(&results[test], &results[control]));
            }
        }
        let mut chances: HashMap<_, Chance> = HashMap::new();
        for case in self.cases.values().filter(|case| case.ruling.is_none()) {
            chances.entry(case.kind()).or_insert_with(|| {
                let of_its_kind = self.cases.values().filter(|other| other.kind() == case.kind());
                let parts = case.suspect.figures_screened;
                chance_among(
                    of_its_kind.map(|other| &other.record),
                    self.node_count,
                    parts,
                    parts * self.screens,
                )
            });
        }
        for case in self.cases.values_mut().filter(|case| case.ruling.is_none()) {
            case.ruling = decide(&case.record, chances[&case.kind()], patience);
        }

        let bad_devices =
            self.cases.values().filter(|case| case.ruling.is_some_and(|ruling| ruling != Ruling::Cleared));
        let explained: HashSet<NodeName> = bad_devices.filter_map(Self::device_node).cloned().collect();
        self.cases.retain(|(part, _), case| {
            !case.record.all().is_empty() || !matches!(part, Part::Node(node) if explained.contains(node))
        });
    }

    fn device_node(case: &Case) -> Option<&NodeName> {
        if let Part::Device(device) = &case.suspect.part { Some(&device.node) } else { None }
    }
}

/// The groups of a pass. Suspects that ask for the same group share one run of it.
#[derive(Default)]
struct DistinctGroups<'a> {
    all: Vec<&'a Arc<TrialGroup>>,
    /// This index keeps a search among thousands of groups short.
    by_first_node: HashMap<&'a NodeName, Vec<usize>>,
}

impl<'a> DistinctGroups<'a> {
    /// Returns the position of an equal group, and adds the group first if there is none.
    fn position_of(&mut self, group: &'a Arc<TrialGroup>) -> usize {
        let candidates = self.by_first_node.entry(first_node(&group[0])).or_default();
        for &position in candidates.iter() {
            if Arc::ptr_eq(self.all[position], group) || self.all[position] == group {
                return position;
            }
        }
        candidates.push(self.all.len());
        self.all.push(group);
        self.all.len() - 1
    }
}
