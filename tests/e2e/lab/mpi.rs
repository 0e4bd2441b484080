use std::fs;
use std::os::unix::fs::PermissionsExt;

use fleetramp_model::finding::Code;
use fleetramp_model::workload::{Backend, Collective};
use rustix::process::Signal;

use super::{LINK_BYTES_PER_S, Lab};
use crate::harness::{PROGRAM, named};
use crate::processes::{Process, wait_for};

pub(super) const ONE_STEP: &str =
    "--backend mpi --profile prolog --only collective --size 1M --least-effect 100";

#[test]
#[ignore = "needs root and Open MPI"]
fn wrong_data_on_one_hosts_link_is_traced_to_it() {
    super::wrong_data_on_one_hosts_link_is_traced_to_it("mpi");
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

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root and Open MPI"]
    fn all_reduce_runs_at_the_links_rate() {
        super::super::all_reduce_runs_at_the_links_rate("mpi");
    }

    #[test]
    #[ignore = "needs root and Open MPI"]
    fn a_soak_has_a_series_at_the_links_rate() {
        let result = Lab::up().ramp("--backend mpi --profile prolog --only collective --size 4M --duration 200ms --soak 2s --least-effect 100", 0);
        let traffic = result.soaks[0].traffic.as_ref().unwrap();
        assert!(
            traffic.slices.len() == 120 && (traffic.mean / LINK_BYTES_PER_S - 1.0).abs() < 0.2,
            "{traffic:?}"
        );
    }

    #[test]
    #[ignore = "needs root and Open MPI"]
    fn a_halved_link_is_named_and_makes_the_knee() {
        super::super::a_halved_link_is_named_and_makes_the_knee("mpi", "h3", 4);
    }

    #[test]
    #[ignore = "needs root and Open MPI"]
    fn every_collective_gives_the_known_data() {
        let lab = Lab::up();
        for collective in Collective::ALL {
            let result =
                lab.ramp(&format!("{ONE_STEP} --exclude h1 --duration 50ms --collective {collective}"), 0);
            assert_eq!(
                (result.backend, result.steps[0].sizes.len()),
                (Some(Backend::Mpi), 3),
                "{collective}"
            );
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn mpi_serves_an_incast_that_fills_the_receivers_link() {
        let lab = Lab::up();
        let flags = "--nodes h[1-4] --rsh 'sh rsh' --backend mpi --repeats 2 --duration 1s";
        let result =
            lab.scratch.run(&format!("sweep --json --vary env:OMPI_MCA_btl_tcp_links=1 {flags}")).result(0);
        let share = crate::sweeps::arm(&result, "1").metrics["goodput_bytes_per_s"].mean / LINK_BYTES_PER_S;
        assert!((0.8..1.1).contains(&share), "{share}");
    }

    /// The manual's steps, and then the queue, on real hosts.
    #[test]
    #[ignore = "needs root and Open MPI"]
    fn standing_services_run_mpi_as_an_unprivileged_user_and_queue_overlapping_runs() {
        let mut lab = Lab::up();
        // Where that user can reach them, as an installation would be.
        fs::copy(PROGRAM, lab.scratch.path("fleetramp")).unwrap();
        fs::set_permissions(lab.scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        lab.scratch.program = lab.scratch.path("fleetramp").display().to_string();
        let scratch = &lab.scratch;
        for command in [
            "init certs",
            "issue certs --role coordinator --name head",
            "issue certs --role worker --name h[1-4]",
            "issue certs --role admin --name ops",
        ] {
            assert_eq!(scratch.run(&format!("certs {command}")).code, Some(0));
        }
        let _coordinator = scratch.start("coordinator --listen 0.0.0.0:7420 --state head --tls certs/head");
        let _workers = ["h1", "h2", "h3", "h4"].map(|host| {
            let on_host = [&scratch.prefix[..scratch.prefix.len() - 1], &[host.to_owned()]].concat();
            let mut worker = scratch.start_after(
                &on_host,
                &format!("worker --coordinator h1:7420 --state {host} --tls certs/{host} --mpi-relay"),
            );
            worker.wait_for_line("connected to the coordinator");
            worker
        });

        let as_ops =
            |command: &str| scratch.start(&format!("{command} --json --coordinator h1:7420 --tls certs/ops"));
        let held = ["h[1-2]", "h[3-4]"].map(|nodes| {
            as_ops(&format!(
                "ramp {ONE_STEP} --duration 1h --nodes {nodes} --ramp-run-id on-{}",
                &nodes[2..3]
            ))
        });
        let ranks = wait_for("both runs' ranks", || {
            Some(scratch.processes().into_iter().filter(Process::is_live_rank).collect::<Vec<_>>())
                .filter(|ranks| ranks.len() == 8)
        });
        for rank in ranks {
            let status = fs::read_to_string(format!("/proc/{}/status", rank.pid)).unwrap();
            assert!(status.contains("Uid:\t65534\t65534\t65534"), "{status}");
        }
        let mut whole = as_ops("ramp --backend mpi --profile prolog --only collective");
        assert_eq!(
            whole.wait_for_line("waiting for "),
            "the run on-1 to be done with h[1-2], and the run on-3 to be done with h[3-4]"
        );
        for run in held {
            run.signal(Signal::INT);
            run.wait().result(3);
        }
        let step = &whole.wait().result(0).steps[0];
        assert!(
            step.node_count == 4 && (step.busbw_bytes_per_s.unwrap() / LINK_BYTES_PER_S - 1.0).abs() < 0.08,
            "{step:#?}"
        );
    }
}
