//! The search between nodes: from a pair screen to rails, nodes, switches and uplinks.
//!
//! All rails run at once, all suspects are retested at once, and the nodes that no retest needs load the
//! uplinks meanwhile. So the number of rounds does not grow with the fleet.

mod lanes;
mod ports;
mod screened;
mod uplinks;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fleetramp_model::name::NodeName;

pub use self::lanes::{Lanes, is_on};
pub use self::ports::Ports;
pub use self::screened::Screened;
use self::uplinks::Uplinks;
use crate::batch::{Batch, Job};
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::pairing::{self, ALL_PAIRS_UP_TO};
use crate::reading::{Observed, Reading};
use crate::scores::percent;
use crate::search::{Limit, Part, Search, Test, Verdict, Yardstick};
use crate::stats::mean;

/// Trials across leaves that a lost worker spoiled are run again this often.
const MOST_REPEATS: usize = 2;

/// Rails that run together, and for each the yardstick and the control inside a leaf.
#[derive(Debug)]
pub struct Measure {
    pub lanes: Lanes,
    pub inside: Vec<(Option<Yardstick>, Option<Test>)>,
}

impl Measure {
    /// On the rail where it is lowest, the best job's figure as a share of a pair's inside a leaf, if it falls short.
    fn best_share_pct<'a>(
        &self,
        fleet: &Fleet,
        jobs: impl Iterator<Item = &'a [Observed]> + Clone,
    ) -> Option<f64> {
        let on_rail = |(&rail, (inside, _)): (&usize, &(Option<Yardstick>, _))| {
            let inside = (*inside)?;
            let of_job = |job: &[Observed]| {
                mean(
                    &job.iter()
                        .filter(|flow| is_on(fleet, &flow.trial, rail))
                        .filter_map(|flow| inside.limit.figure(flow))
                        .collect::<Vec<_>>(),
                )
            };
            let best = jobs.clone().filter_map(of_job).reduce(f64::max)?;
            inside.shortfall(best).and(percent(best, inside.reference.value))
        };
        self.lanes.rails.iter().zip(&self.inside).filter_map(on_rail).reduce(f64::min)
    }
}

/// The trials across leaves that are in the current pass, after this many other jobs.
#[derive(Debug)]
enum Across {
    Leaves(Uplinks, usize),
    /// Without a topology, each node of the first half meets one of the second.
    Halves(Vec<NodeName>, usize),
}

#[derive(Debug, Default)]
pub struct Hunt {
    pub search: Search,
    pub class: usize,
    /// Those that the screen covered, in order.
    pub nodes: Vec<NodeName>,
    /// What has yet to run across leaves, the next last.
    pub due: Vec<Measure>,
    across: Option<Across>,
    /// Leaves that have further pairings to run.
    unfinished: Option<Uplinks>,
    repeats: usize,
    /// The pods whose uplinks were held against their peers'.
    pub compared: BTreeSet<usize>,
    /// What the best pairing across leaves gave, where that is less than inside one.
    pub share_across_pct: Option<f64>,
}

impl Hunt {
    pub fn is_done(&self) -> bool {
        self.search.is_done() && self.due.is_empty()
    }

    /// The leaves whose pairs were all slow alike, and whose switch was then cleared. Their ports have yet to be heard.
    pub fn uneven_leaves(&self) -> BTreeSet<usize> {
        let cleared = self.search.closed.iter().filter(|(_, verdict)| *verdict == Verdict::Cleared);
        cleared
            .filter_map(
                |(hearing, _)| {
                    if let Part::Switch { leaf, .. } = hearing.case.part { Some(leaf) } else { None }
                },
            )
            .collect()
    }

    pub fn next_pass(&mut self, fleet: &Fleet, ledger: &Ledger) -> Batch {
        let mut jobs = self.search.next_jobs();
        self.across = self.choose_across(fleet, ledger, &jobs);
        match (&self.across, self.due.last()) {
            (Some(Across::Leaves(uplinks, _)), Some(measure)) => jobs.extend(uplinks.jobs(fleet, measure)),
            (Some(Across::Halves(nodes, _)), Some(measure)) => {
                jobs.extend(pairing::across(nodes).iter().map(|[a, b]| measure.lanes.job(fleet, [a, b])))
            }
            _ if jobs.is_empty() => self.due.clear(),
            _ => {}
        }
        self.search.batch(fleet, jobs)
    }

