//! The busbw that a healthy fabric would give at each size of job, and why that is less than a pair's.
//!
//! A collective takes one latency for each of its stages, and then the time for its bytes, as in Hockney's model.
//! Both figures come from the ladder of sizes of a healthy reference. Our own rings pass data on as it arrives, so that
//! their latency and their bytes overlap.

use fleetramp_model::result::{LossCause, SizeResult, Tier};
use fleetramp_model::round::Trial;
use fleetramp_model::workload::{Collective, Traffic};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::fleet::Fleet;
use crate::judge::Judge;
use crate::scores::fabric_share;

/// The latency and the bandwidth are fitted in turn. Each pass cuts the error by the ratio of the two sizes.
const FITTING_PASSES: usize = 32;

/// A job's size, and what it runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Job {
    pub collective: Collective,
    pub nodes: usize,
    pub ranks: usize,
    /// Each rank passes data on as it arrives, as our own backends do.
    pub cuts_through: bool,
}

impl Job {
    pub(crate) fn of(fleet: &Fleet, trial: &Trial) -> Self {
        let is_our_own = |traffic: &Traffic| traffic.backend.properties().library.is_none();
        Self {
            collective: fleet.plan.collective,
            nodes: trial.nodes().count(),
            ranks: trial.ranks.len(),
            cuts_through: !fleet.is_simulated && trial.workload.traffic().is_some_and(is_our_own),
        }
    }

    /// Returns two bounds on its time, each as a number of latencies and a number of bytes. A ring that cuts through is
    /// done once the link has carried all its bytes, and once a node's first chunks have made all their stages.
    fn bounds(self, size_bytes: u64) -> [(f64, f64); 2] {
        let bytes = self.crossing_bytes(size_bytes);
        if self.cuts_through && self.collective.is_a_ring_of_chunks() {
            // Only one of this many steps from rank to rank leaves the node.
            let ranks_on_a_node = self.ranks / self.nodes;
            let stages = self.collective.stages(self.ranks).div_ceil(ranks_on_a_node) as f64;
            [(0.0, bytes), (stages, bytes / stages)]
        } else {
            [(self.collective.stages(self.nodes) as f64, bytes); 2]
        }
    }

