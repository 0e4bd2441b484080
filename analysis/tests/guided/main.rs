//! Guided sweeps of made-up surfaces. The benchmark `guided` has the rates over many seeds.
#![allow(clippy::unwrap_used)]

mod play;
mod rehearsal;
mod surfaces;

use fleetramp_model::estimates::KnobCurve;
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::plan::Plan;
use fleetramp_model::ranking::{ArmStatus, SweepResult};
use fleetramp_model::sweep::{Constraint, Goal, MOST_TRIALS};
use fleetramp_model::workload::Workload;

use self::play::{TRIAL_S, levels_of, plan, play, rate, shortfall_pct, sweep, truth, winner};
use self::surfaces::{CONTROL, Surface, noise};

fn curve<'a>(result: &'a SweepResult, knob: &str) -> &'a KnobCurve {
    result.model.as_ref().unwrap().knobs.iter().find(|curve| curve.knob.to_string() == knob).unwrap()
}

fn with_a_limit_on_lag(mut plan: Plan, limit: f64) -> Plan {
    plan.sweep.as_mut().unwrap().constraints =
        vec![Constraint { metric: "lag".into(), goal: Goal::Min, limit }];
    plan
}

/// The objective rises with the first knob, by 0.005 for each of its 58 values.
fn slope() -> Surface {
    Surface::on_the_fine_grid(|x, _| 0.7 + 0.285 * x)
}

#[test]
fn it_finds_a_peak_and_the_edge_of_a_cliff_while_the_fabric_drifts() {
    for (seed, drift) in [(1, 0.0), (2, -0.2), (3, 0.2)] {
        for surface in [Surface::peak(seed), Surface::cliff(seed)] {
            assert!(shortfall_pct(&surface, &sweep(&surface, 160, seed, drift)) <= 2.0, "seed {seed}");
        }
    }
}

#[test]
fn it_gets_near_the_best_of_spaces_that_no_grid_could_cover() {
    for surface in [Surface::ridge(1), Surface::wide(1), Surface::slanted_cliff(1)] {
        let shortfall = shortfall_pct(&surface, &sweep(&surface, 130, 1, 0.0));
        assert!(shortfall <= 4.0, "{shortfall} with {} knobs", surface.knobs.len());
    }
}

#[test]
fn it_says_which_knobs_matter_and_where_the_cliff_is() {
    let surface = Surface::mixed(4);
    let result = sweep(&surface, 160, 4, 0.0);
    let matter: Vec<_> = (0..6).map(|knob| curve(&result, &format!("env:K{knob:02}")).matters).collect();
    assert_eq!(matter, [true, true, true, true, false, false]);

    let idle = &levels_of(winner(&result).unwrap())[4..];
    assert!(idle.iter().all(|level| (10..=90).contains(level)), "{idle:?}");

    let with_first_knob = |value: &str| {
        let mut levels = levels_of(winner(&result).unwrap());
        levels[0] = value.parse().unwrap();
        surface.truth(&levels)
    };
    let first = curve(&result, "env:K00");
    let cliff = first.cliff.as_ref().unwrap();
    assert!(
        with_first_knob(&cliff.last_good) > 0.95 && with_first_knob(&cliff.first_bad) == 0.6,
        "{cliff:?}"
    );
    assert!((cliff.loss_pct.unwrap() - 40.0).abs() < 6.0 && cliff.distance_pct <= 6.0, "{cliff:?}");
    let inside = first
        .points
        .iter()
        .filter(|point| (point.ci_low..point.ci_high).contains(&with_first_knob(&point.value)));
    assert!(4 * inside.count() >= 3 * first.points.len(), "{first:#?}");
}

#[test]
fn of_equal_arms_it_takes_one_that_is_away_from_the_cliff() {
    // The first knob gains up to its 23rd value, stays level up to its 40th, and then falls off.
    let surface = Surface::on_the_fine_grid(|x, _| if x > 0.71 { 0.5 } else { 0.7 + 0.75 * x.min(0.4) });
    for seed in 0..4 {
        let result = play(plan(&surface, 100, seed), |levels, _| rate(truth(&surface, levels)));
        let level = levels_of(winner(&result).unwrap())[0];
        assert!((23..=37).contains(&level), "seed {seed}: {level}");
    }
}

