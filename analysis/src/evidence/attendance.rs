//! Which nodes have been tested so far, and which have dropped out of the run.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::LostAttempt;
use fleetramp_model::round::Round;

/// Why a node dropped out, through no fault of its hardware.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Absence {
    /// Its worker was lost for good.
    Lost,
    /// It could not hold the plan's settings.
    KnobFailed,
    /// Someone else is using it.
    Busy,
}

impl Absence {
    const ALL: [Self; 3] = [Self::Lost, Self::KnobFailed, Self::Busy];
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Attendance {
    /// This has the explanation for each absent node.
    absent: BTreeMap<Absence, BTreeMap<NodeName, String>>,
    /// These nodes went while the latest round was being stopped. The same signal may have reached them, so
    /// a resumed run tries them again.
    lost_at_the_stop: BTreeMap<NodeName, String>,
    /// These nodes must not be loaded again, even under `--keep-failed`.
    unusable: BTreeSet<NodeName>,
    /// These nodes have given at least one figure or failure.
    tested: BTreeSet<NodeName>,
    lost_attempts: Vec<LostAttempt>,
}

impl Attendance {
    /// Records the nodes that the round lost, for good or for one attempt, and those that a job has taken.
    pub(crate) fn record(&mut self, index: u32, round: &Round, outcome: &RoundOutcome) {
        for node in &outcome.taken {
            let why = "Slurm has given it to a job; --allow-busy loads it anyway";
            self.absent.entry(Absence::Busy).or_default().insert(node.clone(), why.into());
        }
        let gone = outcome.gone.iter().map(|gone| (gone.node.clone(), gone.reason.clone()));
        self.lost_at_the_stop.clear();
        if outcome.cancelled {
            self.lost_at_the_stop.extend(gone);
            return;
        }
        self.absent.entry(Absence::Lost).or_default().extend(gone);

        let attempts = outcome.trials.iter().flat_map(|trial| &trial.attempts);
        let lost: BTreeSet<_> = attempts.flat_map(|attempt| &attempt.lost).cloned().collect();
        if !lost.is_empty() {
            let nodes = lost.into_iter().collect();
            self.lost_attempts.push(LostAttempt { round: index, label: round.label.clone(), nodes });
        }
    }

    /// Takes the node out of the run. The first explanation of each kind of absence is the one that is kept.
    pub(crate) fn mark_absent(&mut self, node: &NodeName, absence: Absence, why: String) {
        self.absent.entry(absence).or_default().entry(node.clone()).or_insert(why);
    }

    /// Returns whether the node was usable until now.
    pub(crate) fn mark_unusable(&mut self, node: &NodeName) -> bool {
        self.unusable.insert(node.clone())
    }

    pub(crate) fn mark_tested<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodeName>) {
        self.tested.extend(nodes.into_iter().cloned());
    }

    pub(crate) fn is_tested(&self, node: &NodeName) -> bool {
        self.tested.contains(node)
    }

    pub(crate) fn is_absent_as(&self, node: &NodeName, absence: Absence) -> bool {
        self.absent.get(&absence).is_some_and(|nodes| nodes.contains_key(node))
    }

    pub(crate) fn why_absent(&self, node: &NodeName) -> Option<&String> {
        Absence::ALL.iter().find_map(|absence| self.absent.get(absence)?.get(node))
    }

    /// Says whether the node cannot go on, whatever the plan says of failed nodes.
    pub(crate) fn has_dropped_out(&self, node: &NodeName) -> bool {
        self.why_absent(node).is_some() || self.unusable.contains(node)
    }

    /// Returns the nodes that are absent in this way, each with the explanation.
    pub(crate) fn absent_as(&self, absence: Absence) -> impl Iterator<Item = (&NodeName, &String)> {
        self.absent.get(&absence).into_iter().flatten()
    }

    pub(crate) fn lost_at_the_stop(&self) -> impl Iterator<Item = (&NodeName, &String)> {
        self.lost_at_the_stop.iter()
    }

    pub(crate) fn lost_attempts(&self) -> &[LostAttempt] {
        &self.lost_attempts
    }
}
