//! `sinfo` gives the nodes' states.
//!
//! A node is judged by its state's flags and never by its reason. Without accounting storage, Slurm 23.11 to
//! 25.11 keep the reason of a node that is back in service.

use std::collections::HashSet;

use fleetramp_model::name::NodeName;

use crate::NodeState;

/// A whole state is a base and its flags, such as `idle+drain+not_responding`.
pub(super) const FORMAT: &str = "NodeList:|,StateComplete:|,Reason:";
const IN_USE: [&str; 3] = ["allocated", "mixed", "completing"];
const OTHERWISE_OUT: [&str; 5] = ["down", "fail", "reboot_requested", "reboot_issued", "invalid_reg"];

fn rows(listing: &str) -> impl Iterator<Item = (NodeName, &str, &str)> {
    listing.lines().filter_map(|line| {
        let mut cells = line.splitn(3, '|').map(str::trim);
        Some((cells.next()?.parse().ok()?, cells.next()?, cells.next()?))
    })
}

fn has_any(state: &str, wanted: &[&str]) -> bool {
    state.split('+').any(|word| wanted.contains(&word.trim_end_matches(|c: char| !c.is_alphabetic())))
}

pub(super) fn in_use(listing: &str) -> Vec<NodeName> {
    rows(listing).filter(|(_, state, _)| has_any(state, &IN_USE)).map(|(name, ..)| name).collect()
}

pub(super) fn of_each_node(listing: &str) -> Vec<NodeState> {
    let mut seen = HashSet::new();
    let of_row = |(name, state, reason): (NodeName, &str, &str)| {
        let is_drained = has_any(state, &["drain"]);
        let is_otherwise_out = !is_drained && has_any(state, &OTHERWISE_OUT);
        let has_a_reason = (is_drained || is_otherwise_out) && reason != "none";
        NodeState {
            name,
            is_drained,
            is_otherwise_out,
            reason: if has_a_reason { reason } else { "" }.into(),
        }
    };
    rows(listing).filter(|(name, ..)| seen.insert(name.clone())).map(of_row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_counts_once_and_a_reason_that_outlasts_its_drain_means_nothing() {
        let listing = "a|idle+powered_down|none\na|idle+powered_down|none\nb|mixed+drain|fan | see 12\n\
                       c|down+not_responding|Not responding\nd|allocated+reboot_requested|firmware\ne|idle|fleetramp: old\n";
        let found = of_each_node(listing);
        let found: Vec<_> =
            found.iter().map(|node| (node.is_drained, node.is_otherwise_out, node.reason.as_str())).collect();
        let expected = [
            (false, false, ""),
            (true, false, "fan | see 12"),
            (false, true, "Not responding"),
            (false, true, "firmware"),
            (false, false, ""),
        ];
        assert_eq!(found, expected);
        assert_eq!(fleetramp_model::hostlist::fold(&in_use(listing)), "b,d");
    }
}
