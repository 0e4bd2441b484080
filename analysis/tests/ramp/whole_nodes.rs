//! The host's memory, the site's script and floors, on made-up clusters.

use std::time::Duration;

use fleetramp_analysis::baseline;
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::plan::Locate;
use fleetramp_model::result::RunResult;
use fleetramp_model::round::{Round, Trial};
use fleetramp_model::script_plan::ScriptPlan;
use fleetramp_model::workload::{Script, WorkloadName};

use crate::cluster::{Cluster, End, HEALTHY, computes_on, culprits, finding, has, named};

fn with_a_script() -> Cluster {
    let mut cluster = Cluster::of(6);
    let script = Script {
        name: "fio".into(),
        reader: None,
        patterns: [].into(),
        nodes: String::new(),
        tests_its_node: false,
    };
    cluster.plan.script = Some(ScriptPlan { script, timeout: Duration::from_secs(60), goal: None });
    cluster.plan.workloads = Some(vec![WorkloadName::Script]);
    cluster
}

fn prints(rate: f64, time_s: f64) -> End {
    End::Figures([("rate", rate), ("time_s", time_s)])
}

/// The nodes share a server of 600, and one alone gets at most 400.
fn on_a_shared_server(slow: &'static str) -> impl Fn(&Round, &Trial) -> End {
    move |round, trial| {
        let share = (600.0 / round.trials.len() as f64).min(400.0);
        prints(if has(trial, slow) { 0.7 * share } else { share }, 1.0)
    }
}

#[test]
fn a_slow_client_of_a_shared_server_is_named_and_the_curve_shows_the_servers_limit() {
    let result = with_a_script().run(on_a_shared_server("n4"));
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n4"], Code::SlowScript));
    assert!(result.culprits[0].evidence.contains("script/rate of 70.0 against its peers' 100 (70%)"));
    let totals: Vec<_> =
        result.curves[0].points.iter().map(|point| (point.node_count, point.value.unwrap())).collect();
    assert_eq!(totals, [(1, 400.0), (2, 600.0), (4, 600.0), (5, 600.0)]);
    // The first node also ran alone, which must not make it look better than the others.
    assert_eq!(result.nodes[0].figures["script/rate"], 100.0);
    assert_eq!(with_a_script().run(on_a_shared_server("none")).overall_status, Status::Pass);
}

#[test]
fn less_is_better_of_a_time_and_a_figure_of_zero_is_judged_too() {
    for (rate, time_s, expected) in [(1.0, 2.0, vec!["n2"]), (1.0, 0.5, vec![]), (0.0, 1.0, vec!["n2"])] {
        let mut cluster = with_a_script();
        cluster.plan.locate = Some(Locate::Active);
        let rule =
            |_: &Round, trial: &Trial| if has(trial, "n2") { prints(rate, time_s) } else { prints(1.0, 1.0) };
        let result = cluster.run(rule);
        assert_eq!(culprits(&result), expected, "{rate}, {time_s}: {:#?}", result.findings);
    }
    assert_eq!(with_a_script().run(|_, _| prints(0.0, 1.0)).overall_status, Status::Inconclusive);
}

#[test]
fn a_node_with_an_advantage_gets_no_other_blamed_and_hides_no_slow_one() {
    let rate = |trial: &Trial| {
        [("n1", 3.0), ("n5", 0.5)].iter().find(|own| has(trial, own.0)).map_or(1.0, |own| own.1)
    };
    let result = with_a_script().run(|_, trial| prints(rate(trial), 1.0));
    assert_eq!((culprits(&result), named(&result, Code::SlowMajority)), (vec!["n5"], "n[2-6]".into()));
}

#[test]
fn one_of_two_nodes_is_not_blamed_and_negative_figures_are_not_compared() {
    let mut cluster = with_a_script();
    cluster.plan.nodes.truncate(2);
    cluster.roster.nodes.truncate(2);
    let result = cluster.run(|_, trial| prints(if has(trial, "n1") { 9.0 } else { 1.0 }, 1.0));
    assert_eq!((result.overall_status, culprits(&result)), (Status::Inconclusive, vec![]));
    assert_eq!(with_a_script().run(|_, _| prints(1.0, -1.0)).overall_status, Status::Inconclusive);
}

#[test]
fn a_node_that_collapses_after_the_scripts_first_round_is_named_with_a_command_for_all_nodes() {
    let mut turns = 0;
    let result = with_a_script().run(|_, trial| {
        turns += usize::from(has(trial, "n5"));
        prints(if has(trial, "n5") && turns > 1 { 1.0 } else { 100.0 }, 1.0)
    });
    assert_eq!(culprits(&result), ["n5"]);
    assert!(result.culprits[0].reproduce.as_ref().unwrap().contains("n[1-6]"));
}

#[test]
fn the_retest_of_a_script_has_no_flag_that_locate_refuses_for_scripts() {
    let mut cluster = with_a_script();
    (cluster.plan.locate, cluster.plan.look_for_s) = (Some(Locate::Active), Some(1.0));
    let result = cluster.run(|_, trial| prints(if has(trial, "n5") { 1.0 } else { 100.0 }, 1.0));
    let command = result.culprits[0].reproduce.as_ref().unwrap();
    assert!(command.contains("--workloads script") && !command.contains("--for"), "{command}");
}

#[test]
fn a_scripts_figures_on_other_numbers_of_nodes_are_another_series_of_the_history() {
    let conditions = |max_parallel| {
        let mut cluster = with_a_script();
        cluster.plan.max_parallel = max_parallel;
        let samples = fleetramp_analysis::history::samples(&cluster.run(on_a_shared_server("none")));
        format!("{:?}", samples.values().next())
    };
    assert!(
        conditions(None).contains("fio on 6 nodes at once")
            && conditions(Some(2)).contains("fio on 2 nodes at once")
    );
}