#[test]
fn arms_that_equal_the_control_seldom_make_a_winner() {
    let surface = Surface::on_the_fine_grid(|_, _| CONTROL);
    assert!((0..40).filter(|&seed| winner(&sweep(&surface, 40, seed, 0.0)).is_some()).count() <= 2);
}

#[test]
fn the_winner_is_the_best_that_keeps_a_limit_and_the_front_shows_the_trade() {
    let (surface, mut rng) = (slope(), fastrand::Rng::with_seed(1));
    let lag = |levels: &[usize]| levels.first().map_or(1.0, |&level| 1.0 + level as f64);
    let result = play(with_a_limit_on_lag(plan(&surface, 160, 1), 35.5), |levels, _| {
        let figures = [("rate", truth(&surface, levels)), ("lag", lag(levels))];
        RankEnd::of_metrics(figures.map(|(name, figure)| (name.into(), figure * noise(&mut rng))).into())
    });
    let level = levels_of(winner(&result).unwrap())[0];
    assert!((30..=34).contains(&level), "{level}");

    let front = result.model.unwrap().front.unwrap();
    assert!(front.metric == "lag" && front.points.len() >= 5, "{front:#?}");
    for point in front.points {
        assert!((point.objective / (0.695 + 0.005 * point.metric) - 1.0).abs() < 0.05, "{point:?}");
    }
}

#[test]
fn a_noisy_limit_that_the_control_just_keeps_still_lets_a_far_better_arm_win() {
    let surface = Surface::on_the_fine_grid(|x, _| 0.6 + x);
    let wins = |&seed: &u64| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let result = play(with_a_limit_on_lag(plan(&surface, 45, seed), 50.0), |levels, _| {
            let lag = levels.first().map_or(46.0, |&level| 45.0 + level as f64 / 5.7)
                * noise(&mut rng)
                * noise(&mut rng);
            RankEnd::of_metrics([("rate".into(), truth(&surface, levels)), ("lag".into(), lag)].into())
        });
        winner(&result).is_some_and(|arm| truth(&surface, &levels_of(arm)) > 0.8)
    };
    let count = (0..10).filter(wins).count();
    assert!(count >= 8, "{count} of 10");
}

#[test]
fn an_arm_may_give_up_some_objective_at_every_node_count_to_keep_a_limit_that_the_control_misses() {
    let plan = Plan { node_counts: vec![1, 2], ..with_a_limit_on_lag(plan(&slope(), 80, 1), 30.5) };
    let result = play(plan, |levels, _| {
        let level = levels.first().map_or(57.0, |&level| level as f64);
        RankEnd::of_metrics([("rate".into(), 100.0 + level), ("lag".into(), level)].into())
    });
    assert!((27..=30).contains(&levels_of(winner(&result).unwrap())[0]));
}

#[test]
fn a_straight_line_through_zero_has_no_cliff_and_a_value_that_fails_is_named() {
    for (offset, seed) in [(0.0, 1), (0.0, 2), (-30.0, 1), (-30.0, 2)] {
        let mut plan = plan(&slope(), 60, seed);
        let sweep = plan.sweep.as_mut().unwrap();
        sweep.goal = Some(Goal::Min);
        sweep.axes[1].values.truncate(3);
        let result = play(plan, |levels, _| match levels {
            [_, 2] => RankEnd::Failed(Fault::new(FaultKind::Hung, "it always does")),
            [level, _] => rate(offset + *level as f64),
            _ => rate(20.0),
        });
        assert_eq!(curve(&result, "env:K00").cliff, None, "{offset} {seed}");
        assert_eq!(curve(&result, "env:K01").failing_values, ["2"]);
    }
}

#[test]
fn a_limit_that_no_arm_keeps_makes_no_winner() {
    let surface = slope();
    let result = play(with_a_limit_on_lag(plan(&surface, 40, 1), 1.0), |levels, _| {
        RankEnd::of_metrics([("rate".into(), truth(&surface, levels)), ("lag".into(), 2.0)].into())
    });
    assert_eq!((winner(&result), result.ranking.arms[0].status), (None, ArmStatus::MissedConstraint));
}

