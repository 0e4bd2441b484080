//! The suspects of one search. They are all retested side by side, one pass after another.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::timeline::Verdict;

use super::decision::decide;
use super::record::RetestRecord;
use super::suspect::{Part, Priority, Suspect};
use crate::fleet::Fleet;
use crate::judge::confirmation::FalseAlarms;
use crate::schedule::{GroupResults, RoundQueue, Sharing};
use crate::trials::{TrialGroup, first_node, is_inside_one_node};

/// With this many bad rails the node itself is at fault, and its devices need no retest.
const BAD_RAILS_OF_A_BAD_NODE: usize = 3;

/// Suspects of one kind are as noisy as each other. A kind is a kind of part, and a metric's name.
type SuspectKind = (Discriminant<Part>, &'static str);

fn kind_of(suspect: &Suspect) -> SuspectKind {
    (discriminant(&suspect.part), suspect.metric.name)
}

/// A suspect whose retests are over.
#[derive(Debug, Clone)]
pub(crate) struct Decided {
    pub record: RetestRecord,
    pub verdict: Verdict,
}

impl Decided {
    pub(crate) fn part(&self) -> &Part {
        &self.record.suspect.part
    }

    pub(crate) fn is_cleared(&self) -> bool {
        self.verdict == Verdict::Cleared
    }
}

/// Where a suspect's trials are among the groups of the current pass.
#[derive(Debug, Clone, Copy)]
struct PassEntry {
    test_group: usize,
    control_group: usize,
}

#[derive(Debug, Default)]
pub(crate) struct RetestQueue {
    open: Vec<RetestRecord>,
    decided: Vec<Decided>,
    /// There is one item for each open suspect. It is `None` for a suspect that waits for its turn.
    current_pass: Vec<Option<PassEntry>>,
    passes_done: usize,
    window: Duration,
}

impl RetestQueue {
    pub(crate) fn new(window: Duration) -> Self {
        Self { window, ..Self::default() }
    }

    pub(crate) fn add(&mut self, suspects: impl IntoIterator<Item = Suspect>) {
        self.open.extend(suspects.into_iter().map(RetestRecord::new));
    }

    pub(crate) fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    pub(crate) fn open(&self) -> &[RetestRecord] {
        &self.open
    }

    pub(crate) fn decided(&self) -> &[Decided] {
        &self.decided
    }

    /// Returns every part that has been a suspect, whatever became of it.
    pub(crate) fn all_parts(&self) -> impl Iterator<Item = &Part> {
        self.records().map(|record| &record.suspect.part)
    }

    /// Returns the parts that are still being retested, and those whose retests did not clear them.
    pub(crate) fn uncleared_parts(&self) -> impl Iterator<Item = &Part> {
        let decided = self.decided.iter().filter(|decided| !decided.is_cleared()).map(Decided::part);
        self.open.iter().map(|record| &record.suspect.part).chain(decided)
    }

    /// Starts a pass, and returns its groups: one more test of each suspect whose turn it is, and its
    /// control. It is a suspect's turn when no suspect of an earlier priority is open on any of its nodes.
    pub(crate) fn start_pass(&mut self) -> Vec<TrialGroup> {
        let mut earliest: HashMap<&NodeName, Priority> = HashMap::new();
        for RetestRecord { suspect, .. } in &self.open {
            for node in suspect.part.nodes() {
                let priority = earliest.entry(node).or_insert(suspect.priority);
                *priority = suspect.priority.min(*priority);
            }
        }
        let mut groups = DistinctGroups::default();
        self.current_pass.clear();
        for record in &self.open {
            let suspect = &record.suspect;
            let is_its_turn = suspect.part.nodes().iter().all(|node| earliest[node] == suspect.priority);
            self.current_pass.push(is_its_turn.then(|| PassEntry {
                test_group: groups.position_of(&record.next_test().group),
                control_group: groups.position_of(&suspect.control.group),
            }));
        }
        groups.all.into_iter().map(|group| group.to_vec()).collect()
    }

    /// Packs a pass into rounds. The groups start with those of [`Self::start_pass`], and any others are
    /// pairs across leaves.
    pub(crate) fn rounds(&self, fleet: &Fleet, groups: Vec<TrialGroup>) -> RoundQueue {
        let label = if self.is_done() {
            "pairs across leaves".into()
        } else {
            format!("retesting suspects, pass {}", self.passes_done + 1)
        };
        let has_trial_inside_a_node = groups.iter().flatten().any(is_inside_one_node);
        let sharing = if has_trial_inside_a_node { Sharing::OtherMachines } else { Sharing::OtherNodes };
        RoundQueue::of(fleet, &label, self.window, sharing, groups)
    }

    /// Records the results of the pass, and closes each suspect that has had enough retests.
    pub(crate) fn finish_pass(&mut self, results: &[GroupResults]) {
        if !self.is_done() {
            self.passes_done += 1;
        }
        for (record, entry) in self.open.iter_mut().zip(std::mem::take(&mut self.current_pass)) {
            let Some(entry) = entry else { continue };
            let own = record.next_test().judged_results(&results[entry.test_group]);
            let control = record.suspect.control.judged_results(&results[entry.control_group]);
            record.add(&own, &control);
        }

        let bad_again = self.records().filter(|record| !record.bad().is_empty());
        let bad_again: HashSet<Part> = bad_again.map(|record| record.suspect.part.clone()).collect();
        let is_explained =
            |suspect: &Suspect| suspect.co_suspects.iter().any(|part| bad_again.contains(part));
        let false_alarms = self.false_alarms(is_explained);
        for record in std::mem::take(&mut self.open) {
            let of_its_kind = false_alarms.get(&kind_of(&record.suspect)).copied().unwrap_or_default();
            match decide(&record, is_explained(&record.suspect), of_its_kind) {
                Some(verdict) => self.decided.push(Decided { record, verdict }),
                None => self.open.push(record),
            }
        }
        self.drop_explained_waiting_suspects();
    }

    fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        self.open.iter().chain(self.decided.iter().map(|decided| &decided.record))
    }

    /// Estimates, for each kind of suspect, how often a healthy one looks slow. A suspect that has had only
    /// good retests was a false alarm, unless a bad partner explains its first figure.
    fn false_alarms(&self, is_explained: impl Fn(&Suspect) -> bool) -> HashMap<SuspectKind, FalseAlarms> {
        let mut by_kind: HashMap<_, FalseAlarms> = HashMap::new();
        for record in self.records().filter(|record| record.bad().is_empty() && record.good_count() > 0) {
            let suspect = &record.suspect;
            let alarms = by_kind.entry(kind_of(suspect)).or_default();
            alarms.healthy_suspects += 1;
            if !is_explained(suspect) {
                // The parts of one bad trial share one false alarm between them.
                alarms.rate += 1.0 / ((1 + suspect.co_suspects.len()) * suspect.figures_screened) as f64;
            }
        }
        by_kind
    }

    /// Drops each suspect that has not had a retest yet, if a verdict against its node already explains it.
    fn drop_explained_waiting_suspects(&mut self) {
        let mut bad_parts: HashMap<&NodeName, Vec<&Part>> = HashMap::new();
        for decided in self.decided.iter().filter(|decided| !decided.is_cleared()) {
            for node in decided.part().nodes() {
                bad_parts.entry(node).or_default().push(decided.part());
            }
        }
        let is_explained = |part: &Part| {
            let mut on_its_nodes = part.nodes().iter().filter_map(|node| bad_parts.get(node)).flatten();
            if matches!(part, Part::Device(_)) {
                on_its_nodes.filter(|bad| matches!(bad, Part::Rail(..))).count() >= BAD_RAILS_OF_A_BAD_NODE
            } else {
                // A slow path says nothing against the nodes at its ends.
                on_its_nodes.any(|bad| !matches!(bad, Part::Path(_)))
            }
        };
        self.open.retain(|record| !record.all().is_empty() || !is_explained(&record.suspect.part));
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
