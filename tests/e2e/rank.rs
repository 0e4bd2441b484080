//! A rank by itself, with the test as its worker. On a small machine no ramp has a device of several cores.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use fleetramp_model::outcome::RankEnd;
use fleetramp_model::pipe::{FromRank, RankSpec, ToRank};
use fleetramp_model::round::{Role, Timing};
use fleetramp_model::workload::{Compute, Precision, Workload};

use crate::cores;
use crate::harness::{PROGRAM, Scratch};
use crate::processes::wait_for;

#[test]
fn a_device_runs_one_pinned_thread_on_each_core_and_waits_for_the_start() {
    let _two_cores = Scratch::for_load();
    let (mut socket, theirs) = UnixStream::pair().unwrap();
    let mut rank = Command::new(PROGRAM).args(["rank", "0"]).stdin(OwnedFd::from(theirs)).spawn().unwrap();
    let lines = BufReader::new(socket.try_clone().unwrap()).lines();
    let mut heard = lines.map(|line| serde_json::from_str::<FromRank>(&line.unwrap()).unwrap());
    let mut tell =
        |message: ToRank| writeln!(socket, "{}", serde_json::to_string(&message).unwrap()).unwrap();

    let window = Duration::from_millis(100);
    tell(ToRank::Spec(Box::new(RankSpec {
        workload: Workload::Compute(Compute::new(Precision::Fp64)),
        role: Role::Measured,
        timing: Timing { warm_up: window, window, setup_timeout: window, progress_timeout: window },
        seed: 1,
        delay: Duration::ZERO,
        rank: 0,
        rank_count: 1,
        cores: cores::allowed(),
        rail: None,
        gpu: None,
        tcp_algorithm: None,
        user: None,
        script: None,
        series_slices: 0,
        verbs: None,
    })));
    assert!(heard.any(|message| message == FromRank::Ready));
    for core in cores::allowed() {
        let is_pinned = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("status"))
                .unwrap()
                .contains(&format!("Cpus_allowed_list:\t{core}\n"))
        };
        wait_for("a pinned thread", || {
            fs::read_dir(format!("/proc/{}/task", rank.id())).unwrap().flatten().any(is_pinned).then_some(())
        });
    }

    let start = fleetramp_kernels::clock::now() + 5 * window;
    tell(ToRank::Start(start));
    let done = heard.find(|message| matches!(message, FromRank::Done { .. }));
    assert!(fleetramp_kernels::clock::now() >= start + window);
    let Some(FromRank::Done { end: RankEnd::Computed(figures), .. }) = done else { panic!("{done:?}") };
    assert!(
        figures.verified_products >= cores::allowed().len() as u64
            && figures.fastest_flops_per_s >= figures.flops_per_s
    );
    assert!(rank.wait().unwrap().success());
}