    /// Returns the bytes that busbw counts, and that cross the fabric.
    fn crossing_bytes(self, size_bytes: u64) -> f64 {
        let crossing = fabric_share(self.collective, self.ranks, self.ranks / self.nodes);
        size_bytes as f64 * self.collective.bus_factor(self.ranks) * crossing
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LinkModel {
    /// Each stage of a collective takes this long, whatever its size.
    pub latency_s: f64,
    pub bytes_per_s: f64,
    /// Healthy links differ from each other by this share, as a standard deviation.
    pub spread: f64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Prediction {
    pub busbw: f64,
    /// Of the losses that the prediction allows for, this is the largest.
    pub main_cause: LossCause,
}

impl LinkModel {
    /// Fits the latency to the smallest size and the bandwidth to the largest. Given only one size, it takes the latency
    /// to be zero.
    pub(crate) fn fit(job: Job, sizes: &[SizeResult]) -> Option<Self> {
        let (small, large) = (sizes.first()?, sizes.last()?);
        let bandwidth_at = |latency_s: f64| {
            let needs = job
                .bounds(large.size_bytes)
                .map(|(stages, bytes)| bytes / (large.time_s - stages * latency_s));
            needs[0].max(needs[1])
        };
        let latency_at = |bytes_per_s: f64| {
            let [(_, all_bytes), (stages, bytes)] = job.bounds(small.size_bytes);
            // Where even the smallest size fills the link, its stages could hide any latency, and none is assumed.
            let beyond_the_bytes_s = small.time_s - all_bytes / bytes_per_s;
            ((small.time_s - bytes / bytes_per_s) / stages).min(beyond_the_bytes_s).max(0.0)
        };
        let passes = if large.size_bytes > small.size_bytes && large.time_s > small.time_s {
            FITTING_PASSES
        } else {
            0
        };
        let latency_s = (0..passes).fold(0.0, |latency_s, _| latency_at(bandwidth_at(latency_s)));
        let bytes_per_s = bandwidth_at(latency_s);
        (bytes_per_s.is_finite() && bytes_per_s > 0.0).then_some(Self { latency_s, bytes_per_s, spread: 0.0 })
    }

    /// Predicts a job on a fabric whose design leaves it this share of its links' bandwidth.
    pub(crate) fn predict(self, job: Job, size_bytes: u64, design_share: f64) -> Prediction {
        let busbw = |job: Job, share: f64| {
            let times = job
                .bounds(size_bytes)
                .map(|(stages, bytes)| stages * self.latency_s + bytes / (self.bytes_per_s * share));
            let time_s = times[0].max(times[1]);
            size_bytes as f64 * job.collective.bus_factor(job.ranks) / time_s
        };
        let crossing_busbw =
            |job: Job| busbw(job, 1.0) * fabric_share(job.collective, job.ranks, job.ranks / job.nodes);
        let pair = Job { nodes: 2, ranks: 2 * job.ranks / job.nodes, ..job };
        let spread_share = 1.0 - self.spread * (slowest_of(job.nodes) - slowest_of(2));
        let shares = [
            (LossCause::Latency, crossing_busbw(job) / crossing_busbw(pair)),
            (LossCause::Design, design_share),
            (LossCause::Spread, spread_share),
        ];
        let main_cause = shares
            .into_iter()
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(LossCause::Latency, |(cause, _)| cause);
        Prediction { busbw: busbw(job, design_share.min(spread_share)), main_cause }
    }
}

/// Returns by how many standard deviations the slowest of this many like parts is expected to be under their mean,
/// by Blom's formula.
fn slowest_of(parts: usize) -> f64 {
    Normal::standard().inverse_cdf((parts as f64 - 0.375) / (parts as f64 + 0.25))
}

/// Returns the share of its links' bandwidth that the tier leaves to a job which fills one side after another. A
/// ring leaves each side once, and in an alltoall every node sends to all those outside.
pub(crate) fn share_left_by(tier: &Tier, job: Job, drives_all_rails: bool) -> f64 {
    let inside = tier.nodes_in_each.max(1);
    if job.nodes <= inside {
        return 1.0;
    }
    let load = if job.collective.sends_from_every_rank() {
        (inside * (job.nodes - inside)) as f64 / (job.nodes - 1) as f64
    } else {
        1.0
    };
    let flows = if drives_all_rails { inside } else { tier.flows_in_each };
    (flows as f64 / tier.oversubscription / load).min(1.0)
}

impl Prediction {
    /// Says why a step with this busbw has only this efficiency. The prediction explains that if the step is near
    /// it, and has lost less beyond it than up to it.
    pub(crate) fn loss_cause(self, judge: Judge, busbw: f64, efficiency_pct: f64) -> Option<LossCause> {
        let of_predicted_pct = 100.0 * busbw / self.busbw;
        let is_explained = !judge.is_under_knee(of_predicted_pct)
            && 2.0 * (100.0 - of_predicted_pct) < 100.0 - efficiency_pct;
        judge.is_a_notable_loss(efficiency_pct).then_some(if is_explained {
            self.main_cause
        } else {
            LossCause::Unexplained
        })
    }

    /// Says in a sentence what was predicted, and what the loss is.
    pub(crate) fn in_words(busbw: f64, cause: LossCause) -> String {
        let predicted = fleetramp_model::units::show_bandwidth(busbw);
        match cause {
            LossCause::Latency => {
                format!("The loss is latency, as expected at this size: {predicted} was predicted.")
            }
            LossCause::Design => {
                format!(
                    "The loss is the fabric's design: it crosses an oversubscribed tier, and {predicted} was predicted."
                )
            }
            LossCause::Spread => {
                format!("The slowest of so many healthy links sets the pace: {predicted} was predicted.")
            }
            LossCause::Fault | LossCause::Unexplained => {
                format!("Neither latency nor the known design explains the loss: {predicted} was predicted.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::{Plan, Profile};
    use fleetramp_model::result::TierKind;

    use super::*;

    fn job(collective: Collective, nodes: usize) -> Job {
        Job { collective, nodes, ranks: nodes, cuts_through: false }
    }

    fn size(size_bytes: u64, time_s: f64) -> SizeResult {
        SizeResult { size_bytes, time_s, algbw_bytes_per_s: 0.0, busbw_bytes_per_s: 0.0 }
    }

    #[test]
    fn a_ring_that_cuts_through_hides_its_latency_until_that_outlasts_its_bytes() {
        let of_two =
            |nodes| Job { ranks: 2 * nodes, cuts_through: true, ..job(Collective::AllReduce, nodes) };
        // At 1 s and 100 bytes a second, the small size takes three stages and 0.5 s, and the large one 18 s.
        let model = LinkModel::fit(of_two(2), &[size(100, 3.5), size(1200, 18.0)]).unwrap();
        assert_eq!((model.latency_s, model.bytes_per_s), (1.0, 100.0));
        let time_s = |nodes: usize| {
            1200.0 * Collective::AllReduce.bus_factor(2 * nodes)
                / model.predict(of_two(nodes), 1200, 1.0).busbw
        };
        // Four nodes send 2,100 bytes. Twelve take 23 stages, after the 100 bytes of their first chunks.
        assert_eq!([4, 12].map(|nodes| time_s(nodes).round()), [21.0, 24.0]);
    }

    #[test]
    fn a_ring_pays_a_pairs_latency_at_each_of_its_stages() {
        // Two stages of 1 s each, and 100 bytes a second.
        let model =
            LinkModel::fit(job(Collective::AllReduce, 2), &[size(100, 3.0), size(800, 10.0)]).unwrap();
        assert_eq!((model.latency_s, model.bytes_per_s), (1.0, 100.0));

        // Four nodes take six stages, and 12 s for 1,200 bytes.
        let prediction = model.predict(job(Collective::AllReduce, 4), 800, 1.0);
        assert_eq!((prediction.busbw, prediction.main_cause), (1200.0 / 18.0, LossCause::Latency));
        let judge = Judge::of(&Plan::new(Profile::Quick, Vec::new(), 1));
        let cause = |busbw: f64| prediction.loss_cause(judge, busbw, 100.0 * busbw / 80.0);
        assert_eq!(
            [79.0, 66.0, 55.0].map(cause),
            [None, Some(LossCause::Latency), Some(LossCause::Unexplained)]
        );
    }

    #[test]
    fn an_oversubscribed_tier_holds_back_an_alltoall_and_not_a_ring() {
        let tier = Tier {
            uplinks_of: TierKind::Leaf,
            class: String::new(),
            rails: Vec::new(),
            nodes_in_each: 8,
            flows_in_each: 8,
            bisection_bytes_per_s: 0.0,
            oversubscription: 4.0,
        };
        let left = |collective, nodes| share_left_by(&tier, job(collective, nodes), false);
        assert_eq!([left(Collective::AllReduce, 64), left(Collective::Alltoall, 8)], [1.0, 1.0]);
        // Each of a leaf's nodes sends 9 of its 16 shares outside, and the uplink has room for two nodes.
        assert_eq!(left(Collective::Alltoall, 17), 2.0 / (8.0 * 9.0 / 16.0));
    }
}
