//! A year of weekly ramps of 1,024 simulated nodes, through a real store: `cargo bench --bench history [YEARS]`.
//!
//! In each year some GPUs lose half a percent a week, each from a week of its own. It prints how many were flagged
//! before they were 8% slow, the flags on other parts, the time of one node's history, and the store's growth.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::stats::median;
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_coordinator::store::{FILE_NAME, Store};
use fleetramp_model::history::FlagKind;
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::scorecard::DeviceResult;

const WEEKS: u32 = 52;
const LOSS_PCT_A_WEEK: f64 = 0.5;
/// A GPU is 8% slow after this many weeks, so it has to be flagged sooner.
const WEEKS_TO_8_PCT: u32 = 16;
/// This many GPUs of a year start to drift in its first week, so that they have no past. As many start later.
const DRIFTING: usize = 50;
/// Nothing was tuned on seeds from this one on.
const FIRST_UNSEEN_SEED: u64 = 2000;

#[derive(Default)]
struct Year {
    /// These count the GPUs that were flagged in time: those with no past, and those with one.
    in_time: [usize; 2],
    /// These also count a GPU that a run had failed by then, which the history flags as such.
    with_failures: [usize; 2],
    false_flags: BTreeSet<String>,
    bytes: u64,
    last_update_s: f64,
    query_s: f64,
}

/// Runs one week's ramp, in which each of these GPUs keeps this share of its speed.
fn ramp(seed: u64, week: u32, slowed: impl Iterator<Item = (String, f64)>) -> RunResult {
    let fault = |(gpu, kept): (String, f64)| {
        format!("device:{}:{}%", gpu.replace("gpu", ""), 100.0 * (1.0 - kept)).parse().unwrap()
    };
    let fleet = SimulatedFleet::new(Shape::standard(), seed, &slowed.map(fault).collect::<Vec<_>>()).unwrap();
    let at = jiff::Timestamp::from_second(1_767_582_000 + i64::from(week) * 7 * 86_400).unwrap();
    let run = RunInfo::new(format!("week{week}").parse().unwrap(), at.to_string());
    fleet.simulate(Plan::new(Profile::Quick, fleet.names.clone(), seed), fleet.topology(), &run)
}

/// A simulated GPU goes no faster than its node, so one that is the faster of the two can lose some speed with no
/// effect. This returns that factor for each GPU, from two runs with the same noise, so that what a GPU computes sinks
/// at the stated rate.
fn headrooms(seed: u64, onsets: &BTreeMap<String, u32>) -> BTreeMap<String, f64> {
    let solo_figures = |kept: f64| -> BTreeMap<String, f64> {
        let slowed = onsets.keys().filter(|_| kept < 1.0).map(|gpu| (gpu.clone(), kept));
        let figure = |gpu: &DeviceResult| (gpu.name(), gpu.solo_flops_per_s.values().sum());
        ramp(seed, 0, slowed).devices.iter().map(figure).collect()
    };
    let [healthy, halved] = [1.0, 0.5].map(solo_figures);
    let headroom = |gpu: &String| {
        let factor = 2.0 * halved[gpu] / healthy[gpu];
        assert!((0.999_999..1.15).contains(&factor), "the runs' noise differs for {gpu}");
        (gpu.clone(), factor)
    };
    onsets.keys().map(headroom).collect()
}

fn year(seed: u64) -> Year {
    let (shape, folder) = (Shape::standard(), tempfile::tempdir().unwrap());
    let (store, mut rng, mut year) =
        (Store::open(folder.path()).unwrap(), fastrand::Rng::with_seed(seed), Year::default());
    let mut onsets = BTreeMap::new();
    for (number, node) in rng.choose_multiple(0..shape.nodes, 2 * DRIFTING).into_iter().enumerate() {
        let onset = if number < DRIFTING { 0 } else { rng.u32(1..=WEEKS - WEEKS_TO_8_PCT) };
        onsets.insert(format!("{}/gpu{}", shape.name(node), rng.usize(..shape.devices)), onset);
    }
    let headrooms = headrooms(seed, &onsets);
    let (mut flagged, mut flagged_or_failed) = (BTreeSet::new(), BTreeSet::new());
    for week in 0..WEEKS {
        // A GPU is taken to be mended once its time is up.
        let drifting =
            onsets.iter().filter(|&(_, &onset)| (onset + 1..onset + WEEKS_TO_8_PCT).contains(&week));
        let loss = |(gpu, onset): (&String, &u32)| {
            let kept = 1.0 - LOSS_PCT_A_WEEK / 100.0 * f64::from(week - onset);
            (gpu.clone(), kept / headrooms[gpu])
        };
        let result = ramp(seed, week, drifting.map(loss));

        let began = Instant::now();
        store.add_to_history(&result).unwrap();
        store.summarise_histories().unwrap();
        year.last_update_s = began.elapsed().as_secs_f64();
        for flag in store.histories(&[]).unwrap().into_iter().flat_map(|node| node.flags) {
            let is_a_trend = matches!(flag.kind, FlagKind::Drift | FlagKind::Step);
            // A node's own collective goes at the pace of its slowest GPU.
            let of_its_node = || onsets.iter().find(|(gpu, _)| gpu.split('/').next() == Some(&flag.part));
            match onsets.get(&flag.part) {
                Some(&onset) if week > onset => {
                    if week < onset + WEEKS_TO_8_PCT && flagged_or_failed.insert(flag.part.clone()) {
                        year.with_failures[usize::from(onset > 0)] += 1;
                    }
                    if is_a_trend && week < onset + WEEKS_TO_8_PCT && flagged.insert(flag.part) {
                        year.in_time[usize::from(onset > 0)] += 1;
                    }
                }
                None if of_its_node().is_some_and(|(_, &onset)| week > onset) => {}
                Some(_) | None => _ = year.false_flags.insert(format!("{} {}", flag.part, flag.kind)),
            }
        }
    }
    let began = Instant::now();
    assert_eq!(store.histories(&[shape.name(17).parse().unwrap()]).unwrap()[0].runs.len(), WEEKS as usize);
    year.query_s = began.elapsed().as_secs_f64();
    Year { bytes: folder.path().join(FILE_NAME).metadata().unwrap().len(), ..year }
}

fn main() {
    let numbers: Vec<u64> = std::env::args().skip(1).filter_map(|word| word.parse().ok()).collect();
    let first = numbers.get(1).copied().unwrap_or(FIRST_UNSEEN_SEED);
    let years: Vec<_> = (first..first + numbers.first().copied().unwrap_or(10)).map(year).collect();
    let typical = |figure: fn(&Year) -> f64| median(&years.iter().map(figure).collect::<Vec<_>>()).unwrap();
    let all = DRIFTING * years.len();
    for (group, name) in ["from the first run", "from a later run"].into_iter().enumerate() {
        let as_a_trend: usize = years.iter().map(|year| year.in_time[group]).sum();
        let in_any_way: usize = years.iter().map(|year| year.with_failures[group]).sum();
        println!("Drifting {name}: {in_any_way} of {all} flagged in time, {as_a_trend} as a drift or a step");
    }
    println!(
        "Other parts flagged, each year: {:?}",
        years.iter().map(|year| &year.false_flags).collect::<Vec<_>>()
    );
    println!("The store after a year: {:.0} MB", typical(|year| year.bytes as f64 / 1e6));
    println!("Adding the last run: {:.1} s", typical(|year| year.last_update_s));
    println!("One node's history: {:.1} ms", typical(|year| 1e3 * year.query_s));
}
