//! A rank by itself, with the test as its worker. On a small machine no ramp has a device of several cores.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::RankEnd;
use fleetramp_model::pipe::{FromRank, RankSpec, ToRank};
use fleetramp_model::round::{Role, Timing};
use fleetramp_model::time::Moment;
use fleetramp_model::workload::{Compute, Precision, Workload};

use crate::cores;
use crate::harness::{PROGRAM, Scratch};
use crate::processes::wait_for;

const WINDOW: Duration = Duration::from_millis(100);

/// A rank that has its spec, and has said that it is ready.
pub(crate) struct LoneRank {
    process: Child,
    socket: BufReader<UnixStream>,
}

impl LoneRank {
    /// `program` is a command line that ends in our program.
    pub(crate) fn prepare(mut program: Command, workload: Workload, rail: Option<Rail>) -> Self {
        let (socket, theirs) = UnixStream::pair().unwrap();
        let process = program.args(["rank", "0"]).stdin(OwnedFd::from(theirs)).spawn().unwrap();
        drop(program);
        let mut rank = Self { process, socket: BufReader::new(socket) };
        rank.tell(&ToRank::Spec(Box::new(RankSpec {
            workload,
            role: Role::Measured,
            timing: Timing {
                warm_up: WINDOW,
                window: WINDOW,
                setup_timeout: WINDOW,
                progress_timeout: WINDOW,
            },
            seed: 1,
            delay: Duration::ZERO,
            rank: 0,
            rank_count: 1,
            cores: cores::allowed(),
            rail,
            gpu: None,
            tcp_algorithm: None,
            user: None,
            script: None,
            series_slices: 0,
            verbs: None,
            mpi: None,
        })));
        assert!(rank.messages().any(|message| message == FromRank::Ready));
        rank
    }

    fn tell(&mut self, message: &ToRank) {
        writeln!(self.socket.get_mut(), "{}", serde_json::to_string(message).unwrap()).unwrap();
    }

    fn messages(&mut self) -> impl Iterator<Item = FromRank> {
        (&mut self.socket).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    pub(crate) fn run(mut self, start: Moment) -> RankEnd {
        self.tell(&ToRank::Start(start));
        let done = self.messages().find(|message| matches!(message, FromRank::Done { .. }));
        let Some(FromRank::Done { end, .. }) = done else { panic!("{done:?}") };
        assert!(self.process.wait().unwrap().success());
        end
    }
}

#[test]
fn a_device_runs_one_pinned_thread_on_each_core_and_waits_for_the_start() {
    let _two_cores = Scratch::for_load();
    let rank =
        LoneRank::prepare(Command::new(PROGRAM), Workload::Compute(Compute::new(Precision::Fp64)), None);
    for core in cores::allowed() {
        let is_pinned = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("status"))
                .unwrap()
                .contains(&format!("Cpus_allowed_list:\t{core}\n"))
        };
        wait_for("a pinned thread", || {
            fs::read_dir(format!("/proc/{}/task", rank.process.id()))
                .unwrap()
                .flatten()
                .any(is_pinned)
                .then_some(())
        });
    }

    let start = fleetramp_kernels::clock::now() + 5 * WINDOW;
    let end = rank.run(start);
    assert!(fleetramp_kernels::clock::now() >= start + WINDOW);
    let RankEnd::Computed(figures) = end else { panic!("{end:?}") };
    assert!(
        figures.verified_products >= cores::allowed().len() as u64
            && figures.fastest_flops_per_s >= figures.flops_per_s
    );
}
