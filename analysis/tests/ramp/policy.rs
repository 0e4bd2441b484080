//! `--fail-on` and `--ignore`, and limits in the wrong unit, over simulated fleets.

use fleetramp_analysis::check::Check;
use fleetramp_analysis::drain::failed_nodes;
use fleetramp_analysis::import::join;
use fleetramp_analysis::policy::{compare, implausible_limits};
use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::{RunInfo, Strategy};
use fleetramp_model::finding::{Code, Finding, Severity, Status};
use fleetramp_model::hostlist::{expand, fold};
use fleetramp_model::plan::{Level, Only, Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::workload::Precision;

const ALL: &str = "sim[01-32]";

fn info() -> RunInfo {
    RunInfo::new("r".parse().unwrap(), String::new())
}

fn fleet(seed: u64, faults: &[&str]) -> SimulatedFleet {
    let faults: Vec<_> = faults.iter().map(|fault| fault.parse().unwrap()).collect();
    let shape = Shape { nodes: 32, nodes_per_leaf: 8, devices: 4, rails: 4, ..Shape::standard() };
    SimulatedFleet::new(shape, seed, &faults).unwrap()
}

fn ramp(seed: u64, faults: &[&str], change: impl FnOnce(&mut Plan)) -> RunResult {
    let fleet = fleet(seed, faults);
    let mut plan = Plan::new(Profile::Quick, fleet.names.clone(), seed);
    change(&mut plan);
    // A simulated run drains nothing, whatever it finds.
    RunResult { simulated: false, ..fleet.simulate(plan, fleet.topology(), &info()) }
}

fn ignoring(faults: &[&str], codes: &[Code]) -> RunResult {
    ramp(1, faults, |plan| plan.ignore = codes.to_vec())
}

fn drained(result: &RunResult) -> String {
    fold(failed_nodes(result).iter().map(|(node, _)| node))
}

fn with_status(result: &RunResult, status: Status) -> String {
    fold(result.nodes.iter().filter(|node| node.status == status).map(|node| &node.name))
}

fn finding(result: &RunResult, code: Code) -> &Finding {
    let found = result.findings.iter().find(|finding| finding.code == code);
    found.unwrap_or_else(|| panic!("no {code} in {:#?}", result.findings))
}

/// Judges a healthy ramp again under a policy, as if it had had this finding on these nodes' first GPUs.
fn with_finding(status: Status, code: Code, nodes: &str, change: impl FnOnce(&mut Plan)) -> RunResult {
    let (mut run, nodes) = (ramp(1, &[], |_| ()), expand(nodes).unwrap());
    for node in run.nodes.iter_mut().filter(|node| nodes.contains(&node.name)) {
        node.status = status;
    }
    for device in run.devices.iter_mut().filter(|device| nodes.contains(&device.node) && device.index == 0) {
        (device.status, device.degradation_reasons) = (status, vec![code]);
    }
    run.findings.push(Finding::new(status, code, "It was seen.", nodes));
    let mut policy = Plan::new(Profile::Quick, Vec::new(), 1);
    change(&mut policy);
    join(vec![("run".into(), run)], &policy).unwrap()
}

fn failing_on(code: Code, nodes: &str) -> RunResult {
    with_finding(Status::Warn, code, nodes, |plan| plan.fail_on = vec![code])
}

#[test]
fn a_raised_fault_of_a_node_fails_it_and_its_device_and_drains_it() {
    let result = failing_on(Code::PowerBrake, "sim[03,20]");
    let brake = finding(&result, Code::PowerBrake);
    assert_eq!(
        (result.overall_status, brake.severity, brake.status_before_policy),
        (Status::Fail, Severity::Fail, Some(Status::Warn))
    );
    assert_eq!(
        [drained(&result), with_status(&result, Status::Fail), result.exclude_nodes.clone()],
        ["sim[03,20]"; 3]
    );
    assert_eq!(result.healthy_nodes, "sim[01-02,04-19,21-32]");
    assert_eq!(result.devices.iter().filter(|device| device.status == Status::Fail).count(), 2);
    assert!(failed_nodes(&result)[1].1.starts_with("power_brake: sim20/"), "{:?}", result.culprits);
}

#[test]
fn a_raised_finding_that_is_shared_or_about_the_fabric_fails_the_run_and_drains_no_node() {
    for (code, nodes, expected) in [
        (Code::ThermalThrottling, ALL, ""),
        (Code::ThermalThrottling, "sim[01-02,09-10,17-18,25-26,32]", ""),
        (Code::PortErrors, "sim[09-14,30]", "sim30"),
        (Code::SlowPath, "sim[01,09]", ""),
        (Code::BelowBaseline, "sim[01,09]", ""),
        (Code::OddOneOut, "sim01", ""),
    ] {
        let result = failing_on(code, nodes);
        assert_eq!(result.overall_status, Status::Fail, "{code}");
        assert_eq!(
            [drained(&result), with_status(&result, Status::Fail)],
            [expected; 2],
            "{code} on {nodes}"
        );
        let healthy = expand(&result.healthy_nodes).unwrap_or_default();
        assert!(expand(nodes).unwrap().iter().all(|node| !healthy.contains(node)), "{code}");
    }
    let uplink =
        ramp(1, &["uplink:leaf3:40%"], |plan| plan.fail_on = vec![Code::SlowUplink, Code::ScalingLoss]);
    assert_eq!((uplink.overall_status, drained(&uplink).as_str()), (Status::Fail, ""));
}

#[test]
fn a_healthy_fleet_passes_a_policy_and_an_idle_narrow_link_is_not_raised() {
    let faults = vec![Code::PowerBrake, Code::SlowPath, Code::SlowNode, Code::ScalingLoss];
    assert_eq!(ramp(1, &[], |plan| plan.fail_on = faults).overall_status, Status::Pass);
    let raise =
        |code| with_finding(Status::Pass, code, "sim01", |plan| plan.fail_on = vec![code]).overall_status;
    assert_eq!([Code::PcieNarrowed, Code::EnvDiffers].map(raise), [Status::Pass, Status::Fail]);
}

#[test]
fn an_ignored_fault_fails_nothing_drains_nothing_and_blames_no_neighbour() {
    for seed in 1..=8 {
        for (fault, code) in [
            ("device:sim05/1:40%", Code::SlowDevice),
            ("node:sim05:60%", Code::SlowNode),
            ("rail:sim05/1:40%", Code::SlowRail),
            ("uplink:leaf3:40%", Code::SlowUplink),
            ("switch:leaf2:40%", Code::SlowSwitch),
        ] {
            let result = ramp(seed, &[fault], |plan| plan.ignore = vec![code]);
            let lowered = finding(&result, code);
            assert_eq!(
                (lowered.severity, lowered.status_before_policy),
                (Severity::Info, Some(Status::Fail))
            );
            assert!(result.overall_status <= Status::Warn, "{fault}, seed {seed}: {:#?}", result.findings);
            assert_eq!((result.healthy_nodes.as_str(), result.exclude_nodes.as_str()), (ALL, ""), "{fault}");
            assert!(
                result.culprits.is_empty()
                    && result.devices.iter().all(|device| device.status == Status::Pass)
            );
        }
    }
}

#[test]
fn an_ignored_fault_hides_no_other_fault_of_the_same_node() {
    let rail = ignoring(&["device:sim05/1:40%", "rail:sim05/2:40%"], &[Code::SlowDevice]);
    assert_eq!(
        (rail.culprits.len(), rail.culprits[0].code, drained(&rail).as_str()),
        (1, Code::SlowRail, "sim05")
    );
    let wrong = ignoring(&["device:sim05/1:40%", "wrong:sim05"], &[Code::SlowDevice]);
    assert_eq!(
        (wrong.culprits[0].code, with_status(&wrong, Status::Fail).as_str()),
        (Code::WrongResult, "sim05")
    );

    let unexpected = ramp(1, &["device:sim05/1:40%"], |plan| {
        (plan.expect, plan.ignore) = (Some("count=99".parse().unwrap()), vec![Code::NotAsExpected])
    });
    assert_eq!(
        (drained(&unexpected).as_str(), unexpected.healthy_nodes.as_str()),
        ("sim05", "sim[01-04,06-32]")
    );
}

#[test]
fn what_went_unmeasured_is_not_ignored_into_a_pass() {
    let unchecked = ramp(1, &[], |plan| {
        plan.only = Some(Only::Collective);
        (plan.limits.min_flops_per_s, plan.ignore) =
            ([(Precision::Int8, 1e12)].into(), vec![Code::LimitUnchecked])
    });
    assert_eq!(unchecked.overall_status, Status::Inconclusive, "{:#?}", unchecked.findings);
    for code in [Code::KnobNotRestored, Code::GpusUntested, Code::TooHot] {
        let result = with_finding(Status::Inconclusive, code, "sim01", |plan| plan.ignore = vec![code]);
        assert_eq!(
            (result.overall_status, with_status(&result, Status::Inconclusive).as_str()),
            (Status::Inconclusive, "sim01")
        );
    }
    // The node left its own run at the fault, and so had none of the later tests.
    let policy = Plan { ignore: vec![Code::SlowDevice], ..Plan::new(Profile::Quick, Vec::new(), 1) };
    let joined = join(vec![("run".into(), ramp(1, &["device:sim05/1:40%"], |_| ()))], &policy).unwrap();
    assert_eq!(
        (joined.overall_status, drained(&joined).as_str(), joined.healthy_nodes.as_str()),
        (Status::Inconclusive, "", "sim[01-04,06-32]")
    );
}

#[test]
fn a_plan_that_ignores_a_gap_or_has_a_code_in_both_lists_is_out_of_range() {
    let flaw = |fail_on: &[Code], ignore: &[Code]| {
        let plan = Plan::new(Profile::Quick, Vec::new(), 1);
        Plan { fail_on: fail_on.to_vec(), ignore: ignore.to_vec(), ..plan }.field_out_of_range()
    };
    assert_eq!(
        [
            flaw(&[Code::Xid], &[Code::Xid]),
            flaw(&[], &[Code::Interrupted]),
            flaw(&[Code::Interrupted], &[Code::Xid])
        ],
        [Some("ignore"), Some("ignore"), None]
    );
}

#[test]
fn a_strict_check_drains_its_node_for_a_warning_of_its_own_unless_that_is_ignored() {
    let check = |code, change: fn(&mut Plan)| {
        let mut node = crate::cluster::Cluster::of(1).roster.nodes.remove(0);
        node.rails.clear();
        let mut plan = Plan::new(Profile::Prolog, vec![node.name.clone()], 1);
        plan.check = Some(Level::Passive);
        change(&mut plan);
        let early = Finding::new(Status::Warn, code, "It was seen.", plan.nodes.clone());
        let result = Check::new(plan, node, vec![early]).conclude(&info(), "");
        (result.overall_status, drained(&result))
    };
    let leftovers = Code::LeftoverProcesses;
    assert_eq!(check(leftovers, |_| ()), (Status::Warn, String::new()));
    assert_eq!(check(leftovers, |plan| plan.strict = true), (Status::Fail, "n1".into()));
    assert_eq!(check(Code::KnobNotRestored, |plan| plan.strict = true), (Status::Fail, String::new()));
    assert_eq!(
        check(leftovers, |plan| (plan.strict, plan.ignore) = (true, vec![Code::LeftoverProcesses])),
        (Status::Pass, String::new())
    );
}

#[test]
fn a_comparison_fails_on_a_new_finding_and_does_not_count_an_ignored_one() {
    let (well, braked) =
        (failing_on(Code::Xid, "sim01"), with_finding(Status::Warn, Code::PowerBrake, "sim07", |_| ()));
    let status = |runs: [&RunResult; 2], strict, fail_on: &[Code], ignore: &[Code]| {
        compare(runs.map(RunResult::clone), strict, fail_on, ignore).overall_status
    };
    let brake = [Code::PowerBrake];
    assert_eq!(status([&well, &braked], false, &brake, &[]), Status::Fail);
    assert_eq!(status([&braked, &braked], false, &brake, &[]), Status::Pass);
    assert_eq!(status([&braked, &well], true, &[], &[]), Status::Fail);
    assert_eq!(status([&braked, &well], true, &[], &[Code::Xid]), Status::Pass);
}

#[test]
fn a_limit_in_the_wrong_unit_gets_a_message_with_the_likely_one() {
    let slips = |change: fn(&mut Plan)| {
        let mut plan = Plan::new(Profile::Quick, expand(ALL).unwrap(), 1);
        change(&mut plan);
        implausible_limits(&plan).join(" ")
    };
    assert!(slips(|plan| plan.limits.min_score_pct = Some(0.9)).ends_with("write 90 for 90%."));
    assert!(slips(|plan| plan.thresholds.knee_pct = 0.85).ends_with("write 85 for 85%."));
    assert!(slips(|plan| plan.thresholds.least_effect_pct = 0.08).ends_with("write 8 for 8%."));
    assert!(
        slips(|plan| plan.limits.min_flops_per_s = [(Precision::Fp32, 700.0)].into()).contains("fp32=700T")
    );
    assert!(slips(|plan| plan.limits.min_busbw_bytes_per_s = Some(390.0)).contains("390GB/s"));
    assert!(slips(|plan| plan.max_power_w = Some(450e6)).contains("450 kW"));
    assert!(slips(|plan| plan.expect = "vram>=80".parse().ok()).contains("80000"));
    let sensible: fn(&mut Plan) = |plan| {
        (plan.limits.min_score_pct, plan.limits.min_busbw_bytes_per_s) = (Some(0.0), Some(25e6));
        (plan.limits.min_flops_per_s, plan.max_power_w) = ([(Precision::Fp32, 5e9)].into(), Some(450e3));
        plan.thresholds.cpu_least_effect_pct = 100.0;
    };
    assert_eq!(slips(sensible), "");
}

#[test]
fn such_a_limit_is_a_finding_which_warns_only_if_the_score_that_was_meant_is_missed() {
    let fraction = |faults| ramp(1, faults, |plan| plan.limits.min_score_pct = Some(0.9));
    let statuses = [&[][..], &["uplink:leaf3:60%"]]
        .map(|faults| finding(&fraction(faults), Code::LimitImplausible).status);
    assert_eq!(statuses, [Status::Pass, Status::Warn]);

    let gigaflops = ramp(1, &[], |plan| plan.limits.min_flops_per_s = [(Precision::Bf16, 40e9)].into());
    assert!(finding(&gigaflops, Code::LimitImplausible).message.ends_with("Did you mean 40.0 TFLOP/s?"));
    assert_eq!(gigaflops.overall_status, Status::Pass);
}
