//! Which of the devices near the margin get a second look. They get one only beside the trials across leaves,
//! where it costs no round, and only as many as each leaf can spare.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::name::NodeName;

use crate::fleet::Fleet;
use crate::locate::LinkSearch;
use crate::retest::Suspect;
use crate::trials::first_node;

/// A leaf spares one node in this many, or one node if it has at least half as many.
const NODES_FOR_EACH_SPARED: usize = 8;

/// Returns the suspects whose first figure was bad, and those of the others that can be fitted in.
pub(super) fn with_those_that_fit(fleet: &Fleet, links: &LinkSearch, suspects: Vec<Suspect>) -> Vec<Suspect> {
    let (mut chosen, mut near_margin): (Vec<_>, Vec<_>) = suspects.into_iter().partition(Suspect::was_bad);
    if near_margin.is_empty() || !links.will_cross(fleet) {
        return chosen;
    }
    let mut spare: BTreeMap<_, usize> = BTreeMap::new();
    for node in links.nodes() {
        *spare.entry(fleet.leaf_group(node)).or_default() += 1;
    }
    for count in spare.values_mut() {
        *count = (*count + NODES_FOR_EACH_SPARED / 2) / NODES_FOR_EACH_SPARED;
    }
    let mut taken: HashSet<NodeName> = chosen.iter().flat_map(nodes_of).cloned().collect();
    let with_slow_ports = links.suspected_nodes();
    // A port's retest also needs a partner.
    for node in taken.iter().chain(with_slow_ports.iter().copied()).chain(with_slow_ports.iter().copied()) {
        spare.entry(fleet.leaf_group(node)).and_modify(|count| *count = count.saturating_sub(1));
    }

    near_margin.sort_by(|a, b| a.first_share.total_cmp(&b.first_share));
    for suspect in near_margin {
        let mut left = spare.clone();
        let new: HashSet<_> =
            nodes_of(&suspect).into_iter().filter(|node| !taken.contains(*node)).cloned().collect();
        let fits = new.iter().all(|node| {
            let count = left.entry(fleet.leaf_group(node)).or_default();
            !with_slow_ports.contains(node) && count.checked_sub(1).map(|fewer| *count = fewer).is_some()
        });
        if fits {
            spare = left;
            taken.extend(new);
            chosen.push(suspect);
        }
    }
    chosen
}

fn nodes_of(suspect: &Suspect) -> [&NodeName; 2] {
    [suspect.trial(), suspect.control.first_judged_trial()].map(first_node)
}
