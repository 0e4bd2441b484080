//! The training step, several collectives, the host's memory and the site's script, on this machine's CPUs.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use crate::harness::*;

const SHORT: &str = "--duration 30ms --cpu-least-effect 100 --knee 0";

fn curve<'a>(result: &'a RunResult, name: &str) -> &'a fleetramp_model::curve::Curve {
    result.curves.iter().find(|curve| curve.name == name).unwrap_or_else(|| panic!("{:#?}", result.curves))
}

#[test]
fn every_parallelism_trains_and_its_times_add_up() {
    let scratch = Scratch::for_load();
    for parallelism in ["dp", "fsdp", "moe", "pp"] {
        let flags = format!("--workloads training --parallelism {parallelism} --layer-size small {SHORT}");
        let result =
            scratch.run(&format!("ramp --json --nodes a,b {BY_RSH} {flags} --profile prolog")).result(0);
        let points = &curve(&result, &format!("{parallelism} with small layers")).points;
        assert_eq!(points.iter().map(|point| point.node_count).collect::<Vec<_>>(), [1, 2]);
        for step in points.iter().map(|point| point.training.as_ref().unwrap()) {
            assert!(step.steps >= 3 && step.jitter >= 1.0 && step.compute_alone_s > 0.0, "{step:?}");
            assert!(
                (0.0..100.0).contains(&step.lost_to_communication_pct) && step.busbw_bytes_per_s > Some(0.0)
            );
        }
        assert!(result.devices.iter().all(|device| device.figures["training_flops_per_s"] > 0.0));
    }
    scratch.assert_no_process_is_left();
}

#[test]
fn a_sweep_compares_its_arms_by_training_steps() {
    let scratch = Scratch::for_load();
    let flags = "--workloads training --layer-size small --vary env:A=1 --repeats 2 --duration 20ms";
    let sweep = scratch.run(&format!("sweep --json --nodes a,b {BY_RSH} {flags}")).result(0).sweep.unwrap();
    assert_eq!(sweep.objective.as_deref(), Some("steps_per_s"));
    assert!(sweep.ranking.arms.iter().all(|arm| arm.metrics["jitter"].mean >= 1.0), "{sweep:#?}");
}

#[test]
fn several_collectives_get_curves_and_latency_runs_on_tcp() {
    let scratch = Scratch::for_load();
    let flags = "--workloads collective,latency --collective all_gather,alltoall --profile prolog";
    let result =
        scratch.run(&format!("ramp --json --out run --nodes a,b {BY_RSH} {SHORT} {flags}")).result(0);
    assert_eq!(result.steps[0].collective.as_deref(), Some("all_gather"));
    for name in ["all_gather", "alltoall"] {
        let sizes: Vec<_> = curve(&result, name).points[1].sizes.iter().map(|size| size.size_bytes).collect();
        assert_eq!(sizes, [4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20]);
    }
    assert!(scratch.read("run/report.html").contains("alltoall, by message size"));

    let flags = "--workloads latency --duration 30ms";
    let alone = scratch.run(&format!("locate --json --nodes a,b {BY_RSH} {flags}")).result(0);
    for figures in [&result, &alone].map(|run| &run.nodes[1].ports["lo"]) {
        assert!(0.0 < figures["latency_median_s"] && figures["latency_median_s"] <= figures["latency_p99_s"]);
    }
    assert!(alone.pairs.is_empty());
}

#[test]
fn the_hosts_memory_has_a_figure_for_each_numa_node_which_a_floor_holds() {
    let ended =
        Scratch::for_load().run("ramp --json --workloads memory --duration 20ms --floor host_memory=1PB/s");
    let result = ended.result(1);
    let (name, figure) = result.nodes[0].figures.first_key_value().unwrap();
    assert!(name.starts_with("numa") && name.ends_with("/host_memory_bytes_per_s") && *figure > 0.0);
    assert!(finding(&result, Code::BelowFloor).message.contains(name));
}

fn ramp_a_script(scratch: &Scratch, text: &str, flags: &str, code: i32) -> RunResult {
    scratch.write("own.sh", text);
    let script = "--workloads script --script own.sh --metric 'rate=rate: (.*)'";
    let result =
        scratch.run(&format!("ramp --json --launch local --nodes n[1-6] {script} {flags}")).result(code);
    scratch.assert_no_process_is_left();
    result
}

