//! Ports that are slow alike and next to each other, as those of one switch would be.

use std::collections::BTreeMap;

use super::layout::Port;
use super::switches::LEAST_PORTS_OF_A_SWITCH;
use super::table::Table;
use crate::locate::pairing::ALL_PAIRS_UP_TO;

/// Neighbours are taken for a switch only if ports that are slow by themselves would fall together like that in
/// fewer than this share of fleets.
const MOST_LIKELY_BY_CHANCE: f64 = 0.01;

/// Returns each set of such ports, with the share of the reference that they give. They follow each other in the
/// user's list, or are most of one stated leaf. `slow` has the share of each slow port.
pub(super) fn slow_alike_neighbours(table: &Table, slow: &BTreeMap<Port, f64>) -> Vec<(Vec<Port>, f64)> {
    let mut sets: Vec<(Vec<Port>, f64)> = Vec::new();
    let most_likely = MOST_LIKELY_BY_CHANCE / table.rail_count as f64;
    let mut tried: Vec<f64> = Vec::new();
    let good: Vec<_> = table
        .layout
        .as_listed()
        .iter()
        .map(|&port| !slow.contains_key(&port) && table.is_at_full_speed(port))
        .collect();
    for &share in slow.values().filter(|&&share| table.scale.deserves_a_second_look(share)) {
        // Shares this close to one that has been tried would give the same sets.
        if tried.iter().any(|&earlier| table.scale.are_alike(earlier, share + 3.0 * (share - earlier))) {
            continue;
        }
        tried.push(share);
        let is_alike = |port: &Port| slow.get(port).is_some_and(|&own| table.scale.are_alike(own, share));
        // A port that is slow by another share, or was not measured, says nothing either way.
        let listed = table.layout.as_listed().iter().zip(&good);
        let line: Vec<_> =
            listed.filter(|&(port, &is_good)| is_good || is_alike(port)).map(|(&port, _)| port).collect();
        let runs: Vec<_> = line.split(|port| !is_alike(port)).filter(|run| !run.is_empty()).collect();
        let scattered: usize =
            runs.iter().map(|run| run.len()).filter(|&length| length < LEAST_PORTS_OF_A_SWITCH).sum();
        let good_count = line.iter().filter(|port| !is_alike(port)).count();
        // The rate at which ports are slow like this by themselves, going by those outside the set.
        let rate = |inside: usize| {
            let outside = scattered.saturating_sub(inside) as f64;
            outside / (outside + good_count as f64).max(1.0)
        };

        for &run in &runs {
            let is_compact = table.layout.places_between(run[0], run[run.len() - 1]) < 2 * run.len();
            let is_short = run.len() < LEAST_PORTS_OF_A_SWITCH;
            let chance =
                line.len() as f64 * rate(if is_short { run.len() } else { 0 }).powi(run.len() as i32);
            if (!is_short || is_a_last_small_leaf(table, run)) && is_compact && chance < most_likely {
                sets.push((run.to_vec(), share));
            }
        }
        for (_, ports) in table.layout.by_leaf().filter(|(leaf, _)| leaf.is_some()) {
            let alike: Vec<_> = ports.iter().copied().filter(is_alike).collect();
            let good_here = ports
                .iter()
                .filter(|&&port| !slow.contains_key(&port) && table.is_at_full_speed(port))
                .count();
            let ways: f64 = (0..good_here)
                .map(|chosen| (alike.len() + chosen + 1) as f64 / (chosen + 1) as f64)
                .product();
            let chance =
                (line.len() / ports.len()).max(1) as f64 * ways * rate(alike.len()).powi(alike.len() as i32);
            if alike.len() >= LEAST_PORTS_OF_A_SWITCH && 2 * alike.len() > ports.len() && chance < most_likely
            {
                sets.push((alike, share));
            }
        }
    }
    sets
}

/// Says whether these are the last two ports of a long list. A fleet's last leaf is often nearly empty.
fn is_a_last_small_leaf(table: &Table, run: &[Port]) -> bool {
    let listed = table.layout.as_listed();
    run.len() == 2 && listed.len() > ALL_PAIRS_UP_TO && listed.ends_with(run)
}
