//! A quick share of the schedules that `cargo bench -p fleetramp-engine` runs.
#![allow(clippy::unwrap_used)]

mod schedule;

#[test]
fn lost_repeated_and_late_messages_and_restarts_break_no_promise() {
    let mut tally = schedule::Tally::default();
    // In the last two, a worker with no lease is told to make a setting, and to start.
    for seed in (0..200).chain([981, 4639]) {
        schedule::run(seed, &mut tally);
    }
    // Otherwise the promises would hold for want of trying.
    let counts =
        [tally.dropped, tally.repeated, tally.restarts, tally.figures, tally.retries, tally.leases_ended];
    assert!(counts.iter().all(|&count| count > 20), "{tally:?}");
}
