//! The parts that only one of two runs blamed.

use std::collections::{HashMap, HashSet};

use fleetramp_model::comparison::Trend;
use fleetramp_model::result::{Culprit, RunResult};

use super::figures::Part;

/// Returns the culprits of one run that the other does not have.
pub(super) fn only_in<'a>(run: &'a RunResult, other: &'a RunResult) -> impl Iterator<Item = &'a Culprit> {
    let known: HashSet<_> = other.culprits.iter().map(|culprit| (culprit.kind, &culprit.name)).collect();
    run.culprits.iter().filter(move |culprit| !known.contains(&(culprit.kind, &culprit.name)))
}

pub(super) struct BlameChanges<'a> {
    /// The key is a node or a leaf. Each of its culprits has its name within that, unless it is the whole.
    by_owner: HashMap<&'a str, Vec<(Option<&'a str>, Trend)>>,
}

impl<'a> BlameChanges<'a> {
    pub(super) fn of(before: &'a RunResult, after: &'a RunResult) -> Self {
        let mut by_owner: HashMap<_, Vec<_>> = HashMap::new();
        for (run, other, trend) in [(after, before, Trend::Worse), (before, after, Trend::Better)] {
            for culprit in only_in(run, other) {
                let (owner, label) = match culprit.name.split_once('/') {
                    Some((owner, label)) => (owner, Some(label).filter(|_| culprit.kind.is_inside_a_node())),
                    None => (culprit.name.as_str(), None),
                };
                by_owner.entry(owner).or_default().push((label, trend));
            }
        }
        Self { by_owner }
    }

    /// Returns `Worse` for a part that only the later run blamed, and `Better` if only the earlier one did.
    pub(super) fn trend(&self, part: Part) -> Trend {
        let mut of_its_owner = self.by_owner.get(part.owner().1).into_iter().flatten();
        let own = of_its_owner.find(|(label, _)| label.is_none() || *label == part.label().as_deref());
        own.map_or(Trend::Same, |&(_, trend)| trend)
    }
}
