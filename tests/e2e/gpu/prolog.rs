//! What a prolog meets on a real node: eight GPUs, a slow NCCL, and a job that has only some of the GPUs.

use fleetramp_model::finding::Status;

use super::check::{check_with_only, was_loaded};
use crate::harness::Scratch;

const SLOW_NODE: &str = "STANDIN_GPUS=8 STANDIN_NCCL_SETUP_MS=9000";

fn assert_that_a_slow_node_passes() {
    let result = check_with_only(&Scratch::for_load(), SLOW_NODE, "", 0);
    assert_eq!((result.overall_status, result.devices.len()), (Status::Pass, 8), "{:#?}", result.findings);
    assert!(result.steps[0].busbw_bytes_per_s.is_some());
}

#[test]
#[ignore = "needs the stand-ins"]
fn the_default_budget_fits_eight_gpus_whose_nccl_takes_nine_seconds_to_set_up() {
    assert_that_a_slow_node_passes();
}

#[test]
#[ignore = "needs the stand-ins"]
fn hooks_that_are_killed_early_and_passive_checks_keep_a_short_budget() {
    let scratch = Scratch::for_load();
    for (flags, budget_s) in [("--hook pbs", 10.0), ("--level passive", 10.0), ("--hook slurm-prolog", 60.0)]
    {
        assert_eq!(check_with_only(&scratch, "", flags, 0).plan.deadline_s, Some(budget_s), "{flags}");
    }
}

/// The stand-in's CUDA counts from the other end of the bus.
#[test]
#[ignore = "needs the stand-ins"]
fn the_collective_runs_on_the_jobs_gpus_although_cuda_numbers_them_differently() {
    let scratch = Scratch::for_load();
    let result = check_with_only(&scratch, "CUDA_VISIBLE_DEVICES=0,1", "", 0);
    assert_eq!((result.overall_status, was_loaded(&scratch)), (Status::Pass, vec![true, true, false, false]));
    assert!(result.steps[0].busbw_bytes_per_s.is_some());
}

/// The stand-in's first GPU is `/dev/nvidia2`, and its third is `/dev/nvidia0`.
#[test]
#[ignore = "needs the stand-ins"]
fn a_prolog_loads_only_what_is_sure_to_be_the_jobs_where_slurms_numbers_may_not_be_nvmls() {
    let scratch = Scratch::for_load();
    let prolog = |gpus: &str, flags: &str| {
        let variables = format!("STANDIN_FIRST_MINOR=2 CUDA_VISIBLE_DEVICES={gpus}");
        let result = check_with_only(&scratch, &variables, &format!("--hook slurm-prolog {flags}"), 0);
        (result.overall_status, was_loaded(&scratch).iter().position(|&was| was))
    };
    assert_eq!(prolog("0", ""), (Status::Inconclusive, None));
    assert_eq!(prolog("0", "--gpu-numbers minor"), (Status::Pass, Some(2)));
    assert_eq!(prolog("0", "--gpu-numbers nvml"), (Status::Pass, Some(0)));
    assert_eq!(prolog("0", "--level passive"), (Status::Warn, None));
    assert_eq!(prolog("6,7", ""), (Status::Inconclusive, None));
}

/// Only `tests/run --long` runs this module.
mod long {
    use std::panic::catch_unwind;
    use std::thread;

    /// A check spends most of its time waiting for NCCL, so this many run at once.
    const AT_ONCE: usize = 4;
    const CHECKS: usize = 200;

    #[test]
    #[ignore = "needs the stand-ins"]
    fn a_healthy_node_of_eight_gpus_passes_every_check() {
        let passes = || {
            (0..CHECKS / AT_ONCE)
                .filter(|_| catch_unwind(super::assert_that_a_slow_node_passes).is_ok())
                .count()
        };
        let threads = [passes; AT_ONCE].map(thread::spawn);
        let passed: usize = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        println!("{passed} of {CHECKS} checks passed");
        assert_eq!(passed, CHECKS);
    }
}
