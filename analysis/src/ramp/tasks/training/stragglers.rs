//! The devices that the other ranks of a training step wait for. Each rank times its own products.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetramp_model::measurement::{Bottleneck, TRAINING_FLOPS};
use fleetramp_model::round::Rank;

use crate::fleet::{DeviceId, Fleet};
use crate::judge::Judge;
use crate::retest::{Part, Suspect, Test};
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

/// One rank of one of the trials.
#[derive(Clone, Copy)]
struct RankFigure {
    trial: usize,
    rank: usize,
    /// This is 0 for the rank that a failure came from.
    flops_per_s: f64,
}

/// Returns the devices whose compute is slow beside that of like devices, or whose rank failed, in these like
/// trials. Each is retested in the trial that showed it, since its pace depends on the traffic beside it.
pub(in crate::ramp::tasks) fn find(fleet: &Fleet, results: &[&TrialResult]) -> Vec<Suspect> {
    let device_of = |rank: &Rank| DeviceId::new(&rank.node, rank.device.unwrap_or_default());
    let mut by_model: BTreeMap<_, Vec<RankFigure>> = BTreeMap::new();
    for (trial, result) in results.iter().enumerate() {
        let failure = result.failure().filter(|_| result.may_have_failed_in_hardware());
        for (rank, place) in result.trial.ranks.iter().enumerate() {
            let has_failed = failure.is_some_and(|failure| failure.origin.as_ref() == Some(place));
            let Some(flops_per_s) = result.flops_of_rank(rank).or(has_failed.then_some(0.0)) else {
                continue;
            };
            let device = fleet.device(&device_of(place));
            by_model.entry((&device.model, device.kind)).or_default().push(RankFigure {
                trial,
                rank,
                flops_per_s,
            });
        }
    }

    let groups: Vec<Arc<TrialGroup>> =
        results.iter().map(|result| Arc::new(vec![result.trial.clone()])).collect();
    let test = |figure: &RankFigure| Test::of_rank(groups[figure.trial].clone(), figure.rank);
    let mut suspects = BTreeMap::new();
    for ((_, kind), figures) in by_model {
        let speeds: Vec<_> =
            figures.iter().map(|figure| figure.flops_per_s).filter(|&flops| flops > 0.0).collect();
        let bottleneck = Bottleneck::of_device(kind, &TRAINING_FLOPS);
        let Some(threshold) = Judge::of(&fleet.plan).against_peers(&speeds, bottleneck) else { continue };
        let distance = |figure: &&RankFigure| (figure.flops_per_s - threshold.reference()).abs().to_bits();
        let Some(typical) = figures.iter().min_by_key(distance) else { continue };
        for figure in figures.iter().filter(|figure| threshold.is_slow(figure.flops_per_s)) {
            let device = device_of(&results[figure.trial].trial.ranks[figure.rank]);
            suspects.entry(device.clone()).or_insert_with(|| Suspect {
                part: Part::Device(device),
                metric: &TRAINING_FLOPS,
                tests: vec![test(figure)],
                control: test(typical),
                threshold: Some(threshold),
                first_share: figure.flops_per_s / threshold.reference(),
                figures_screened: figures.len(),
            });
        }
    }
    suspects.into_values().collect()
}
