use fleetramp_model::finding::Code;
use fleetramp_model::workload::{Backend, Collective};
use rustix::process::Signal;

use super::Lab;
use crate::harness::named;
use crate::processes::Process;

const ONE_STEP: &str = "--backend mpi --profile prolog --only collective --size 1M --least-effect 100";

#[test]
#[ignore = "needs root and Open MPI"]
fn all_reduce_runs_at_the_links_rate() {
    super::all_reduce_runs_at_the_links_rate("mpi");
}

#[test]
#[ignore = "needs root and Open MPI"]
fn a_halved_link_is_named_and_makes_the_knee() {
    super::a_halved_link_is_named_and_makes_the_knee("mpi", "h2", 2);
    super::a_halved_link_is_named_and_makes_the_knee("mpi", "h3", 4);
}

#[test]
#[ignore = "needs root and Open MPI"]
fn wrong_data_on_one_hosts_link_is_traced_to_it() {
    super::wrong_data_on_one_hosts_link_is_traced_to_it("mpi");
}

#[test]
#[ignore = "needs root and Open MPI"]
fn every_collective_gives_the_known_data() {
    let lab = Lab::up();
    for collective in Collective::ALL {
        let result =
            lab.ramp(&format!("{ONE_STEP} --exclude h1 --duration 50ms --collective {collective}"), 0);
        assert_eq!((result.backend, result.steps[0].sizes.len()), (Some(Backend::Mpi), 3), "{collective}");
    }
}

/// h1 runs mpirun, and h3 a daemon.
#[test]
#[ignore = "needs root and Open MPI"]
fn a_stopped_rank_and_a_killed_worker_are_named_and_leave_nothing() {
    let lab = Lab::up();
    let rank = Process::is_live_rank as fn(&Process) -> bool;
    let cases = [
        ("h3", rank, Signal::STOP, Code::RankHung),
        ("h1", Process::is_worker, Signal::KILL, Code::WorkerLost),
        ("h3", Process::is_worker, Signal::KILL, Code::WorkerLost),
    ];
    for (host, chosen, signal, code) in cases {
        let running = lab.start(&format!("{ONE_STEP} --duration 1s --progress-timeout 4s"));
        running.find(|process| process.is_on(host) && process.is_live_rank());
        running.find(|process| process.is_on(host) && chosen(process)).signal(signal);
        let result = running.wait().result(3);
        assert_eq!(named(&result, code), host);
        assert!(
            result
                .findings
                .iter()
                .all(|finding| finding.nodes.len() == 1 || finding.code == Code::SharedMachine),
            "{:#?}",
            result.findings
        );
        lab.scratch.assert_no_process_is_left();
    }
}

#[test]
#[ignore = "needs root and Open MPI"]
fn ctrl_c_leaves_no_daemon_or_rank() {
    let lab = Lab::up();
    let running = lab.start(&format!("{ONE_STEP} --duration 1h"));
    running.find(|process| process.is_on("h4") && process.is_live_rank());
    running.signal(Signal::INT);
    assert!(!running.wait().result(3).complete);
    lab.scratch.assert_no_process_is_left();
}
