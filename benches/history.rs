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

const WEEKS: u32 = 52;
const LOSS_PCT_A_WEEK: f64 = 0.5;
/// A GPU is 8% slow after this many weeks, so it has to be flagged sooner.
const WEEKS_TO_8_PCT: u32 = 16;
/// This many GPUs of a year start to drift in its first week, so that they have no past. As many start later.
const DRIFTING: usize = 50;
/// Nothing was tuned on seeds from this one on.
const FIRST_UNSEEN_SEED: u64 = 1000;

#[derive(Default)]
struct Year {
    /// These count the GPUs that were flagged in time: those with no past, and those with one.
    in_time: [usize; 2],
    false_flags: BTreeSet<String>,
    bytes: u64,
    last_update_s: f64,
    query_s: f64,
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
    let mut flagged = BTreeSet::new();
    for week in 0..WEEKS {
        // A GPU is taken to be mended once its time is up.
        let drifting =
            onsets.iter().filter(|&(_, &onset)| (onset + 1..onset + WEEKS_TO_8_PCT).contains(&week));
        let fault = |(gpu, onset): (&String, &u32)| {
            format!("device:{}:{}%", gpu.replace("gpu", ""), LOSS_PCT_A_WEEK * f64::from(week - onset))
                .parse()
                .unwrap()
        };
        let fleet =
            SimulatedFleet::new(shape.clone(), seed, &drifting.map(fault).collect::<Vec<_>>()).unwrap();
        let at = jiff::Timestamp::from_second(1_767_582_000 + i64::from(week) * 7 * 86_400).unwrap();
        let run = RunInfo::new(format!("week{week}").parse().unwrap(), at.to_string());
        let result =
            fleet.simulate(Plan::new(Profile::Quick, fleet.names.clone(), seed), fleet.topology(), &run);

        let began = Instant::now();
        store.add_to_history(&result).unwrap();
        store.summarise_histories().unwrap();
        year.last_update_s = began.elapsed().as_secs_f64();
        for flag in store.histories(&[]).unwrap().into_iter().flat_map(|node| node.flags) {
            // A run may fail a GPU that has nearly reached 8%, which is no credit to the history.
            let is_a_trend = matches!(flag.kind, FlagKind::Drift | FlagKind::Step);
            // A node's own collective goes at the pace of its slowest GPU.
            let of_its_node = || onsets.iter().find(|(gpu, _)| gpu.split('/').next() == Some(&flag.part));
            match onsets.get(&flag.part) {
                Some(&onset) if week > onset => {
                    if is_a_trend && week < onset + WEEKS_TO_8_PCT && flagged.insert(flag.part) {
                        year.in_time[usize::from(onset > 0)] += 1;
                    }
                }
                None if of_its_node().is_some_and(|(_, &onset)| week > onset) => {}
                Some(_) | None => _ = year.false_flags.insert(flag.part),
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
    let sum = |count: fn(&Year) -> usize| years.iter().map(count).sum::<usize>();
    let typical = |figure: fn(&Year) -> f64| median(&years.iter().map(figure).collect::<Vec<_>>()).unwrap();
    let all = DRIFTING * years.len();
    println!("Flagged in time, with a past: {} of {all}", sum(|year| year.in_time[1]));
    println!("Flagged in time, drifting from the first run: {} of {all}", sum(|year| year.in_time[0]));
    println!(
        "Other parts flagged, each year: {:?}",
        years.iter().map(|year| &year.false_flags).collect::<Vec<_>>()
    );
    println!("The store after a year: {:.0} MB", typical(|year| year.bytes as f64 / 1e6));
    println!("Adding the last run: {:.1} s", typical(|year| year.last_update_s));
    println!("One node's history: {:.1} ms", typical(|year| 1e3 * year.query_s));
}
