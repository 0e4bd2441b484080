//! The traffic in a turn of the soak, against its own start, the last step and `--min-busbw`.

use std::time::Duration;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::soak::SoakSeries;
use fleetramp_model::units::show_bandwidth;

use super::fall::Fall;
use super::series::Series;
use crate::fleet::{Class, Fleet};
use crate::judge::Judge;
use crate::judge::limits::misses;
use crate::judge::soak::{Against, status_if_unexplained};
use crate::links::{bottleneck_between_nodes, bottleneck_inside_node};
use crate::ramp::state::RampState;
use crate::scores::percent;
use crate::trial_result::TrialResult;
use crate::trials::is_inside_one_node;

pub(super) struct JudgedTraffic {
    pub series: SoakSeries,
    pub fall: Option<Fall>,
    pub missed_limit: Option<Finding>,
}

/// How far the soak's traffic can be compared with the last step's.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Likeness {
    /// It fills the same links, so it should be as fast.
    Same,
    /// Its fewer GPUs drive this share of the rails.
    FewerRails(f64),
    /// A healthy fleet may well give less, since the soak has other ranks or fewer cores for them.
    Unlike,
}

/// A figure that each stretch is held against.
struct Bar {
    busbw: f64,
    name: &'static str,
    against: Against,
    /// A stretch that is under it gives the run this status, unless a search explains it.
    status: Status,
}

/// What competes with the traffic for the cores that drive it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Company {
    None,
    ProductsOnItsCores,
    ProductsOnItsGpus,
}

pub(super) fn judge(
    state: &RampState,
    class: &Class,
    result: &TrialResult,
    turn: Duration,
    company: Company,
) -> Option<JudgedTraffic> {
    let shares_cores = company == Company::ProductsOnItsCores;
    let (fleet, slices) = (&state.fleet, result.busbw_series());
    let series = Series::new(if slices.is_empty() { vec![result.sustained_figure()?] } else { slices }, turn);
    let last_step = last_step_of(state, class, result);
    // A link that has collapsed would look CPU-bound, so the last step decides.
    let own_bottleneck = bottleneck(fleet, class, last_step.unwrap_or(result));
    let bottleneck = if shares_cores { Bottleneck::Cpu } else { own_bottleneck };
    let likeness = match last_step {
        Some(step) if company == Company::None => likeness(class, result, step, bottleneck),
        Some(_) | None => Likeness::Unlike,
    };

    let status = status_if_unexplained(bottleneck);
    let last_busbw = last_step.and_then(TrialResult::figure);
    let (expected, expected_status) = match likeness {
        Likeness::Same => (last_busbw, status),
        Likeness::FewerRails(share) => (last_busbw.map(|busbw| busbw * share), status),
        // This is still worth a search, since a link may have slowed just before the soak.
        Likeness::Unlike => (last_busbw.filter(|_| !is_inside_one_node(&result.trial)), Status::Pass),
    };
    let mut bars = vec![Bar { busbw: series.level(), name: "its start", against: Against::OwnStart, status }];
    let against = Against::OtherConditions;
    bars.extend(expected.map(|busbw| Bar {
        busbw,
        name: "what the last step gave",
        against,
        status: expected_status,
    }));
    if !shares_cores {
        // Stalls that are there from the start lower every stretch alike.
        bars.push(Bar { busbw: result.figure()?, name: "its median iteration's rate", against, status });
    }

    let name = format!("The traffic on {}", fold(result.trial.nodes()));
    let fall = worst_fall(Judge::of(&fleet.plan), &name, &series, &bars, bottleneck);
    let course = fall.as_ref().filter(|fall| fall.status > Status::Pass).map(|fall| fall.course);
    let limit = fleet.plan.limits.min_busbw_bytes_per_s.zip(last_busbw);
    Some(JudgedTraffic {
        series: series.entry(
            "traffic".into(),
            &BUSBW,
            expected.filter(|_| likeness != Likeness::Unlike),
            course,
        ),
        fall,
        missed_limit: limit.and_then(|(limit, last)| check_limit(result, &series, limit, last, likeness)),
    })
}

