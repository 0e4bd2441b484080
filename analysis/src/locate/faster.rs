//! A few parts that are faster than most. They show what all should do, so the majority is slow.
//!
//! The reference comes from the best tenth of the figures, so this matters only where over nine tenths are slow.
//! So many parts seldom break one by one. The run fails, and no node is blamed.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::stats::{mean, median};

use crate::evidence::Findings;
use crate::fleet::Fleet;
use crate::judge::confirmation::{Consequence, FASTER_PARTS_FOR_A_REFERENCE, TRIALS};
use crate::judge::{Scale, Threshold};
use crate::retest::{Part, Test};
use crate::schedule::GroupResults;
use crate::trials::TrialGroup;

/// Only the fastest of the candidates are retested.
const MOST_CANDIDATES: usize = 8;
const MOST_NAMED: usize = 3;

/// A device, or a pair of ports, that was faster than the reference.
#[derive(Debug)]
pub(crate) struct Candidate {
    pub parts: Vec<Part>,
    pub test: Test,
    /// This has each of its figures so far, as a share of the reference.
    pub shares: Vec<f64>,
}

/// The retests of the candidates of one kind.
#[derive(Debug)]
pub(crate) struct FasterSearch {
    candidates: Vec<Candidate>,
    /// This runs a typical part.
    control: Test,
    metric: &'static Metric,
    threshold: Threshold,
    /// The parts were compared among these nodes.
    nodes: Vec<NodeName>,
    passes: usize,
}

impl FasterSearch {
    /// Returns `None` unless one candidate is much faster, and there are enough to make a finding.
    pub(crate) fn new(
        mut candidates: Vec<Candidate>,
        control: Test,
        metric: &'static Metric,
        threshold: Threshold,
        nodes: Vec<NodeName>,
    ) -> Option<Self> {
        candidates.sort_by(|a, b| b.shares[0].total_cmp(&a.shares[0]));
        candidates.truncate(MOST_CANDIDATES);
        let is_much_faster =
            candidates.first().is_some_and(|fastest| scale(threshold).is_much_faster(fastest.shares[0]));
        let search = Self { candidates, control, metric, threshold, nodes, passes: 1 };
        (is_much_faster && !search.is_done()).then_some(search)
    }

    /// One GPU can be a lucky sample. Two ports can only be faster if the others are held back.
    fn has_enough(&self) -> bool {
        self.candidates.len() >= FASTER_PARTS_FOR_A_REFERENCE
            || self.candidates.iter().any(|candidate| candidate.parts.len() > 1)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.passes >= TRIALS || !self.has_enough()
    }

    /// Returns the groups of the next pass: the control's, and then each distinct one of the candidates'.
    pub(crate) fn groups(&self) -> Vec<TrialGroup> {
        let mut groups: Vec<TrialGroup> = Vec::new();
        for test in [&self.control].into_iter().chain(self.candidates.iter().map(|candidate| &candidate.test))
        {
            if !groups.contains(&test.group) {
                groups.push(test.group.to_vec());
            }
        }
        groups
    }

    /// Keeps the candidates that are still faster, than both the reference and the control.
    pub(crate) fn record(&mut self, results: &[GroupResults]) {
        let groups = self.groups();
        let speed = |test: &Test| {
            let position = groups.iter().position(|group| *group == *test.group)?;
            test.speed(&results[position], self.metric, self.threshold.bottleneck())
        };
        let scale = scale(self.threshold);
        let control =
            speed(&self.control).filter(|control| scale.is_faster(control / self.threshold.reference()));
        for candidate in &mut self.candidates {
            candidate
                .shares
                .push(speed(&candidate.test).unwrap_or(0.0) / control.unwrap_or(self.threshold.reference()));
        }
        // The first figure was chosen for being high, so only the retests count.
        self.candidates.retain(|candidate| {
            let retests = &candidate.shares[1..];
            retests.iter().all(|share| !scale.is_clearly_good(share.recip()))
                && (retests.len() + 1 < TRIALS || mean(retests).is_some_and(|share| scale.is_faster(share)))
        });
        self.passes += 1;
    }