    /// `None` while the retests need too many of a leaf's nodes, or load uplinks themselves.
    fn choose_across(&mut self, fleet: &Fleet, ledger: &Ledger, jobs: &[Job]) -> Option<Across> {
        let measure = self.due.last()?;
        let is_crossing = |job: &Job| {
            job.iter().any(|trial| {
                fleet.pod(&trial.ranks[0].node) != fleet.pod(&trial.ranks[trial.ranks.len() - 1].node)
            })
        };
        if self.unfinished.is_some() {
            return self
                .unfinished
                .take_if(|_| !jobs.iter().any(is_crossing))
                .map(|uplinks| Across::Leaves(uplinks, jobs.len()));
        }
        let has_topology = self.nodes.iter().any(|node| fleet.pod(node).is_some());
        let engaged: HashSet<_> = jobs.iter().flatten().flat_map(|trial| trial.nodes()).collect();
        let uncleared: HashSet<_> = self
            .search
            .uncleared()
            .filter(|case| !matches!(case.part, Part::Device(..)))
            .flat_map(|case| case.part.nodes())
            .collect();
        let switches: HashSet<_> = self
            .search
            .uncleared()
            .filter_map(|case| if let Part::Switch { leaf, .. } = case.part { Some(leaf) } else { None })
            .chain(self.uneven_leaves())
            .collect();
        let has_sound_leaves = |node: &&NodeName| {
            let is_sound = |&rail: &usize| {
                fleet.rail(node, rail).is_some()
                    && fleet
                        .leaf(node, rail)
                        .is_none_or(|leaf| !switches.contains(&leaf) && !ledger.doubts_leaf(leaf))
            };
            (!has_topology || fleet.pod(node).is_some()) && measure.lanes.rails.iter().all(is_sound)
        };
        let is_fit = |node: &&NodeName| !uncleared.contains(node) && !ledger.is_settled(node);
        let mut pods: BTreeMap<Option<usize>, (usize, Vec<NodeName>)> = BTreeMap::new();
        for node in self.nodes.iter().filter(has_sound_leaves) {
            let (size, free) = pods.entry(fleet.pod(node)).or_default();
            *size += 1;
            free.extend(Some(node).filter(is_fit).filter(|node| !engaged.contains(node)).cloned());
        }
        let is_short = |(size, free): &(usize, Vec<NodeName>)| {
            free.len() < *size && (2 * free.len() < *size || *size <= ALL_PAIRS_UP_TO)
        };
        // Without a topology, any node may be the only one behind a slow uplink.
        if !jobs.is_empty() && (!has_topology || pods.values().any(is_short) || jobs.iter().any(is_crossing))
        {
            return None;
        }
        let mut pods: Vec<_> =
            pods.into_values().map(|(_, free)| free).filter(|free| !free.is_empty()).collect();
        match pods.len() {
            1 if !has_topology && self.nodes.len() > ALL_PAIRS_UP_TO => {
                pods.pop().map(|nodes| Across::Halves(nodes, jobs.len()))
            }
            0 | 1 => None,
            _ => Some(Across::Leaves(Uplinks::new(pods), jobs.len())),
        }
    }

    pub fn observe(&mut self, fleet: &Fleet, ledger: &Ledger, results: &[Vec<Observed>]) {
        self.search.observe(results);
        let Some((across, measure)) = self.across.take().zip(self.due.last()) else { return };
        let (Across::Leaves(_, first) | Across::Halves(_, first)) = across;
        let is_spoilt = results[first..].iter().flatten().any(|flow| flow.reading == Reading::Void);
        if is_spoilt && self.repeats < MOST_REPEATS {
            return self.repeats += 1;
        }
        let cases = match across {
            Across::Leaves(mut uplinks, _) => {
                if uplinks.observe(fleet, measure, &results[first..]) {
                    return self.unfinished = Some(uplinks);
                }
                self.compared
                    .extend(uplinks.compared().filter(|_| !is_spoilt).filter_map(|node| fleet.pod(node)));
                self.share_across_pct =
                    measure.best_share_pct(fleet, uplinks.at_full_load()).or(self.share_across_pct);
                uplinks.cases(fleet, measure)
            }
            Across::Halves(nodes, _) => {
                self.share_across_pct = measure
                    .best_share_pct(fleet, results[first..].iter().map(|job| &job[..]))
                    .or(self.share_across_pct);
                let on_rail = |(&rail, (inside, _)): (&usize, &(Option<Yardstick>, _))| {
                    let pairs = results[first..]
                        .iter()
                        .flatten()
                        .filter(|pair| is_on(fleet, &pair.trial, rail))
                        .collect();
                    Screened::new(
                        fleet,
                        ledger,
                        rail,
                        pairs,
                        inside.map_or(Limit::Dedicated, |stick| stick.limit),
                    )
                };
                let screened: Vec<_> = measure.lanes.rails.iter().zip(&measure.inside).map(on_rail).collect();
                Ports::new(fleet, (&measure.lanes, &screened), &nodes, &HashSet::new(), |_| false).of_paths()
            }
        };
        self.due.pop();
        self.search.add(cases.into_iter().filter(|case| ledger.is_open(case)));
    }
}
