//! The definitions of the scores. `docs/ramps.md` gives the reasons for them.

use std::collections::BTreeMap;

use fleetramp_model::outcome::{ComputeFigures, SizePoint};
use fleetramp_model::result::{Scores, SizeResult, Step, StepState};
use fleetramp_model::workload::{Collective, Precision};

use crate::stats::mean;

pub fn bandwidths(collective: Collective, ranks: usize, point: &SizePoint) -> SizeResult {
    let algbw = point.size_bytes as f64 / point.median_s;
    SizeResult {
        size_bytes: point.size_bytes,
        time_s: point.median_s,
        algbw_bytes_per_s: algbw,
        busbw_bytes_per_s: algbw * collective.bus_factor(ranks),
    }
}

/// The share of busbw that crosses the fabric. It is 1 but for `alltoall`, where a rank's
/// exchanges with its own node do not.
pub fn fabric_share(collective: Collective, ranks: usize, ranks_per_node: usize) -> f64 {
    match collective {
        Collective::Alltoall => (ranks - ranks_per_node) as f64 / (ranks - 1) as f64,
        _ => 1.0,
    }
}

/// The busbw of each further byte between the two largest sizes. Latency does not affect it.
pub fn marginal_busbw(sizes: &[SizeResult]) -> Option<f64> {
    let [.., small, large] = sizes else { return None };
    let factor = large.busbw_bytes_per_s / large.algbw_bytes_per_s;
    let more_bytes = large.size_bytes.saturating_sub(small.size_bytes) as f64;
    (large.time_s > small.time_s && more_bytes > 0.0)
        .then(|| factor * more_bytes / (large.time_s - small.time_s))
}

pub fn percent(figure: f64, reference: f64) -> Option<f64> {
    (reference > 0.0).then(|| 100.0 * figure / reference)
}

/// The lower efficiency of the last step, at most 100. A mean over the steps would hide a cliff at
/// the end, and an earlier step cannot stand in for a last one that was not measured.
pub fn scalability_score(steps: &[&Step]) -> Option<f64> {
    let counted: Vec<_> = steps.iter().filter(|step| step.state != StepState::Skipped).collect();
    let [_, .., last] = counted[..] else { return None };
    last.efficiency_pct().filter(|_| last.state == StepState::Measured).map(|pct| pct.min(100.0))
}

/// The first step under the threshold.
pub fn knee<'a>(steps: &[&'a Step], knee_pct: f64) -> Option<&'a Step> {
    steps.iter().copied().find(|step| step.efficiency_pct().is_some_and(|pct| pct < knee_pct))
}

/// A device's scorecard. A CPU device has no power or thermal term, so the composite's other
/// weights, 0.35 and 0.35, are rescaled to a half each.
pub fn scorecard(figures: &BTreeMap<Precision, ComputeFigures>) -> Scores {
    let weight = |precision| match precision {
        Precision::Fp64 => 2.0,
        Precision::Fp32 => 1.0,
        Precision::Tf32 | Precision::Fp16 | Precision::Bf16 => 0.5,
        Precision::Fp8 | Precision::Int8 => 0.25,
    };
    let tops = figures.iter().map(|(&precision, figures)| weight(precision) * figures.flops_per_s / 1e12);
    let compute = tops.reduce(|a, b| a + b);
    let steadiness = figures.values().filter_map(|figures| Some((100.0 - 3.0 * figures.cv_pct?).max(0.0)));
    let stability = mean(&steadiness.collect::<Vec<_>>());
    let composite =
        compute.map(|compute| compute * stability.map_or(1.0, |stability| 0.5 + stability / 200.0));
    Scores { compute, stability, composite }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(size_bytes: u64, median_s: f64) -> SizePoint {
        SizePoint { size_bytes, iterations: 3, median_s, fastest_s: median_s }
    }

    #[test]
    fn busbw_has_the_factors_of_nccl_tests() {
        let busbw = |collective| bandwidths(collective, 8, &point(800, 2.0)).busbw_bytes_per_s;
        let all: Vec<_> = Collective::ALL.iter().map(|&collective| busbw(collective)).collect();
        assert_eq!(all, [700.0, 350.0, 350.0, 350.0, 400.0, 400.0]);
    }

    #[test]
    fn marginal_bandwidth_leaves_latency_out() {
        // 100 bytes a second, after 5 s of latency.
        let sizes =
            [point(100, 6.0), point(400, 9.0)].map(|point| bandwidths(Collective::Sendrecv, 2, &point));
        assert_eq!(marginal_busbw(&sizes), Some(100.0));
        assert_eq!(marginal_busbw(&sizes[..1]), None);
    }

    #[test]
    fn the_scorecard_weighs_precisions_and_steadiness() {
        let figures = |flops_per_s, cv| ComputeFigures {
            flops_per_s,
            fastest_flops_per_s: flops_per_s,
            cv_pct: Some(cv),
            verified_products: 1,
        };
        let card = scorecard(
            &[(Precision::Fp64, figures(1e12, 0.0)), (Precision::Fp32, figures(2e12, 50.0))].into(),
        );
        assert_eq!(card, Scores { compute: Some(4.0), stability: Some(50.0), composite: Some(3.0) });
        assert_eq!(scorecard(&BTreeMap::new()), Scores::default());
    }
}
