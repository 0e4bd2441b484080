//! A few hundred hard fleets, drawn at random. `cargo bench --bench hard` runs ten thousand.
#![allow(clippy::unwrap_used)]

mod draw;
mod score;
mod topology;
mod truth;

use self::draw::HardFleet;
use self::score::{Measure, Score};

/// Runs the fleets of these seeds, but for those that are too large for a test.
fn score(seeds: std::ops::Range<u64>) -> Score {
    let mut score = Score::default();
    for fleet in seeds.map(HardFleet::draw).filter(|fleet| fleet.shape.nodes <= 256) {
        score.add(&fleet, &fleet.run().unwrap());
    }
    score
}

#[test]
fn hard_fleets_give_no_false_pass_and_no_false_blame_unless_the_topology_misleads() {
    let score = score(300..700);
    for measure in [
        Measure::FalsePass,
        Measure::HealthyNodeBlamedWithRightTopology,
        Measure::FalseAlarmWithNoWrongTopology,
        Measure::Missed,
    ] {
        let count = &score.counts[&measure];
        assert!(count.of > 50 && count.seeds.is_empty(), "{measure:?}: {count:?}");
    }
    for (measure, most_pct) in
        [(Measure::HealthyNodeBlamed, 1), (Measure::FalseAlarm, 2), (Measure::NotNamed, 2)]
    {
        let count = &score.counts[&measure];
        assert!(100 * count.seeds.len() <= most_pct * count.of, "{measure:?}: {count:?}");
    }
    assert!(score.healthy_rounds.iter().sum::<u32>() < 6 * score.healthy_rounds.len() as u32);
}

/// These have freak figures in a small screen, a stale file on an oversubscribed fabric, or a lapse of a switch.
#[test]
fn fleets_that_are_known_to_mislead_get_nothing_healthy_blamed() {
    let mut score = Score::default();
    for fleet in [20_586, 22_252, 22_676, 24_173, 24_022, 24_507, 24_727, 25_975].map(HardFleet::draw) {
        score.add(&fleet, &fleet.run().unwrap());
    }
    for measure in [Measure::HealthyNodeBlamed, Measure::HealthyFabricBlamed, Measure::FalseAlarm] {
        assert!(score.counts[&measure].seeds.is_empty(), "{measure:?}: {:?}", score.counts[&measure]);
    }
}

/// Most of its links are slow, and one lucky figure made the typical pair look as fast as the link's rate allows.
#[test]
fn a_fleet_that_is_slow_nearly_all_over_does_not_pass_on_a_lucky_figure() {
    let count = &score(1_004_990..1_004_991).counts[&Measure::FalsePass];
    assert_eq!((count.of, count.seeds.len()), (1, 0));
}
