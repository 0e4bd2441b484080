//! Which leaves meet which, before any of them is a suspect.

use std::collections::BTreeSet;

use super::rail::RailUplinks;
use super::sides::{Pairing, Side, Sides};
use crate::locate::one_against_many::{Member, OneAgainstMany};
use crate::locate::pairing;

/// Pairs each large side with one near it, and each small side with a large one. Each `turn` gives others.
pub(super) fn first_pairings(sides: &Sides, turn: usize) -> Vec<Pairing> {
    let mut pairings = pairing::nearby(&sides.large, turn);
    let paired: BTreeSet<_> = pairings.iter().flatten().copied().collect();
    let left_over = sides.large.iter().filter(|side| !paired.contains(side)).chain(&sides.small);
    for (&side, at) in left_over.zip(0..) {
        let mut partners = sides.large.iter().cycle().skip(at).filter(|&&partner| partner != side);
        pairings.extend(partners.next().map(|&partner| [side, partner]));
    }
    pairings
}

/// Pairs the sides with each other, and the last of an odd number with one of the `others`.
pub(super) fn among_themselves(wanted: &[Side], others: &[Side]) -> Vec<Pairing> {
    let (pairs, odd) = wanted.as_chunks();
    let last = odd.first().and_then(|&side| {
        let partner = others
            .iter()
            .chain(wanted)
            .filter(|&&other| other != side)
            .min_by_key(|other| wanted.contains(other))?;
        Some([side, *partner])
    });
    pairs.iter().copied().chain(last).collect()
}

/// Returns further pairings for a narrow fabric, on which every large side needs one at full load. If each
/// pairing may have had a slow uplink, the leaves that stood out as hubs meet each other. Without hubs, all meet other partners.
pub(super) fn pairings_on_a_narrow_fabric(
    sides: &Sides,
    rails: &[RailUplinks],
    hubs: Option<&OneAgainstMany>,
) -> Vec<Pairing> {
    let narrow: Vec<_> = rails.iter().filter(|rail| rail.is_narrow).collect();
    let has_met = |pairing: Pairing| {
        let is_it = |rail: &&RailUplinks| {
            rail.of_side(pairing[0])
                .any(|crossing| crossing.is_at_full_load && crossing.pairing.contains(&pairing[1]))
        };
        narrow.iter().any(is_it)
    };
    let has_full_load =
        |side: Side| narrow.iter().all(|rail| rail.of_side(side).any(|crossing| crossing.is_at_full_load));
    if !narrow.iter().any(|rail| rail.may_be_slow_all_over()) {
        let (done, wanted): (Vec<_>, Vec<_>) = sides.large.iter().partition(|&&side| has_full_load(side));
        return among_themselves(&wanted, &done);
    }
    let Some(hubs) = hubs else {
        let all = (0..3)
            .flat_map(|turn| pairing::nearby(&sides.large, turn))
            .map(|[near, far]| [near.min(far), near.max(far)]);
        return all.collect::<BTreeSet<_>>().into_iter().filter(|&pairing| !has_met(pairing)).collect();
    };

    let mut pairings = Vec::new();
    for rail in hubs.faster().map(|(rail, ..)| rail).collect::<BTreeSet<_>>() {
        let faster: Vec<_> =
            hubs.faster().filter(|hub| hub.0 == rail).map(|(_, member, _)| Side(member.0)).collect();
        pairings.extend(faster.as_chunks().0.iter().filter(|&&pairing| !has_met(pairing)));
    }
    pairings.sort();
    pairings.dedup();

    let (typical, mut wanted): (Vec<_>, Vec<_>) =
        sides.large.iter().partition(|side| hubs.has_found_typical(Member(side.0)));
    wanted.retain(|&side| {
        !has_full_load(side) && !pairings.iter().any(|pairing: &Pairing| pairing.contains(&side))
    });
    pairings.extend(among_themselves(&wanted, &typical));
    // The reference has to come from healthy leaves at full load.
    let has_reference = narrow.iter().all(|rail| {
        typical.iter().flat_map(|&side| rail.of_side(side)).any(|crossing| {
            crossing.is_at_full_load && crossing.pairing.iter().all(|side| typical.contains(side))
        })
    });
    if !has_reference {
        pairings.extend(typical.last_chunk());
    }
    pairings
}
