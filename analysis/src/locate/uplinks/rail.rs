//! The uplinks of one rail: what each has given, and those that have fallen under suspicion.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::stats::{median, percentile};

use super::crossing::Crossing;
use super::sides::{Side, Sides};
use crate::evidence::{Place, SlowFabric};
use crate::judge::Reference;
use crate::locate::ports::{Port, Table};
use crate::retest::{Look, Part, Patience, RetestRecord, Ruling, chance_among, decide};

/// A flow across healthy uplinks is expected to get no more than this share of what a pair inside a leaf gets.
const USUAL_SHARE_ACROSS: f64 = 0.98;

#[derive(Debug)]
pub(super) struct UplinkCase {
    pub record: RetestRecord,
    pub ruling: Option<Ruling>,
    sighted_with: Vec<Side>,
    pub met: Vec<Side>,
}

#[derive(Debug, Default)]
pub(super) struct RailUplinks {
    crossings: Vec<Crossing>,
    pub cases: BTreeMap<Side, UplinkCase>,
    /// The crossings before this one have been searched for suspects.
    searched: usize,
    /// Even the best crossing is slower than a pair inside a leaf. Figures then depend on the load, and only
    /// those at full load count.
    pub is_narrow: bool,
    /// The fabric is narrow, and the flows of some crossing differed widely. They do where the topology is wrong,
    /// and where routes collide.
    is_uneven: bool,
    /// Single flows are at full speed, so the fabric is narrow by design.
    is_oversubscribed: bool,
    /// Single flows have shown these sides to be slow.
    slow_for_single_flows: BTreeSet<Side>,
    /// This is what one flow of a healthy crossing gives.
    pub reference: Option<f64>,
}

impl RailUplinks {
    pub(super) fn of_side(&self, side: Side) -> impl Iterator<Item = &Crossing> {
        self.crossings.iter().filter(move |crossing| crossing.pairing.contains(&side))
    }

    /// Returns the most loaded crossing that gave the most.
    pub(super) fn best(&self) -> Option<&Crossing> {
        let key =
            |crossing: &Crossing| ((crossing.is_at_full_load, crossing.flow_count), crossing.cautious_busbw);
        self.crossings.iter().max_by(|a, b| key(a).0.cmp(&key(b).0).then(key(a).1.total_cmp(&key(b).1)))
    }

    pub(super) fn counts(&self, sides: &Sides, crossing: &Crossing) -> bool {
        crossing.is_at_full_load
            || (!self.is_narrow && crossing.pairing.iter().all(|&side| sides.is_large(side)))
    }

    /// Says whether the crossing tells of this side. On a narrow fabric, a light load would hide a slow uplink.
    fn tells_of(&self, sides: &Sides, crossing: &Crossing, side: Side) -> bool {
        let has_full_load = || self.of_side(side).any(|other| other.is_at_full_load);
        crossing.pairing.contains(&side)
            && crossing.pairing.iter().all(|side| !self.slow_for_single_flows.contains(side))
            && (!self.is_narrow || crossing.is_at_full_load || !sides.is_large(side) || !has_full_load())
    }

    pub(super) fn add(&mut self, table: &Table, sides: &Sides, crossings: Vec<Crossing>) {
        self.crossings.extend(crossings);
        self.is_narrow = self.best().is_some_and(|best| {
            best.failure.is_none() && table.scale.is_low(best.share_of_inside(), best.shares.len())
        });
        self.is_uneven = self.is_narrow && self.crossings.iter().any(|crossing| crossing.is_uneven);
        self.update_reference(sides);
    }

    /// On an oversubscribed fabric, a leaf whose nodes are really on two gets more than a healthy one. So where
    /// the flows are uneven the reference is the typical side, and elsewhere it comes from the best.
    fn update_reference(&mut self, sides: &Sides) {
        let has_even_ones = self.is_oversubscribed
            && self.crossings.iter().any(|crossing| crossing.is_at_full_load && !crossing.is_uneven);
        let is_counted = |crossing: &&Crossing| {
            !(has_even_ones && crossing.is_uneven)
                && self.counts(sides, crossing)
                && crossing.failure.is_none()
                && crossing.pairing.iter().all(|side| !self.slow_for_single_flows.contains(side))
        };
        let is_doubtful = self.is_oversubscribed && self.is_uneven;
        let figure = |side| {
            let own: Vec<_> =
                self.of_side(side).filter(is_counted).map(|crossing| crossing.cautious_busbw).collect();
            if is_doubtful { percentile(&own, 50) } else { Some(Reference::of(&own)?.value) }
        };
        let figures: Vec<_> = sides.all().filter_map(figure).collect();
        self.reference = if is_doubtful {
            percentile(&figures, 50)
        } else {
            // Among a few sides, slightly slow ones would drag the reference down.
            let best = self.best().filter(|best| best.failure.is_none() && !self.is_narrow);
            let at_least = best.map_or(0.0, |best| {
                best.cautious_busbw * (USUAL_SHARE_ACROSS / best.share_of_inside()).min(1.0)
            });
            Reference::of(&figures).map(|reference| reference.value.max(at_least))
        };
    }

