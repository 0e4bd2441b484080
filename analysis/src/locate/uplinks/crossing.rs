//! What one pairing of two leaves gave on one rail.

use fleetramp_model::stats::{mean, median};

use super::sides::Pairing;
use crate::locate::ports::{Port, Table};
use crate::trial_result::{Failure, TrialResult};

/// One flow of a pairing, as it was planned.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Flow<'a> {
    pub ends: [Port; 2],
    /// Both of its ports are trusted, so its figure tells of the uplinks.
    pub is_judged: bool,
    pub result: &'a TrialResult,
}

#[derive(Debug, Clone)]
pub(super) struct Crossing {
    pub pairing: Pairing,
    pub flow_count: usize,
    /// It has all the flows of a full load, and no retest lightened that on another rail.
    pub is_at_full_load: bool,
    /// This is the mean busbw of the judged flows. Slow ports leave more to those, so it may be too high.
    pub busbw: f64,
    /// This may be too low instead, so it is the one that may become a reference. Flows that a wrong topology
    /// kept inside one leaf do not raise it.
    pub cautious_busbw: f64,
    /// This has each judged flow, with its share of what a pair inside a leaf gives.
    pub shares: Vec<([Port; 2], f64)>,
    /// Some flow got far more than a judged one, as it would not on an uplink that they share evenly.
    pub is_uneven: bool,
    /// Most of the judged flows failed, and no rank is known to be the cause.
    pub failure: Option<Failure>,
}

impl Crossing {
    /// Returns `None` if no judged flow gave a result.
    pub(super) fn new(
        table: &Table,
        pairing: Pairing,
        is_at_full_load: bool,
        flows: &[Flow],
    ) -> Option<Self> {
        let bottleneck = table.threshold.bottleneck().across_uplink();
        let judged = || flows.iter().filter(|flow| flow.is_judged);
        let all: Vec<_> = flows.iter().filter_map(|flow| flow.result.busbw(bottleneck)).collect();
        let measured: Vec<_> = judged().filter_map(|flow| flow.result.busbw(bottleneck)).collect();
        let failures: Vec<_> = judged()
            .filter_map(|flow| flow.result.failure())
            .filter(|failure| failure.origin.is_none())
            .collect();
        let failure = (failures.len() > measured.len()).then(|| failures[0].clone());
        let busbw = if failure.is_some() { 0.0 } else { mean(&measured)? };
        let samples = judged().filter_map(|flow| table.latest_of(flow.ends));
        // Slow ports lower the mean of all flows, which matters only where the flows share what the uplink has.
        let shares: Vec<_> = samples
            .filter(|sample| sample.failure.is_none() || failure.is_some())
            .map(|sample| (sample.ends, sample.raw_share))
            .collect();
        let is_shared = shares.iter().any(|&(_, share)| table.scale.is_lapse(share));
        let bounds = [median(&measured), mean(&all).filter(|_| is_shared)];
        let (least, most) = (measured.iter().copied().reduce(f64::min), all.iter().copied().reduce(f64::max));
        Some(Self {
            is_uneven: least.zip(most).is_some_and(|(least, most)| table.scale.is_deep_lapse(least / most)),
            pairing,
            flow_count: flows.len(),
            is_at_full_load: is_at_full_load && all.len() == flows.len(),
            busbw,
            cautious_busbw: bounds.into_iter().flatten().fold(busbw, f64::min),
            shares,
            failure,
        })
    }

    /// Returns the mean flow as a share of what a pair inside a leaf gives.
    pub(super) fn share_of_inside(&self) -> f64 {
        mean(&self.shares.iter().map(|&(_, share)| share).collect::<Vec<_>>()).unwrap_or(0.0)
    }

    /// Says whether the uplinks let a flow through at full speed, so that the other flows tell of their ports.
    pub(super) fn has_a_fast_flow(&self, table: &Table) -> bool {
        self.shares.len() == 1 || self.shares.iter().any(|&(_, share)| table.scale.is_clearly_good(share))
    }

    /// Returns the flow whose figure is in the middle.
    pub(super) fn typical_flow(&self) -> Option<([Port; 2], f64)> {
        let mut shares = self.shares.clone();
        shares.sort_by(|a, b| a.1.total_cmp(&b.1));
        shares.get(shares.len().saturating_sub(1) / 2).copied()
    }
}
