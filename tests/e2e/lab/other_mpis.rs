//! The MPIs other than the system's Open MPI, each chosen by a set-up file as a site's module would.

use std::process::Command;

use fleetramp_model::finding::Code;
use fleetramp_model::workload::Collective;
use rustix::process::Signal;

use super::Lab;
use super::mpi::ONE_STEP;
use crate::harness::{finding, named};
use crate::processes::Process;

/// Fetches the MPI, and returns the flags that choose it.
pub(super) fn setup_of(name: &str) -> String {
    let output =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/mpi.sh")).arg(name).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    format!("--worker-setup {}", String::from_utf8(output.stdout).unwrap().trim())
}

fn every_collective_gives_the_known_data(setup: &str, library: &str) {
    let lab = Lab::up();
    for collective in Collective::ALL {
        let result = lab
            .ramp(&format!("{ONE_STEP} {setup} --exclude h1 --duration 50ms --collective {collective}"), 0);
        assert_eq!(result.steps[0].sizes.len(), 3, "{collective}");
        assert!(serde_json::to_string(&result).unwrap().contains(library), "it did not run on {library}");
    }
}

#[test]
#[ignore = "needs root and MPICH"]
fn on_mpich_a_stopped_rank_is_named_and_leaves_nothing() {
    let lab = Lab::up();
    let running = lab.start(&format!("{ONE_STEP} {} --duration 1s --progress-timeout 4s", setup_of("mpich")));
    running.find(|process: &Process| process.is_on("h3") && process.is_live_rank()).signal(Signal::STOP);
    assert_eq!(named(&running.wait().result(3), Code::RankHung), "h3");
    lab.scratch.assert_no_process_is_left();
}

#[test]
#[ignore = "needs root and MPICH"]
fn a_node_whose_mpi_cannot_start_is_not_blamed() {
    let lab = Lab::up();
    let usual = setup_of("mpich").replace("--worker-setup", ".");
    lab.scratch
        .write("setup.sh", format!("{usual}; [ $TEST_HOST != h3 ] || export MPIR_CVAR_CH4_NETMOD=absent"));
    let result = lab.ramp(&format!("{ONE_STEP} --exclude h[1-2] --duration 50ms --worker-setup setup.sh"), 3);
    assert!(
        finding(&result, Code::TrialError).message.contains("ended in MPI_Init")
            && result.culprits.is_empty()
    );
}

/// A route sends the second network's packets through the first port, and the hosts answer there too.
#[test]
#[ignore = "needs root and MPICH"]
fn a_trial_whose_data_takes_another_port_gives_no_figure_and_blames_nobody() {
    let lab = Lab::of(4, &["NICS=2"]);
    for host in 1..=4 {
        lab.fabric(&format!(
            "exec h{host} sysctl -q net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.eth0.rp_filter=0"
        ));
        lab.fabric(&format!("exec h{host} ip route add 10.77.1.0/25 dev eth0"));
    }
    let result = lab.ramp(&format!("{ONE_STEP} --exclude h[3-4] --interface eth1 --duration 100ms"), 3);
    assert!(finding(&result, Code::TrialError).message.contains("MPI did not use eth1"));
    assert!(result.culprits.is_empty() && result.steps.iter().all(|step| step.busbw_bytes_per_s.is_none()));
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root and MPICH"]
    fn on_mpich_all_reduce_runs_at_the_links_rate() {
        super::super::all_reduce_runs_at_the_links_rate(&format!("mpi {}", setup_of("mpich")));
    }

    #[test]
    #[ignore = "needs root and MPICH"]
    fn on_mpich_a_halved_link_is_named() {
        super::super::a_halved_link_is_named_and_makes_the_knee(
            &format!("mpi {}", setup_of("mpich")),
            "h3",
            4,
        );
    }

    #[test]
    #[ignore = "needs root and MPICH"]
    fn on_mpich_every_collective_gives_the_known_data() {
        every_collective_gives_the_known_data(&setup_of("mpich"), "MPICH Version");
    }
}

mod long {
    mod quiet {
        use super::super::*;

        fn holds_within_five_percent(setup: &str, library: &str) {
            let shares = crate::lab::all_reduce_runs_at_the_links_rate(&format!("mpi {setup}"));
            println!("On {library}, two and four hosts gave {shares:.3?} of the link's rate.");
            assert!(shares.iter().all(|share| (share - 1.0).abs() < 0.05));
            crate::lab::a_halved_link_is_named_and_makes_the_knee(&format!("mpi {setup}"), "h3", 4);
            every_collective_gives_the_known_data(setup, library);
        }

        #[test]
        #[ignore = "needs root"]
        fn open_mpi_4() {
            holds_within_five_percent("", "Open MPI v4");
        }

        #[test]
        #[ignore = "needs root"]
        fn open_mpi_5() {
            holds_within_five_percent(&setup_of("openmpi5"), "Open MPI v5");
        }

        #[test]
        #[ignore = "needs root"]
        fn mpich() {
            holds_within_five_percent(&setup_of("mpich"), "MPICH Version");
        }

        #[test]
        #[ignore = "needs root"]
        fn mvapich() {
            holds_within_five_percent(&setup_of("mvapich"), "MVAPICH Version");
        }

        #[test]
        #[ignore = "needs root"]
        fn intel_mpi() {
            holds_within_five_percent(&setup_of("intel"), "Intel(R) MPI");
        }
    }
}