#[test]
fn it_learns_where_arms_hang_or_fail_and_never_runs_one_of_them_again() {
    for (kind, tries) in [(FaultKind::Hung, 1), (FaultKind::Error, 2)] {
        let (surface, mut rng, mut bad_runs) = (slope(), fastrand::Rng::with_seed(1), 0);
        let result = play(plan(&surface, 160, 1), |levels, _| {
            if levels.first() > Some(&35) {
                bad_runs += 1;
                return RankEnd::Failed(Fault::new(kind, "beyond the edge"));
            }
            rate(truth(&surface, levels) * noise(&mut rng))
        });
        let dropped = result.ranking.arms.iter().filter(|arm| arm.status > ArmStatus::ScreenedOut).count();
        assert!(bad_runs == tries * dropped && dropped <= 20, "{bad_runs} runs of {dropped} arms");
        assert!((30..=35).contains(&levels_of(winner(&result).unwrap())[0]));
        let cliff = curve(&result, "env:K00").cliff.clone().unwrap();
        assert!(
            cliff.loss_pct.is_none() && (36..=38).contains(&cliff.first_bad.parse::<u32>().unwrap()),
            "{cliff:?}"
        );
    }
}

#[test]
fn it_gives_up_soon_if_no_arm_runs() {
    let failure = RankEnd::Failed(Fault::new(FaultKind::Hung, "always"));
    let result =
        play(plan(&slope(), 500, 1), |levels, _| if levels.is_empty() { rate(1.0) } else { failure.clone() });
    assert!(winner(&result).is_none() && result.trials <= 45, "{}", result.trials);
}

#[test]
fn under_a_deadline_it_uses_most_of_the_time_and_ends_its_finals() {
    let surface = Surface::peak(1);
    for trials_that_fit in [35.0, 60.0, 150.0] {
        let plan = Plan { deadline_s: Some(trials_that_fit * TRIAL_S), ..plan(&surface, MOST_TRIALS, 1) };
        let result = play(plan, |levels, _| rate(truth(&surface, levels)));
        let share = f64::from(result.trials) / trials_that_fit;
        assert!((0.85..=0.95).contains(&share) && winner(&result).is_some(), "{share} of {trials_that_fit}");
    }
}

#[test]
fn an_arm_that_is_worse_than_the_control_on_fewer_nodes_does_not_win() {
    for (share_on_one_node, has_a_winner) in [(1.0, true), (0.5, false)] {
        let surface = slope();
        let result = play(Plan { node_counts: vec![1, 2], ..plan(&surface, 80, 1) }, |levels, round| {
            let is_on_one =
                matches!(&round.trials[0].workload, Workload::Script(script) if !script.nodes.contains('['));
            rate(
                truth(&surface, levels)
                    * if is_on_one && !levels.is_empty() { share_on_one_node } else { 1.0 },
            )
        });
        let reason = result.ranking.arms.iter().find_map(|arm| arm.reason.as_deref());
        assert_eq!((winner(&result).is_some(), result.trials), (has_a_winner, 80));
        assert_eq!(
            reason.is_some_and(|why| why.starts_with("on 1 node, it is ")),
            !has_a_winner,
            "{reason:?}"
        );
    }
}

#[test]
fn figures_that_are_zero_negative_huge_or_all_equal_and_spaces_of_one_arm_do_no_harm() {
    for figure in
        [|_| 0.0, |level| level - 30.0, |level| 1e300 * level, |level| -1e-300 * level] as [fn(f64) -> f64; 4]
    {
        let result = play(plan(&slope(), 40, 1), |levels, _| {
            rate(figure(levels.first().map_or(1.0, |&at| at as f64)))
        });
        assert_eq!(result.ranking.blocks, 5);
        let curves = result.model.unwrap().knobs;
        assert!(curves.iter().flat_map(|curve| &curve.points).all(|point| point.ci_high.is_finite()));
    }
    let mut one_arm = plan(&slope(), 30, 1);
    for axis in &mut one_arm.sweep.as_mut().unwrap().axes {
        axis.values.truncate(1);
    }
    let result = play(one_arm, |levels, _| rate(1.0 + levels.len() as f64));
    assert_eq!(result.ranking.winner.as_deref(), Some("arm0"));
}
