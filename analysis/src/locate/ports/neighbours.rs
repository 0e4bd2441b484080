//! Slow ports that are next to each other, as those of one slow switch would be.

use std::collections::{BTreeMap, BTreeSet};

use super::host_list::HostList;
use super::layout::Port;
use super::switches::LEAST_PORTS_OF_A_SWITCH;
use super::table::Table;

/// Most ports of a leaf are taken for their switch only if ports that are slow by themselves would fall together
/// like that in fewer than this share of fleets.
const MOST_LIKELY_BY_CHANCE: f64 = 0.01;

/// Returns the ports whose neighbours could be the whole leaf of a slow switch. `slow` has each slow port's share
/// of the reference.
pub(super) fn like_their_neighbours(
    table: &Table,
    hosts: &HostList,
    slow: &BTreeMap<Port, f64>,
) -> BTreeSet<Port> {
    let (scale, mut ports) = (table.scale, BTreeSet::new());
    for (&port, &share) in slow {
        // No port is faster than its switch, but any may be slower.
        let is_no_faster = |other: Port| {
            let own = slow.get(&other).copied().or_else(|| table.usual_raw_share(other));
            own.is_none_or(|own| scale.deserves_a_second_look(own) && !scale.is_lapse(share / own))
        };
        for leaf in hosts.possible_leaves(port, is_no_faster) {
            let slow_ones = leaf.into_iter().filter(|other| slow.contains_key(other));
            let (alike, slower): (Vec<_>, Vec<_>) =
                slow_ones.partition(|other| !scale.is_lapse(slow[other] / share));
            if alike.len() > slower.len() {
                ports.extend(alike);
            }
        }
        if is_like_most_of_its_leaf(table, slow, port) {
            ports.insert(port);
        }
    }
    ports
}

/// A leaf is cleared by a few fast ports, but those may really be on another.
fn is_like_most_of_its_leaf(table: &Table, slow: &BTreeMap<Port, f64>, port: Port) -> bool {
    let Some(ports) = table.layout.leaf(port).map(|leaf| table.layout.on_leaf(leaf)) else { return false };
    let is_alike =
        |other: &&Port| slow.get(other).is_some_and(|&own| table.scale.are_alike(own, slow[&port]));
    let alike = ports.iter().filter(is_alike).count();
    if alike < LEAST_PORTS_OF_A_SWITCH || 2 * alike <= ports.len() {
        return false;
    }
    // The other leaves show how often a port is slow like this by itself.
    let all = table.layout.as_listed();
    let rate = (slow.keys().filter(is_alike).count() - alike) as f64 / (all.len() - alike).max(1) as f64;
    let ways: f64 = (1..=ports.len() - alike).map(|chosen| (alike + chosen) as f64 / chosen as f64).product();
    let leaves = table.rail_count * all.len() / ports.len();
    leaves as f64 * ways * rate.powi(alike as i32) < MOST_LIKELY_BY_CHANCE
}
