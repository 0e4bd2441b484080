//! The training step on shaped links.

use fleetramp_model::curve::TrainingResult;
use fleetramp_model::result::RunResult;

use super::*;

/// This is the size of each of the CPU kernel's products.
const FLOPS_PER_PRODUCT: f64 = 2.0 * 96.0 * 768.0 * 256.0;

impl Lab {
    /// Gives each odd host the first of the test's two cores, and each even host the second.
    fn give_each_host_a_core(&self, more: &str) {
        let cores = "set -- $(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')";
        let pin = "case $TEST_HOST in *[135]) taskset -pc $1 $$ ;; *) taskset -pc $2 $$ ;; esac >/dev/null";
        self.scratch.write("cores.sh", format!("pin() {{ {cores}; {pin}; }}; pin\n{more}\n"));
    }

    fn train_a_pair(&self, flags: &str) -> (RunResult, TrainingResult) {
        self.give_each_host_a_core("");
        let flags = format!(
            "--nodes h[1-2] --rsh 'sh rsh' --worker-setup cores.sh {TOLERANT} --profile prolog {flags}"
        );
        let result = self.scratch.run(&format!("ramp --json {flags}")).result(0);
        let step = result.curves[0].points.last().unwrap().training.clone().unwrap();
        (result, step)
    }
}

#[track_caller]
fn assert_within_15_pct(step: &TrainingResult, predicted_s: f64) {
    println!("a step took {:.3} s, and {predicted_s:.3} s were predicted", step.step_s);
    assert!((step.step_s / predicted_s - 1.0).abs() < 0.15, "{step:?}");
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn where_traffic_bounds_a_step_it_takes_what_the_links_rate_predicts() {
        let (_, step) = Lab::up()
            .train_a_pair("--backend tcp --workloads training --layer-size small --size 4M --duration 300ms");
        // Each of four layers sends the whole buffer each way between two ranks.
        assert_within_15_pct(&step, 4.0 * f64::from(4 << 20) / LINK_BYTES_PER_S);
        assert!(step.lost_to_communication_pct > 50.0, "{step:?}");
    }
}

/// These go by the speed of the machine's cores, which a neighbour on its host can change.
mod long {
    mod quiet {
        use super::super::*;

        #[test]
        #[ignore = "needs root"]
        fn where_compute_bounds_a_step_it_takes_what_the_burn_predicts_on_tcp_and_on_mpi() {
            for backend in ["tcp", "mpi"] {
                let flags = format!(
                    "--backend {backend} --workloads gemm,training --layer-size large --size 1M --duration 3s"
                );
                let (result, step) = Lab::up().train_a_pair(&flags);
                let slowest = result
                    .devices
                    .iter()
                    .map(|device| device.precisions[0].flops_per_s)
                    .fold(f64::MAX, f64::min);
                assert_within_15_pct(&step, 4.0 * 256.0 * FLOPS_PER_PRODUCT / slowest);
            }
        }

        #[test]
        #[ignore = "needs root"]
        fn a_slowed_cpu_and_a_halved_link_are_each_named_with_their_cause() {
            let lab = Lab::of(6, &["LEAVES=1"]);
            // The loops take two thirds of the core from h3, and next to nothing from the hosts that outrank them.
            let loops = "for _ in 1 2; do (while [ -e hog ]; do :; done) </dev/null >/dev/null 2>&1 & done";
            lab.give_each_host_a_core(&format!(
                "[ $TEST_HOST != h3 ] || {{ renice -n 19 $$ >/dev/null; {loops}; }}"
            ));
            lab.scratch.write("hog", "");
            lab.fabric("rate h6 100mbit");
            let flags = "--nodes h[1-6] --rsh 'sh rsh' --worker-setup cores.sh --backend tcp";
            let ended = lab
                .scratch
                .run(&format!("locate --json {flags} --workloads training --size 4M --duration 1s"));
            std::fs::remove_file(lab.scratch.path("hog")).unwrap();
            let result = ended.result(1);
            let causes: Vec<_> =
                result.culprits.iter().map(|own| (own.name.as_str(), own.code, own.in_traffic)).collect();
            assert_eq!(
                causes,
                [("h6", Code::SlowNode, true), ("h3/cpu0", Code::SlowDevice, false)],
                "{:#?}",
                result.findings
            );
            println!("{:#?}", result.findings);
        }
    }
}

#[test]
#[ignore = "needs root and MPI"]
fn fsdp_and_latency_run_on_mpi() {
    let flags = "--backend mpi --workloads training,latency --parallelism fsdp --layer-size small --size 1M --duration 100ms";
    let (result, step) = Lab::up().train_a_pair(flags);
    assert!(step.busbw_bytes_per_s > Some(0.0) && result.nodes[0].ports["eth0"]["latency_median_s"] > 0.0);
}