    pub(super) fn take_in_single_flows(&mut self, single: &Self, sides: &Sides) {
        self.is_oversubscribed = self.is_narrow && !single.is_narrow;
        self.slow_for_single_flows = sides.all().filter(|&side| !single.is_clear(side)).collect();
        self.update_reference(sides);
    }

    /// Says whether every crossing so far may have had a slow uplink in it.
    pub(super) fn may_be_slow_all_over(&self) -> bool {
        self.is_narrow && !self.is_oversubscribed
    }

    /// Says whether the side has had a good crossing, and nothing is held against it.
    pub(super) fn is_trusted(&self, table: &Table, sides: &Sides, side: Side) -> bool {
        let own = self.crossings.iter().filter(|crossing| self.tells_of(sides, crossing, side));
        let better = Reference::of(&own.map(|crossing| crossing.busbw).collect::<Vec<_>>());
        self.is_clear(side)
            && better
                .zip(self.reference)
                .is_some_and(|(own, reference)| !table.scale.is_slow(own.value / reference))
    }

    pub(super) fn is_being_retested(&self, side: Side) -> bool {
        self.cases.get(&side).is_some_and(|case| case.ruling.is_none())
    }

    pub(super) fn is_clear(&self, side: Side) -> bool {
        self.cases.get(&side).is_none_or(|case| case.ruling == Some(Ruling::Cleared))
    }

    /// Suspects each side whose crossings since the last call were all low.
    pub(super) fn open(&mut self, table: &Table, sides: &Sides) {
        let new = &self.crossings[std::mem::replace(&mut self.searched, self.crossings.len())..];
        let Some(reference) = self.reference else { return };
        let scale =
            if self.is_oversubscribed && self.is_uneven { table.scale.widened() } else { table.scale };
        for side in sides.all() {
            let own: Vec<_> = new.iter().filter(|crossing| self.tells_of(sides, crossing, side)).collect();
            let Some(best) = own.iter().max_by(|a, b| a.busbw.total_cmp(&b.busbw)) else { continue };
            let Some(leaf) = table.layout.leaf(sides.ports(side)[0]) else { continue };
            // Where most ports are slow, other crossings may be faster than a pair inside a leaf.
            let is_as_fast_as_inside = table.scale.is_clearly_good(best.share_of_inside());
            if !self.is_clear(side)
                || is_as_fast_as_inside
                || !scale.is_low(best.busbw / reference, best.shares.len())
            {
                continue;
            }
            let case = self.cases.entry(side).or_insert_with(|| {
                let mut record = table.new_record(Part::Uplink { leaf, rail: table.layout.rail });
                record.scale = scale.for_a_mean_of(best.shares.len());
                UplinkCase { record, ruling: None, sighted_with: Vec::new(), met: Vec::new() }
            });
            case.record.start_spell(vec![best.busbw / reference]);
            case.sighted_with =
                own.iter().flat_map(|crossing| crossing.pairing).filter(|&other| other != side).collect();
            case.ruling = None;
        }
    }