#[test]
fn a_script_that_fails_on_one_node_blames_it_and_one_that_fails_everywhere_or_once_blames_none() {
    let failing = |kind, mut times: u32| {
        with_a_script().run(move |_, trial| {
            let fails = has(trial, "n5") && times > 0;
            times -= u32::from(fails);
            if fails { End::All(kind) } else { prints(1.0, 1.0) }
        })
    };
    for kind in [FaultKind::Crashed, FaultKind::Hung] {
        let result = failing(kind, 99);
        assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n5"], Code::ScriptFailed));
    }
    let everywhere = with_a_script().run(|_, _| End::All(FaultKind::Crashed));
    for (result, nodes) in [
        (failing(FaultKind::Crashed, 1), "n5"),
        (failing(FaultKind::Error, 99), "n5"),
        (everywhere, "n[1-6]"),
    ] {
        assert_eq!(
            (culprits(&result), result.overall_status),
            (vec![], Status::Inconclusive),
            "{:#?}",
            result.findings
        );
        assert_eq!(named(&result, Code::ScriptFailed), nodes);
    }
}

#[test]
fn a_baseline_holds_a_scripts_figures_and_blames_no_node_for_what_all_share() {
    let mut cluster = with_a_script();
    cluster.plan.baseline = Some(baseline::of(&cluster.run(|_, _| prints(100.0, 1.0))).unwrap());
    assert_eq!(cluster.run(|_, _| prints(97.0, 1.02)).overall_status, Status::Pass);
    for slower in [prints(70.0, 1.0), prints(100.0, 1.5)] {
        let result = cluster.run(|_, _| slower);
        assert_eq!((culprits(&result), result.overall_status), (vec![], Status::Fail));
        assert_eq!(named(&result, Code::BelowBaseline), "n[1-6]");
    }
    cluster.plan.nodes.truncate(1);
    cluster.roster.nodes.truncate(1);
    assert_eq!(culprits(&cluster.run(|_, _| prints(70.0, 1.0))), ["n1"]);
    assert_eq!(
        cluster.run(|_, _| End::Figures([("a", 1.0), ("b", 1.0)])).overall_status,
        Status::Inconclusive
    );
}

#[test]
fn a_numa_node_that_lacks_one_channel_of_eight_warns_and_one_at_a_third_fails() {
    for (share, status) in [(0.95, Status::Pass), (7.0 / 8.0, Status::Warn), (1.0 / 3.0, Status::Fail)] {
        let mut cluster = Cluster::of(4);
        cluster.plan.workloads = Some(vec![WorkloadName::Memory]);
        let result = cluster.run(|_, trial| {
            let second = if has(trial, "n3") { share * 200e9 } else { 200e9 };
            End::Figures([
                ("numa0/host_memory_bytes_per_s", 200e9),
                ("numa1/host_memory_bytes_per_s", second),
            ])
        });
        assert_eq!(
            (result.overall_status, result.nodes[2].status),
            (status, status),
            "{:#?}",
            result.findings
        );
        if status > Status::Pass {
            let message = &finding(&result, Code::SlowHostMemory).message;
            assert!(
                message.starts_with("n3 was slow") && message.contains("numa1/") && message.contains("DIMM"),
                "{message}"
            );
        }
    }
}

fn with_floors(floors: &[&str]) -> RunResult {
    let mut cluster = Cluster::of(4);
    cluster.plan.limits.floors = floors.iter().map(|text| text.parse().unwrap()).collect();
    cluster.run(|_, trial| if computes_on(trial, "n2", 1) { End::Speed(0.9) } else { HEALTHY })
}

#[test]
fn a_floor_holds_for_its_model_and_its_figure_and_one_that_cannot_be_checked_is_no_pass() {
    let status = |floors: &[&str]| with_floors(floors).overall_status;
    assert_eq!(
        status(&["CPU:fp32=89G", "busbw=0.9GB/s", "pair_busbw=0.9GB/s", "H100:bf16=600T"]),
        Status::Pass
    );
    assert_eq!([status(&["busbw=1.1GB/s"]), status(&["pair_busbw=1.1GB/s"])], [Status::Fail; 2]);
    assert_eq!([status(&["bf16=1"]), status(&["fp3=1"])], [Status::Inconclusive; 2]);

    let result = with_floors(&["cpu:fp32=95G"]);
    let missed = finding(&result, Code::BelowFloor);
    assert_eq!((fold(&missed.nodes), result.healthy_nodes.as_str()), ("n2".into(), "n[1,3-4]"));
    assert!(missed.message.starts_with("n2/cpu1 gave fp32_flops_per_s of 90.0 GFLOP/s"), "{missed:?}");
    assert_eq!((result.devices[3].status, culprits(&result)), (Status::Fail, vec![]));
}

#[test]
fn a_floor_on_a_time_is_the_most_that_passes_and_one_on_a_curve_holds_its_last_point() {
    let status = |floor: &str| {
        let mut cluster = with_a_script();
        cluster.plan.limits.floors = vec![floor.parse().unwrap()];
        cluster.run(on_a_shared_server("none")).overall_status
    };
    assert_eq!(["time=2s", "rate=99", "fleet_rate=599"].map(status), [Status::Pass; 3]);
    assert_eq!(["time=500ms", "script/rate=101", "fleet_rate=601"].map(status), [Status::Fail; 3]);
    assert_eq!(["rate=3us", "rate=1B/s", "time=5GB/s"].map(status), [Status::Inconclusive; 3]);
    assert!(finding(&with_floors(&["fp32=95"]), Code::LimitImplausible).message.contains("lack its unit"));
}
