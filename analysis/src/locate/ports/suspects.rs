//! The ports of one rail that have fallen under suspicion, and their retests beside trusted partners.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::stats::median;

use super::bookings::{Bookings, Partner, Trust};
use super::layout::Port;
use super::table::{Reason, Sample, Table};
use crate::judge::Chance;
use crate::judge::confirmation::{MOST_TRIALS, TRIALS};
use crate::retest::{Look, Part, Patience, RetestRecord, Ruling, decide};

/// A port that is fast with some partners and slow with others, this often without any of them changing, is
/// not the cause. The way to those partners is.
const RETESTS_TO_SHOW_A_PATH: usize = 9;

#[derive(Debug)]
pub(super) struct PortCase {
    pub record: RetestRecord,
    pub ruling: Option<Ruling>,
    /// These were its partners in the pairs that made it a suspect.
    sighted_with: Vec<Port>,
    /// This has its partner in each retest.
    met: Vec<Port>,
    /// This has each retest's figure as a share of the screen's reference.
    figures: Vec<f64>,
}

impl PortCase {
    pub(super) fn is_cleared(&self) -> bool {
        self.ruling == Some(Ruling::Cleared)
    }

    /// Returns what the port gives when it is slow, as a share of the screen's reference.
    pub(super) fn slow_share(&self) -> Option<f64> {
        let shares = self.figures.iter().copied();
        median(&shares.filter(|&share| self.record.scale.deserves_a_second_look(share)).collect::<Vec<_>>())
    }

    /// Says whether its slowest retest was a deep lapse below another slow one.
    pub(super) fn slow_figures_differ(&self) -> bool {
        let slow = || self.figures.iter().copied().filter(|&share| self.record.scale.is_slow(share));
        slow().any(|one| slow().any(|other| self.record.scale.is_deep_lapse(one / other) && one < other))
    }

    /// Returns the partners beside which the port has had a lapse in a retest.
    fn lapse_partners(&self) -> BTreeSet<Port> {
        self.partners_where(|share| self.record.scale.is_lapse(share))
    }

    fn partners_where(&self, holds: impl Fn(f64) -> bool) -> BTreeSet<Port> {
        let retests = self.met.iter().zip(self.record.all());
        retests.filter(|(_, look)| look.share().is_some_and(&holds)).map(|(&partner, _)| partner).collect()
    }

    /// Says whether its slow figures could all lie in its partners, or in the way to them.
    fn depends_on_partner(&self) -> bool {
        let (scale, slow_share) = (self.record.scale, self.slow_share().unwrap_or(0.0));
        let is_good = |share| {
            scale.is_clearly_good(share) || (!scale.is_slow(share) && scale.is_lapse(slow_share / share))
        };
        let (good, bad) = (self.partners_where(is_good), self.partners_where(|share| scale.is_slow(share)));
        !good.is_empty() && !bad.is_empty() && (bad.len() < 2 || good.is_disjoint(&bad))
    }

    /// Says whether its figures are so alike, beside different partners, that two retests are enough.
    fn is_steady(&self) -> bool {
        let (scale, shares) = (self.record.scale, self.record.shares());
        let is_alike = |share: &f64| median(&shares).is_some_and(|typical| scale.are_alike(*share, typical));
        shares.len() >= TRIALS
            && shares.iter().all(is_alike)
            && self.partners_where(|share| scale.is_slow(share)).len() > 1
    }