/// Returns the latest collective that the soak's first node was measured in, if it is of the same stage.
fn last_step_of<'a>(state: &'a RampState, class: &Class, soak: &TrialResult) -> Option<&'a TrialResult> {
    let collectives = state.steps.of_class(class.id).flat_map(|step| &step.collectives);
    let mut like = collectives.filter(|step| {
        is_inside_one_node(&step.trial) == is_inside_one_node(&soak.trial)
            && step.trial.nodes().any(|node| *node == soak.trial.ranks[0].node)
    });
    like.rfind(|step| step.is_measured())
}

fn bottleneck(fleet: &Fleet, class: &Class, result: &TrialResult) -> Bottleneck {
    if is_inside_one_node(&result.trial) {
        bottleneck_inside_node(fleet, &result.trial, &BUSBW)
    } else {
        bottleneck_between_nodes(fleet, class, class.main_rail(), &[result])
    }
}

fn likeness(class: &Class, soak: &TrialResult, step: &TrialResult, bottleneck: Bottleneck) -> Likeness {
    let (soak, step) = (&soak.trial, &step.trial);
    if soak.ranks == step.ranks {
        Likeness::Same
    } else if is_inside_one_node(soak) || soak.nodes().count() > step.nodes().count() {
        Likeness::Unlike
    } else if class.ranks_need_own_gpu() {
        // With fewer rails than GPUs, the soak's GPU may be far from any port.
        let share = (soak.ranks.len() / soak.nodes().count()) as f64 / class.device_count as f64;
        if class.rail_count >= class.device_count { Likeness::FewerRails(share) } else { Likeness::Unlike }
    } else if bottleneck.is_bound_by_cores() {
        Likeness::Unlike
    } else {
        // A ring crosses each node's link once, however many ranks the node has.
        Likeness::Same
    }
}

/// Returns the fall that weighs most. Among equals, that is the one under the earliest bar.
fn worst_fall(
    judge: Judge,
    name: &str,
    series: &Series,
    bars: &[Bar],
    bottleneck: Bottleneck,
) -> Option<Fall> {
    let noise_pct = series.noise_pct();
    let fall_under = |bar: &Bar| {
        let is_low = |stretch: usize| {
            let kept = percent(series.stretches[stretch], bar.busbw);
            kept.is_some_and(|pct| judge.has_fallen(pct, noise_pct, bar.against, bottleneck))
        };
        Some(Fall::new(
            name,
            percent(series.lowest(), bar.busbw)?,
            bar.name,
            series.course(is_low)?,
            bar.status,
        ))
    };
    bars.iter().rev().filter_map(fall_under).max_by_key(|fall| fall.status)
}

/// Holds the lowest stretch to `--min-busbw`. The user's limit is for the last step's ranks, so other ranks
/// have to keep the same share of their own start as the limit is of that step.
fn check_limit(
    result: &TrialResult,
    series: &Series,
    limit: f64,
    last_step: f64,
    likeness: Likeness,
) -> Option<Finding> {
    let share = match likeness {
        Likeness::Same => 1.0,
        Likeness::FewerRails(_) | Likeness::Unlike => (series.level() / last_step.max(limit)).min(1.0),
    };
    misses(series.lowest(), limit * share).then(|| {
        let mut message = format!(
            "busbw on {} was down to {} in the soak, under the limit of {}",
            fold(result.trial.nodes()),
            show_bandwidth(series.lowest()),
            show_bandwidth(limit)
        );
        if share < 1.0 {
            message += &format!(", which is {} for the soak's ranks", show_bandwidth(limit * share));
        }
        Finding::new(Status::Fail, Code::BelowMinBusbw, &(message + "."), Vec::new())
    })
}
