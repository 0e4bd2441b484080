//! Telling a port that is slow at times from a switch that is.
//!
//! A switch's lapse slows every port on it. So the port is at fault only if a neighbour was fast at the same time.

use super::layout::Port;
use super::table::{Reason, Sample, Table};
use crate::judge::confirmation::BAD_TRIALS_TO_CONFIRM;

/// Where a port's leaf is unknown, nodes that are listed this near to it count as its neighbours.
const NEIGHBOURS_WITHIN: usize = 3;

/// Says whether the port's slow pairs, which gave this share of the reference, could all have fallen in lapses of
/// its switch. `is_healthy` says whether another port is above suspicion.
pub(super) fn could_be_its_switch(
    table: &Table,
    port: Port,
    share: f64,
    is_healthy: impl Fn(Port) -> bool,
) -> bool {
    let (layout, scale) = (&table.layout, table.scale);
    let neighbours: Vec<_> = match layout.leaf(port) {
        Some(_) => layout.near(port, 0).collect(),
        None => layout.near(port, 0).take(2 * NEIGHBOURS_WITHIN).collect(),
    };
    let of_neighbours = || {
        neighbours
            .iter()
            .flat_map(|&other| table.of_port(other))
            .filter(|sample| !sample.ends.contains(&port))
    };
    let is_fast =
        |sample: &Sample| !scale.is_slow(table.share(sample)) && !scale.are_alike(sample.raw_share, share);
    let is_a_like_lapse = |sample: &Sample| {
        sample.reason != Reason::Crossing
            && scale.is_slow(table.share(sample))
            && scale.are_alike(sample.raw_share, share)
            && sample.ends.iter().all(|&end| is_healthy(end))
    };
    if !table.of_port(port).any(is_fast) && !of_neighbours().any(is_a_like_lapse) {
        return false;
    }

    let slow =
        table.of_port(port).filter(|own| own.reason != Reason::Crossing && scale.is_slow(table.share(own)));
    let witnessed = slow.filter(|own| {
        of_neighbours()
            .any(|other| other.pass == own.pass && is_fast(other) && ran_with_its_pass(table, other))
    });
    witnessed.count() < BAD_TRIALS_TO_CONFIRM
}

/// A pair whose ports had other work in the pass may have run in a round of its own.
fn ran_with_its_pass(table: &Table, sample: &Sample) -> bool {
    sample.ends.iter().all(|&port| table.of_port(port).filter(|other| other.pass == sample.pass).count() == 1)
}
