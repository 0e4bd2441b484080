//! How many 64 KiB writes one core can post and poll: `cargo bench -p fleetramp-verbs`.
//!
//! The provider is a stand-in that completes at once and moves no data, so the figure is the cost of our own
//! code, and says nothing of any adapter. One thread is both the sender and the receiver.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/stand_in/mod.rs"]
mod stand_in;

use fleetramp_model::stats::median;
use fleetramp_model::workload::Collective;
use fleetramp_verbs::Place;

const BYTES: usize = 256 << 20;
const WRITE_BYTES: usize = 64 << 10;
const REPEATS: usize = 1000;
const TARGET_BITS_PER_S: f64 = 800e9;

fn main() {
    #[allow(unsafe_code)]
    // SAFETY: there is no other thread yet.
    unsafe {
        std::env::set_var("IBV_NO_COPY", "1");
    }
    let place = Place { rank: 0, ranks: 1, collective: Some(Collective::Sendrecv), threads: 1 };
    let mut mesh = stand_in::connect(place, BYTES / 4, &[]).remove(0);
    let transfer = mesh.plan(BYTES / 4).unwrap();
    let mut writes_per_s = || {
        let (repeats, elapsed) = mesh.run(&transfer, REPEATS, &|| ()).unwrap();
        (repeats * BYTES / WRITE_BYTES) as f64 / elapsed.as_secs_f64()
    };
    let rate = median(&[(); 9].map(|()| writes_per_s())).unwrap();
    let bits_per_s = rate * 8.0 * WRITE_BYTES as f64;
    println!(
        "On a stand-in provider, one core posts and polls {:.1} million writes of 64 KiB a second. That is {:.0} \
         Gbit/s, or {:.1} times what 800 Gbit/s needs.",
        rate / 1e6,
        bits_per_s / 1e9,
        bits_per_s / TARGET_BITS_PER_S
    );
    assert!(bits_per_s >= TARGET_BITS_PER_S);
}
