//! What it takes to blame a part above the leaves, and to distrust the routes.

use fleetramp_model::stats::{mean, median};
use fleetramp_model::topology::{CableId, SwitchGraph, SwitchId};

use super::Scale;

/// A part needs this many slow flows that nothing else explains, from this many rounds.
const LEAST_FLOWS_AND_ROUNDS: (usize, usize) = (4, 3);
/// It needs these once any flow has contradicted the routes, since collisions may then have slowed its own too.
const LEAST_AFTER_A_CONTRADICTION: (usize, usize) = (7, 5);
/// Freak figures and other people's traffic may slow this share of the flows.
const MOST_FREAKS_SHARE: f64 = 0.01;
/// On a small fabric they may slow this many.
const MOST_FREAKS: usize = 2;
/// Two means differ if they are this many standard errors apart.
const MEAN_SIGMAS: f64 = 4.0;
/// A cable that has lost lanes, or come up at an older speed, has at most this share of its neighbours' rate.
const NARROWED_SHARE: f64 = 0.75;

/// Returns the switch's cables upwards that the topology shows at a far lower rate than its typical one.
pub(crate) fn narrowed_cables(graph: &SwitchGraph, switch: SwitchId) -> impl Iterator<Item = CableId> {
    let rate = |cable| graph.cable(cable).gigabits_per_s();
    let typical = median(&graph.cables_up(switch).filter_map(rate).collect::<Vec<_>>()).unwrap_or(0.0);
    graph
        .cables_up(switch)
        .filter(move |&cable| rate(cable).is_some_and(|own| own <= NARROWED_SHARE * typical))
}

/// Says whether slow flows with these shares, from this many rounds, are enough.
pub(crate) fn have_confirmed(scale: Scale, shares: &[f64], rounds: usize, contradictions: usize) -> bool {
    let (least_flows, least_rounds) =
        if contradictions > 0 { LEAST_AFTER_A_CONTRADICTION } else { LEAST_FLOWS_AND_ROUNDS };
    shares.len() >= least_flows && rounds >= least_rounds && scale.are_slow_beyond_doubt(shares)
}

/// Says whether a switch's cables that were fast in both directions show that its slow ones are faults of their own.
pub(crate) fn vouch_for_a_switch(healthy_cables: usize, slow_cables: usize) -> bool {
    slow_cables == 1 || healthy_cables >= slow_cables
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
