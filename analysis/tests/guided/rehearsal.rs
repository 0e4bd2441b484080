//! Guided sweeps of several patterns, on the simulated fleet's made-up response.

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::plan::Plan;
use fleetramp_model::ranking::SweepResult;
use fleetramp_model::sweep::{Axis, Constraint, Goal, Pattern, SweepPlan};

use crate::play::{plan, winner};

/// Sweeps one knob that raises both the goodput and the victim's latency, from 5 as found to its best at 50.
fn rehearse(further_patterns: Vec<Pattern>, constraints: Vec<Constraint>, is_guided: bool) -> SweepResult {
    let fleet =
        SimulatedFleet::new(Shape { nodes: 8, ..Shape::standard() }, 1, &[]).expect("the shape is sound");
    let usual = plan(&crate::slope(), 100, 1);
    let sweep = usual.sweep.clone().expect("it is a sweep");
    let values =
        (if is_guided { (1..=100).collect() } else { vec![5, 50] }).iter().map(u32::to_string).collect();
    let sweep = SweepPlan {
        axes: vec![Axis { knob: "dcqcn:ai_rate".parse().expect("it is a knob"), values }],
        further_patterns,
        constraints,
        guided: sweep.guided.filter(|_| is_guided),
        script: None,
        objective: None,
        goal: None,
        ..sweep
    };
    let plan = Plan { nodes: fleet.names.clone(), sweep: Some(sweep), ..usual };
    let run = RunInfo::new("rehearsal".parse().expect("the id is sound"), String::new());
    fleet.simulate(plan, fleet.topology(), &run).sweep.expect("it is a sweep")
}

fn winning_value(result: &SweepResult) -> Option<u32> {
    winner(result)?.knobs.values().next()?.parse().ok()
}

#[test]
fn an_arm_that_harms_the_victim_wins_under_incast_alone_and_not_under_both_patterns() {
    for is_guided in [true, false] {
        let alone = winning_value(&rehearse(Vec::new(), Vec::new(), is_guided));
        assert!(alone.is_some_and(|value| (25..=90).contains(&value)), "{alone:?}");
        assert_eq!(winning_value(&rehearse(vec![Pattern::Victim], Vec::new(), is_guided)), None);
    }
}

#[test]
fn a_limit_on_a_further_patterns_metric_says_how_much_of_it_may_be_given_up() {
    // The victim's latency is 5 + 100 × ((value + 1) / 6)^¼ µs, which passes the limit at 25.5.
    let limit = Constraint { metric: "victim_p99".into(), goal: Goal::Min, limit: 150e-6 };
    let result = rehearse(vec![Pattern::Victim], vec![limit], true);
    assert!(winning_value(&result).is_some_and(|value| (18..=26).contains(&value)), "{:?}", winner(&result));
    assert!(winner(&result).unwrap().metrics.contains_key("victim.goodput_bytes_per_s"));
}
