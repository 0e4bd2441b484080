//! Runs the real sweep, with a function in place of the fleet.

use std::time::Duration;

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::{self, RunInfo};
use fleetramp_model::outcome::{AttemptOutcome, Countdown, RankEnd, RankReport, RoundOutcome, TrialOutcome};
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::ranking::{Arm, SweepResult};
use fleetramp_model::roster::Roster;
use fleetramp_model::round::Round;
use fleetramp_model::sweep::{Goal, Guided, Pattern, SweepPlan};
use fleetramp_model::workload::Script;

use super::surfaces::{CONTROL, Surface, noise};

/// Every trial is said to take this long, of which half goes by between the rounds.
pub(crate) const TRIAL_S: f64 = 10.0;

fn fleet() -> SimulatedFleet {
    SimulatedFleet::new(Shape { nodes: 2, ..Shape::standard() }, 1, &[]).expect("the shape is sound")
}

/// Plans a guided sweep of a script whose objective is `rate`.
pub(crate) fn plan(surface: &Surface, max_trials: u32, seed: u64) -> Plan {
    let sweep = SweepPlan {
        axes: surface.axes(),
        pattern: Pattern::Incast,
        further_patterns: Vec::new(),
        guided: Some(Guided { max_trials }),
        script: Some(Script {
            name: "load".into(),
            reader: None,
            patterns: [].into(),
            nodes: String::new(),
            tests_its_node: false,
        }),
        script_timeout: Duration::from_secs(60),
        objective: Some("rate".into()),
        goal: Some(Goal::Max),
        constraints: Vec::new(),
        repeats: 5,
        settle: Duration::ZERO,
        read_back: true,
        sm_host: None,
        sm_host_is_idle: false,
        policy_template: None,
    };
    Plan { sweep: Some(sweep), ..Plan::new(Profile::Quick, fleet().names, seed) }
}

fn level(value: &str) -> usize {
    value.trim_start_matches("choice").parse().expect("a value is one of the surface's")
}

/// Returns the number of each knob's value in the arm. The control has none.
pub(crate) fn levels_of(arm: &Arm) -> Vec<usize> {
    arm.knobs.values().map(|value| level(value)).collect()
}

pub(crate) fn winner(result: &SweepResult) -> Option<&Arm> {
    result.ranking.arms.iter().find(|arm| Some(&arm.id) == result.ranking.winner.as_ref())
}

/// Runs the plan. `measure` gets the number of each knob's value, which the control has none of, and the round.
pub(crate) fn play(plan: Plan, mut measure: impl FnMut(&[usize], &Round) -> RankEnd) -> SweepResult {
    let fleet = fleet();
    let nodes = (0..fleet.names.len()).map(|node| fleet.inventory(node)).collect();
    let mut left_s = plan.deadline_s;
    let mut strategy = strategy::of(plan, Roster { nodes, ..Roster::default() });
    while let Some(round) = strategy.next() {
        let settings = round.knobs.iter().filter(|setting| setting.node == fleet.names[0]);
        let levels: Vec<_> = settings.map(|setting| level(&setting.value)).collect();
        let ranks = vec![RankReport { rank: 0, end: measure(&levels, round), late_s: None }];
        let trials =
            vec![TrialOutcome { attempts: vec![AttemptOutcome { ranks, ..AttemptOutcome::default() }] }];
        left_s = left_s.map(|left_s| left_s - TRIAL_S);
        let countdown = left_s.map(|left_s| Countdown { left_s, spent_s: TRIAL_S });
        strategy.observe(&RoundOutcome {
            trials,
            elapsed_s: TRIAL_S / 2.0,
            countdown,
            ..RoundOutcome::default()
        });
    }
    let run = RunInfo::new("guided".parse().expect("the id is sound"), String::new());
    strategy.conclude(&run, "").sweep.expect("it is a sweep")
}

pub(crate) fn rate(figure: f64) -> RankEnd {
    RankEnd::of_metrics([("rate".into(), figure)].into())
}

pub(crate) fn truth(surface: &Surface, levels: &[usize]) -> f64 {
    if levels.is_empty() { CONTROL } else { surface.truth(levels) }
}

/// Sweeps the surface with noise, while every figure drifts by this share from the first trial to the last.
pub(crate) fn sweep(surface: &Surface, max_trials: u32, seed: u64, drift: f64) -> SweepResult {
    let (mut rng, mut trials) = (fastrand::Rng::with_seed(seed + (2 << 32)), 0);
    let result = play(plan(surface, max_trials, seed), |levels, _| {
        trials += 1;
        rate(
            truth(surface, levels)
                * noise(&mut rng)
                * (1.0 + drift * f64::from(trials) / f64::from(max_trials)),
        )
    });
    assert!(trials <= max_trials && result.trials == trials, "{trials} trials of {max_trials}");
    result
}

/// Returns how far the winner truly is under the best arm. With no winner, the settings stay as they were found.
pub(crate) fn shortfall_pct(surface: &Surface, result: &SweepResult) -> f64 {
    100.0 * (1.0 - truth(surface, &winner(result).map(levels_of).unwrap_or_default()) / surface.best)
}
