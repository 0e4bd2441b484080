//! The busbw that a healthy fabric would give at each size of job, and why that is less than a pair's.
//!
//! A collective takes one latency for each of its stages, and then the time for its bytes, as in Hockney's model.
//! Both figures come from the ladder of sizes of a healthy reference.

use fleetramp_model::result::{LossCause, SizeResult, Tier};
use fleetramp_model::workload::Collective;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::judge::Judge;
use crate::scores::fabric_share;

/// A job's size, and what it runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Job {
    pub collective: Collective,
    pub nodes: usize,
    pub ranks: usize,
}

impl Job {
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
    /// Draws a line through the smallest size and the largest. Given only one, it takes the latency to be zero.
    pub(crate) fn fit(job: Job, sizes: &[SizeResult]) -> Option<Self> {
        let [small, large] =
            [sizes.first()?, sizes.last()?].map(|size| (job.crossing_bytes(size.size_bytes), size.time_s));
        let fixed_s = if large.0 > small.0 && large.1 > small.1 {
            (small.1 - small.0 * (large.1 - small.1) / (large.0 - small.0)).max(0.0)
        } else {
            0.0
        };
        let bytes_per_s = large.0 / (large.1 - fixed_s);
        let latency_s = fixed_s / job.collective.stages(job.nodes) as f64;
        (bytes_per_s.is_finite() && bytes_per_s > 0.0 && latency_s.is_finite()).then_some(Self {
            latency_s,
            bytes_per_s,
            spread: 0.0,
        })
    }

    /// Predicts a job on a fabric whose design leaves it this share of its links' bandwidth.
    pub(crate) fn predict(self, job: Job, size_bytes: u64, design_share: f64) -> Prediction {
        let busbw = |job: Job, share: f64| {
            let time_s = job.collective.stages(job.nodes) as f64 * self.latency_s
                + job.crossing_bytes(size_bytes) / (self.bytes_per_s * share);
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
        Job { collective, nodes, ranks: nodes }
    }

    #[test]
    fn a_ring_pays_a_pairs_latency_at_each_of_its_stages() {
        // Two stages of 1 s each, and 100 bytes a second.
        let size = |size_bytes, time_s| SizeResult {
            size_bytes,
            time_s,
            algbw_bytes_per_s: 0.0,
            busbw_bytes_per_s: 0.0,
        };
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
