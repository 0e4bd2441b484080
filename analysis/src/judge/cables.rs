//! What it takes to blame a part above the leaves, and to distrust the routes.

use fleetramp_model::stats::mean;

use super::Scale;

/// A part needs this many slow flows that nothing else explains.
const LEAST_FLOWS: usize = 4;
/// They have to come from this many rounds, each with other partners.
const LEAST_ROUNDS: usize = 3;
/// Freak figures and other people's traffic may slow this share of the flows.
const MOST_FREAKS_SHARE: f64 = 0.01;
/// On a small fabric they may slow this many.
const MOST_FREAKS: usize = 2;
/// Two means differ if they are this many standard errors apart.
const MEAN_SIGMAS: f64 = 4.0;

/// Says whether slow flows with these shares, from this many rounds, are enough.
pub(crate) fn have_confirmed(scale: Scale, shares: &[f64], rounds: usize) -> bool {
    shares.len() >= LEAST_FLOWS && rounds >= LEAST_ROUNDS && scale.are_slow_beyond_doubt(shares)
}

/// Says whether so many flows that were far too slow, and that no part explains, show the routes to be wrong.
pub(crate) fn contradict_the_routes(unexplained: usize, flows: usize) -> bool {
    unexplained > MOST_FREAKS && unexplained as f64 > MOST_FREAKS_SHARE * flows as f64
}

/// Says whether one crossing's mean flow is far under another's. Flows that collide at random differ widely, so
/// the difference also has to be beyond what that could give.
pub(crate) fn is_mean_slow(scale: Scale, own: &[f64], best: &[f64]) -> bool {
    let mean_and_variance = |shares: &[f64]| {
        let middle = mean(shares)?;
        let squares: Vec<_> = shares.iter().map(|share| (share - middle).powi(2)).collect();
        Some((middle, mean(&squares)? / shares.len() as f64))
    };
    mean_and_variance(own).zip(mean_and_variance(best)).is_some_and(|(own, best)| {
        scale.is_lapse(own.0 / best.0) && best.0 - own.0 > MEAN_SIGMAS * (own.1 + best.1).sqrt()
    })
}
