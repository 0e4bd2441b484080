//! The pairs of one rail that were slow although both of their ports are healthy.

use std::collections::BTreeMap;

use fleetramp_model::stats::median;

use super::bookings::Bookings;
use super::layout::Port;
use super::table::{Reason, Table};
use crate::evidence::{Place, SlowFabric};
use crate::judge::Chance;
use crate::locate::Doubt;
use crate::retest::{Decided, Look, Part, Patience, RetestRecord, Ruling, decide};

/// What a slow pair would mean.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Question {
    /// Something between the two ports is slow. Healthy pairs like it give this share of the reference.
    SlowPath { expected: f64 },
    /// One of the only two uplinks is slow.
    BothUplinks,
    /// Most flows across the fabric were slow together. If this one is slow by itself too, that was not for want
    /// of capacity, and these others are slow paths as well.
    SlowAlone { others: Vec<[Port; 2]> },
    /// These ports are on another leaf than the rest of their stated one.
    Miscabled { odd_ports: Vec<Port> },
}

impl Question {
    fn needs_the_fabric_to_itself(&self) -> bool {
        match self {
            Self::SlowAlone { .. } | Self::BothUplinks => true,
            Self::SlowPath { .. } | Self::Miscabled { .. } => false,
        }
    }
}

#[derive(Debug)]
struct PathCase {
    question: Question,
    record: RetestRecord,
    ruling: Option<Ruling>,
    /// This has each of its retests as a share of the screen's reference.
    shares: Vec<f64>,
}

impl PathCase {
    fn is_slow(&self) -> bool {
        self.ruling.is_some_and(|ruling| ruling != Ruling::Cleared)
    }
}

#[derive(Debug, Default)]
pub(super) struct PathSuspects {
    cases: BTreeMap<[Port; 2], PathCase>,
}

fn in_order(mut ends: [Port; 2]) -> [Port; 2] {
    ends.sort();
    ends
}

impl PathSuspects {
    pub(super) fn is_done(&self) -> bool {
        self.cases.values().all(|case| case.ruling.is_some())
    }

    pub(super) fn has(&self, ends: [Port; 2]) -> bool {
        self.cases.contains_key(&in_order(ends))
    }

    pub(super) fn is_slow(&self, ends: [Port; 2]) -> bool {
        self.cases.get(&in_order(ends)).is_some_and(PathCase::is_slow)
    }

    /// Suspects the pair, unless it has been retested already. `sighting` is the share of what was expected that
    /// it gave, if it has run by itself.
    pub(super) fn open(&mut self, table: &Table, ends: [Port; 2], question: Question, sighting: Option<f64>) {
        let ends = in_order(ends);
        let part = match (&question, ends.map(|port| table.layout.leaf(port))) {
            (Question::BothUplinks, [Some(near), Some(far)]) => Part::BothUplinks([near, far]),
            _ => Part::Path(ends.map(|port| table.layout.node(port).clone())),
        };
        self.cases.entry(ends).or_insert_with(|| {
            let mut record = table.new_record(part);
            // One good retest is enough for a path, since it fails no part.
            record.start_spell(Vec::from_iter(sighting.filter(|&share| !table.scale.is_lapse(share))));
            PathCase { question, record, ruling: None, shares: Vec::new() }
        });
    }

    pub(super) fn drop_where(&mut self, is_at_fault: impl Fn(Port) -> bool) {
        self.cases.retain(|ends, case| {
            case.ruling == Some(Ruling::Cleared) || !ends.iter().any(|&port| is_at_fault(port))
        });
    }

    /// Books the open pairs, and says whether there are any. One that needs the fabric to itself goes first.
    pub(super) fn plan(&self, bookings: &mut Bookings) -> bool {
        let open = || self.cases.iter().filter(|(_, case)| case.ruling.is_none());
        if let Some((&ends, _)) = open().find(|(_, case)| case.question.needs_the_fabric_to_itself()) {
            if bookings.pairs.is_empty() {
                bookings.book(ends, Reason::Path);
            }
            return true;
        }
        for (&ends, _) in open() {
            bookings.book(ends, Reason::Path);
        }
        !self.is_done()
    }

    pub(super) fn record(&mut self, table: &Table, ends: [Port; 2], chance: Chance) {
        let Some(case) = self.cases.get_mut(&ends) else { return };
        let expected = if let Question::SlowPath { expected } = case.question { expected } else { 1.0 };
        let sample = table.latest_of(ends).filter(|sample| table.origin(sample).is_none());
        let look = sample.map_or(Some(Look::Void), |sample| {
            table.look(table.share(sample), expected, sample.failure.as_deref())
        });
        let Some(look) = look else { return };
        case.shares.extend(sample.map(|sample| sample.raw_share));
        case.record.add(look);
        let is_doubtful =
            matches!(case.shares[..], [only] if table.scale.deserves_a_second_look(only / expected));
        case.ruling = decide(&case.record, chance, Patience::Usual).filter(|_| !is_doubtful);
        if case.is_slow()
            && let Question::SlowAlone { others } = case.question.clone()
        {
            for ends in others {
                self.open(table, ends, Question::SlowPath { expected: 1.0 }, None);
            }
        }
    }

    /// Says whether two ports of one stated leaf are slow together, which shows that the topology is wrong.
    pub(super) fn contradict_the_topology(&self, table: &Table) -> bool {
        self.cases.iter().any(|(&ends, case)| case.is_slow() && is_inside_a_leaf(table, ends))
    }

    pub(super) fn slow_fabric(&self, table: &Table) -> Vec<SlowFabric> {
        let mut all = Vec::new();
        for (ends, case) in self.cases.iter().filter(|(_, case)| case.is_slow()) {
            let slow: Vec<_> = case
                .shares
                .iter()
                .copied()
                .filter(|&share| table.scale.deserves_a_second_look(share))
                .collect();
            let places = match ends.map(|port| table.layout.leaf(port)) {
                [Some(near), Some(far)] if near != far => {
                    vec![Place::Uplink(near), Place::Uplink(far)]
                }
                _ => vec![Place::Unknown],
            };
            all.extend(
                places.into_iter().filter_map(|place| Some(SlowFabric { place, share: median(&slow)? })),
            );
        }
        all
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        self.cases.values().map(|case| &case.record)
    }

    pub(super) fn decided(&self, table: &Table) -> Vec<(Decided, Option<Doubt>)> {
        let mut all = Vec::new();
        for (ends, case) in &self.cases {
            let Some(ruling) = case.ruling else { continue };
            let odd_ports =
                if let Question::Miscabled { odd_ports } = &case.question { &odd_ports[..] } else { ends };
            let doubt = (ruling.is_confirmed() && is_inside_a_leaf(table, *ends))
                .then(|| Doubt::CabledElsewhere { nodes: table.layout.names(odd_ports), fast_on: None });
            all.push((Decided { record: case.record.clone(), ruling }, doubt));
        }
        all
    }
}

fn is_inside_a_leaf(table: &Table, ends: [Port; 2]) -> bool {
    table.layout.leaf(ends[0]).is_some() && !table.layout.crosses_leaves(ends)
}
