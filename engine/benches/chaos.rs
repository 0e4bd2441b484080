//! 10,000 seeded schedules of faults against both state machines: `cargo bench -p fleetramp-engine`.
#![allow(clippy::unwrap_used)]

#[path = "../tests/chaos/schedule/mod.rs"]
mod schedule;

fn main() {
    let (schedules, began) =
        (std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10_000), std::time::Instant::now());
    let mut tally = schedule::Tally::default();
    for seed in 0..schedules {
        schedule::run(seed, &mut tally);
    }
    println!("{schedules} schedules broke no promise, in {:.0?}: {tally:#?}", began.elapsed());
}