#[test]
fn a_script_that_prints_less_on_one_node_names_it_with_a_command_that_shows_it_again() {
    let scratch = Scratch::for_load();
    let text = "if [ \"$FLEETRAMP_NODES\" = n4 ]; then echo rate: 70; else echo rate: 100; fi";
    let result = ramp_a_script(&scratch, text, "--out run", 1);
    assert_eq!((culprits(&result), result.healthy_nodes.as_str()), (vec!["n4"], "n[1-3,5-6]"));
    assert_eq!(curve(&result, "own.sh").points.last().unwrap().value, Some(500.0));
    assert!(scratch.read("run/report.html").contains("Nodes, the worst first"));

    let again = result.culprits[0].reproduce.as_ref().unwrap().strip_prefix("fleetramp ").unwrap();
    assert_eq!(culprits(&scratch.run(&format!("{again} --json")).result(1)), ["n4"]);
}

#[test]
fn a_baseline_and_a_floor_hold_a_script_that_is_as_bad_on_every_node() {
    let scratch = Scratch::for_load();
    ramp_a_script(&scratch, "echo rate: 100", "--out run", 0);
    assert_eq!(scratch.run("baseline run --out baseline.toml").code, Some(0));
    assert_eq!(
        ramp_a_script(&scratch, "echo rate: 99", "--baseline baseline.toml", 0).overall_status,
        Status::Pass
    );
    for (flags, code) in
        [("--baseline baseline.toml", Code::BelowBaseline), ("--goal min --floor rate=60", Code::BelowFloor)]
    {
        let result = ramp_a_script(&scratch, "echo rate: 70", flags, 1);
        assert_eq!((finding(&result, code).nodes.len(), culprits(&result)), (6, vec![]), "{flags}");
    }
}

#[test]
fn a_script_that_hangs_fails_or_prints_nothing_is_never_a_pass() {
    let scratch = Scratch::for_load();
    for (harm, is_blamed) in [
        ("sleep 600", true),
        ("{ echo rate: 1; exit 1; }", true),
        ("exit 0", false),
        ("no-such-tool || exit", false),
    ] {
        // The time-out is also that of the nodes that do not hang.
        let timeout = if harm.starts_with("sleep") { "--script-timeout 5s" } else { "" };
        let on_one = format!("[ \"$FLEETRAMP_NODES\" != n2 ] || {harm}; echo rate: 1");
        let result = ramp_a_script(&scratch, &on_one, timeout, if is_blamed { 1 } else { 3 });
        assert_eq!(culprits(&result), if is_blamed { vec!["n2"] } else { vec![] }, "{harm}");
        assert_eq!(finding(&result, Code::ScriptFailed).nodes, ["n2".parse().unwrap()], "{harm}");

        let result = ramp_a_script(&scratch, harm, "--script-timeout 1s --node-counts 1", 3);
        assert!(
            result.culprits.is_empty() && result.healthy_nodes.is_empty(),
            "{harm}: {:#?}",
            result.findings
        );
    }
}

#[test]
fn flags_that_would_have_no_effect_are_refused() {
    let scratch = Scratch::new();
    scratch.write("own.sh", "");
    for (words, refusal) in [
        ("ramp --workloads script", "needs the --script"),
        ("check --workloads script", "needs the --script"),
        ("ramp --workloads gemm --script own.sh", "add script to --workloads"),
        ("ramp --only compute --script own.sh", "would leave --script out"),
        ("ramp --script other.sh", "there is no file other.sh"),
        ("ramp --parallelism moe", "add training to --workloads"),
        ("sweep tcp --layer-size small", "give --pattern training"),
        ("locate --collective all_reduce,alltoall", "one collective"),
        ("sweep tcp --pattern collective --collective all_reduce,alltoall", "one collective"),
        ("locate --only soak", "is for a ramp"),
        ("ramp --only soak --soak 0", "nothing to run"),
        ("ramp --floor bf16", "[MODEL:]METRIC=VALUE"),
        ("ramp --longest-untested 4", "needs a standing coordinator"),
        ("history", "--from"),
        ("history --from nowhere", "cannot read nowhere"),
    ] {
        scratch.run(words).assert_refused(refusal);
    }
}