    /// Records the retest of each open suspect that is the first side of one of these crossings, and rules on
    /// them. `were_trusted` has the sides that were trusted when the pass was planned.
    pub(super) fn record_retests(
        &mut self,
        sides: &Sides,
        crossings: &[Crossing],
        were_trusted: &BTreeSet<Side>,
        patience: Patience,
    ) {
        let controls = crossings.iter().filter(|crossing| {
            crossing.failure.is_none() && crossing.pairing.iter().all(|side| were_trusted.contains(side))
        });
        let control = controls.map(|crossing| crossing.cautious_busbw).reduce(f64::max);
        for crossing in crossings.iter().filter(|crossing| were_trusted.contains(&crossing.pairing[1])) {
            let [side, partner] = crossing.pairing;
            let (Some(case), Some(reference)) =
                (self.cases.get_mut(&side).filter(|case| case.ruling.is_none()), self.reference)
            else {
                continue;
            };
            let scale = case.record.scale;
            let lowered =
                control.filter(|control| !scale.is_clearly_good(control / reference)).unwrap_or(reference);
            case.met.push(partner);
            case.record.add(match &crossing.failure {
                _ if control.is_none() && scale.is_slow(crossing.busbw / reference) => Look::Void,
                Some(failure) => Look::Failed(failure.clone()),
                None => Look::Measured { speed: crossing.busbw, reference: lowered },
            });
        }

        let bad: BTreeSet<_> = self
            .cases
            .iter()
            .filter(|(_, case)| case.record.bad_count() > 0)
            .map(|(&side, _)| side)
            .collect();
        for case in self.cases.values_mut().filter(|case| case.ruling.is_none()) {
            case.record.is_explained = case.sighted_with.iter().all(|partner| bad.contains(partner));
        }
        let count = sides.all().count();
        let chance = chance_among(
            self.cases.values().map(|case| &case.record),
            count,
            count,
            2 * self.crossings.len(),
        );
        for case in self.cases.values_mut().filter(|case| case.ruling.is_none()) {
            case.ruling = decide(&case.record, chance, patience);
        }
    }

    /// Says whether the side's low figures may come from flows that did not share its uplink as they were meant to.
    /// On a narrow fabric that holds for every side once any crossing was uneven, since the reference is then
    /// unsure too.
    pub(super) fn has_uneven_flows(&self, table: &Table, side: Side) -> bool {
        let mut slow = self.of_side(side).filter(|crossing| table.scale.is_slow(crossing.share_of_inside()));
        self.is_uneven || slow.all(|crossing| crossing.is_uneven)
    }

    pub(super) fn forget_suspects(&mut self) {
        self.cases.clear();
        self.searched = 0;
    }

    /// Takes crossings that were retests or controls, so that they make no new suspect.
    pub(super) fn mark_searched(&mut self) {
        self.searched = self.crossings.len();
    }

    /// Returns the side's ports that were slow in all their flows with trusted sides, and those that were fast in
    /// all. A slow uplink would have slowed them all.
    pub(super) fn slow_and_fast_ports(&self, table: &Table, sides: &Sides, side: Side) -> [Vec<Port>; 2] {
        let retests = self.of_side(side).filter(|crossing| {
            crossing.pairing.iter().all(|&other| other == side || self.is_trusted(table, sides, other))
        });
        let flows: Vec<_> = retests.flat_map(|crossing| &crossing.shares).collect();
        let always = |holds: &dyn Fn(f64) -> bool| {
            let is_always = |port: &Port| {
                let own: Vec<_> = flows.iter().filter(|(ends, _)| ends.contains(port)).collect();
                own.len() > 1 && own.iter().all(|(_, share)| holds(*share))
            };
            sides.ports(side).iter().copied().filter(is_always).collect()
        };
        [always(&|share| table.scale.is_slow(share)), always(&|share| table.scale.is_clearly_good(share))]
    }

    /// Returns each uplink that was not cleared, with what its slow flows gave. Where the uplinks are narrow, a
    /// single flow would get more than that, so the share of its peers' figure is given too.
    pub(super) fn slow_fabric(&self, table: &Table) -> Vec<SlowFabric> {
        let mut all = Vec::new();
        if let Some((_, share)) =
            self.best().filter(|best| self.is_narrow && best.flow_count == 1).and_then(Crossing::typical_flow)
        {
            all.push(SlowFabric { place: Place::AllUplinks, share });
        }
        for (&side, case) in self.cases.iter().filter(|&(&side, _)| !self.is_clear(side)) {
            let Part::Uplink { leaf, .. } = case.record.part else { continue };
            let best_partner =
                self.of_side(side).max_by(|a, b| a.busbw.total_cmp(&b.busbw)).map(|best| best.busbw);
            let crossings = self
                .of_side(side)
                .filter(|crossing| crossing.pairing[0] == side || Some(crossing.busbw) == best_partner);
            let shares = crossings.flat_map(|crossing| &crossing.shares).map(|&(_, share)| share);
            let of_flows = median(
                &shares.filter(|&share| table.scale.deserves_a_second_look(share)).collect::<Vec<_>>(),
            );
            let of_peers = median(&case.record.retest_shares()).filter(|_| self.is_narrow);
            all.extend(
                [of_flows, of_peers]
                    .into_iter()
                    .flatten()
                    .map(|share| SlowFabric { place: Place::Uplink(leaf), share }),
            );
        }
        all
    }
}