    fn rule(&self, chance: Chance, patience: Patience) -> Option<Ruling> {
        let ruling = decide(&self.record, chance, patience);
        let has_failed_by_itself = self.record.failures().any(|failure| failure.origin.is_some());
        if has_failed_by_itself || ruling == Some(Ruling::Unanswered) || ruling == Some(Ruling::MerelySlow) {
            return ruling;
        }
        if self.depends_on_partner() && ruling != Some(Ruling::Cleared) {
            let is_shown = self.met.len() >= RETESTS_TO_SHOW_A_PATH && patience == Patience::Usual;
            return is_shown.then_some(Ruling::Cleared);
        }
        if ruling == Some(Ruling::ComesAndGoes) && self.lapse_partners().len() < 2 {
            // Its partners in the screens may have been the slow ones.
            return (self.record.spell().len() >= MOST_TRIALS && patience == Patience::Usual)
                .then_some(Ruling::Cleared);
        }
        let is_slight =
            self.slow_share().is_some_and(|share| !self.record.scale.is_well_beyond_the_margin(share));
        if ruling == Some(Ruling::Lasting) && is_slight && self.record.spell().len() < MOST_TRIALS {
            return None;
        }
        let has_failed = self.record.failures().next().is_some();
        ruling.filter(|&ruling| {
            ruling != Ruling::Lasting || has_failed || self.record.bad_count() >= TRIALS || self.is_steady()
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct PortSuspects {
    cases: BTreeMap<Port, PortCase>,
}

impl PortSuspects {
    pub(super) fn get(&self, port: Port) -> Option<&PortCase> {
        self.cases.get(&port)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Port, &PortCase)> {
        self.cases.iter().map(|(&port, case)| (port, case))
    }

    pub(super) fn is_done(&self) -> bool {
        self.cases.values().all(|case| case.ruling.is_some())
    }

    /// Says whether the port has never been a suspect, or has been cleared.
    pub(super) fn is_clear(&self, port: Port) -> bool {
        self.get(port).is_none_or(PortCase::is_cleared)
    }

    pub(super) fn trust(&self, table: &Table, port: Port) -> Trust {
        let case = self.get(port).filter(|case| !case.is_cleared());
        match case {
            None if table.is_proven(port) => Trust::Full,
            Some(case) if case.record.failures().next().is_some() => Trust::Unusable,
            Some(case) if case.ruling.is_none() && case.record.bad_count() == 0 && table.is_proven(port) => {
                Trust::Weak
            }
            None | Some(_)
                if table.of_port(port).any(|sample| sample.failure.is_some()) && !table.is_proven(port) =>
            {
                Trust::Unusable
            }
            None | Some(_) => Trust::Suspected,
        }
    }

    /// Suspects the port for these pairs, unless it is a suspect already.
    pub(super) fn open(&mut self, table: &Table, port: Port, sightings: &[&Sample]) {
        if !self.is_clear(port) {
            return;
        }
        let case = self.cases.entry(port).or_insert_with(|| PortCase {
            record: table.new_record(Part::Rail(table.layout.node(port).clone(), table.layout.rail)),
            ruling: None,
            sighted_with: Vec::new(),
            met: Vec::new(),
            figures: Vec::new(),
        });
        case.record.start_spell(sightings.iter().map(|sample| table.share(sample)).collect());
        let slow = sightings.iter().filter(|sample| !table.scale.is_clearly_good(table.share(sample)));
        case.sighted_with = slow.map(|sample| sample.partner_of(port)).collect();
        case.ruling = None;
    }

    pub(super) fn drop_where(&mut self, is_gone: impl Fn(Port) -> bool) {
        self.cases.retain(|&port, case| case.ruling.is_some() || !is_gone(port));
    }

    /// Books a partner for each open suspect. Those with the fewest retests choose first.
    pub(super) fn plan(&mut self, table: &Table, bookings: &mut Bookings) {
        let mut open: Vec<_> = self.cases.iter_mut().filter(|(_, case)| case.ruling.is_none()).collect();
        open.sort_by_key(|(_, case)| case.record.spell().len());
        for (&port, case) in open {
            if !bookings.is_free(port) {
                continue;
            }
            match bookings.partner_for(&table.layout, port, &case.met, |partner| {
                !table.is_behind_a_slow_switch(partner)
            }) {
                Partner::Chosen(partner) => drop(bookings.book([port, partner], Reason::Port)),
                Partner::Later => {}
                Partner::Nobody => case.ruling = Some(Ruling::Unanswered),
            }
        }
    }

    pub(super) fn record(&mut self, table: &Table, ends: [Port; 2]) {
        let (Some(case), Some(look)) = (self.cases.get_mut(&ends[0]), table.look_at_port(ends)) else {
            return;
        };
        if look != Look::Void {
            case.figures.extend(table.latest_of(ends).map(|sample| sample.raw_share));
        }
        case.met.push(ends[1]);
        case.record.add(look);
    }

    /// Notes which first figures are explained, because the other port of each pair has been bad again or is
    /// known to be at fault.
    pub(super) fn explain(&mut self, is_at_fault: impl Fn(Port) -> bool) {
        let is_bad = |(_, case): &(Port, &PortCase)| case.record.bad_count() > 0 && !case.is_cleared();
        let bad: BTreeSet<_> = self.iter().filter(is_bad).map(|(port, _)| port).collect();
        for case in self.cases.values_mut().filter(|case| case.ruling.is_none()) {
            case.record.is_explained =
                case.sighted_with.iter().all(|partner| bad.contains(partner) || is_at_fault(*partner));
        }
    }

    pub(super) fn rule(&mut self, chance: Chance, patience: Patience) {
        for case in self.cases.values_mut().filter(|case| case.ruling.is_none()) {
            case.ruling = case.rule(chance, patience);
        }
    }
}