    /// Returns the parts that were faster in every trial, if there are enough of them.
    pub(crate) fn found(self, fleet: &Fleet) -> Option<FasterParts> {
        if !self.has_enough() {
            return None;
        }
        let mut parts = BTreeMap::new();
        for candidate in &self.candidates {
            parts.extend(
                candidate.parts.iter().cloned().zip(mean(&candidate.shares[1..]).into_iter().cycle()),
            );
        }
        let factor = median(&parts.values().copied().collect::<Vec<_>>())?;
        let reference = self.threshold.reference();
        let (own, most) = (self.metric.show_speed(factor * reference), self.metric.show_speed(reference));
        let what = format!(
            "gave {} of {own} in {TRIALS} trials, where most of their peers give {most} ({:.0}%)",
            self.metric.label,
            100.0 / factor
        );
        Some(FasterParts::new(fleet, &parts, what, &self.nodes, self.threshold.bottleneck()))
    }
}

fn scale(threshold: Threshold) -> Scale {
    threshold.scale(1)
}

#[derive(Debug)]
pub(crate) struct FasterParts {
    names: Vec<String>,
    /// This completes a sentence that starts with the names.
    what: String,
    /// These nodes have none of the faster parts, nor are they behind one.
    slow_nodes: Vec<NodeName>,
    bottleneck: Bottleneck,
}

impl FasterParts {
    fn new(
        fleet: &Fleet,
        parts: &BTreeMap<Part, f64>,
        what: String,
        nodes: &[NodeName],
        bottleneck: Bottleneck,
    ) -> Self {
        let names: BTreeSet<_> = parts.keys().map(|part| part.name(fleet)).collect();
        let has_one = |node: &NodeName| {
            parts.keys().any(|part| match part {
                Part::Uplink { leaf, .. } => fleet.leaves(node).any(|own| own == *leaf),
                _ => part.nodes().contains(node),
            })
        };
        let slow_nodes = nodes.iter().filter(|node| !has_one(node)).cloned().collect();
        Self { names: names.into_iter().collect(), what, slow_nodes, bottleneck }
    }

    /// Takes the parts that carried more than most `kind` did, by these factors, in one against many.
    pub(super) fn with_two_partners(
        fleet: &Fleet,
        parts: BTreeMap<Part, f64>,
        kind: &str,
        nodes: &[NodeName],
        bottleneck: Bottleneck,
    ) -> Self {
        let factor = median(&parts.values().copied().collect::<Vec<_>>()).unwrap_or(1.0);
        let what = format!(
            "carried {:.0}% more than most {kind} when each had two partners at once, in {TRIALS} trials",
            100.0 * (factor - 1.0)
        );
        Self::new(fleet, &parts, what, nodes, bottleneck)
    }

    /// Reports the largest of these sets, unless a slow majority has been reported already.
    pub(crate) fn report_the_most(sets: Vec<Self>, findings: &mut Findings) {
        if let Some(most) = sets.into_iter().rev().max_by_key(|set| set.names.len())
            && !findings.has(Code::SlowMajority)
        {
            most.report(findings);
        }
    }

    /// Fails the run if there are enough faster parts to be a reference, and otherwise makes it inconclusive.
    fn report(self, findings: &mut Findings) {
        let mut names = self.names[..self.names.len().min(MOST_NAMED)].join(", ");
        if self.names.len() > MOST_NAMED {
            names += " and others";
        }
        let (status, meaning) = match Consequence::of(self.bottleneck) {
            Consequence::FailIfSevere | Consequence::Warn => {
                (Status::Warn, "Something else may be using the others' cores.")
            }
            Consequence::Fail if self.names.len() >= FASTER_PARTS_FOR_A_REFERENCE => (
                Status::Fail,
                "So most of the fleet is slow. Look at what differs, such as firmware, settings or cables.",
            ),
            Consequence::Fail => {
                (Status::Inconclusive, "Either most of the fleet is slow, or these are built differently.")
            }
        };
        let message =
            format!("{names} {}. {meaning} The slower ones are on {}.", self.what, fold(&self.slow_nodes));
        findings.leave_unresolved(&self.slow_nodes, Code::SlowMajority, &message);
        findings.note_shared(status, Status::Warn, Code::SlowMajority, &message, self.slow_nodes);
    }
}
