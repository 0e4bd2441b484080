use fleetramp_model::finding::Code;
use fleetramp_model::result::CulpritKind;

use super::Site;
use crate::harness::{Scratch, culprits, finding};

#[test]
fn a_ramp_over_a_thousand_simulated_workers_names_the_slow_one() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet =
        site.simulate(1000, "--rails 2 --fault node:sim0417 --seed 1 --write-topology topology.conf");
    let result = site
        .run_as(
            "first",
            "ramp --json --out run --topology topology.conf --only collective --progress-timeout 5m",
        )
        .result(1);
    assert_eq!((culprits(&result), result.culprits[0].kind), (vec!["sim0417"], CulpritKind::Node));
    assert_eq!((result.coverage.tested, result.steps.last().unwrap().device_count), (1000, 999 * 8));

    assert!(result.simulated && result.steps.iter().all(|step| step.simulated));
    assert!(
        scratch.read("run/summary.txt").contains("simulated=true")
            && scratch.read("run/report.md").contains("SIMULATED")
    );
    assert!(site.run_as("guest", "runs").stdout.contains("(simulated)"));
}

#[test]
fn each_kind_of_injected_fault_is_named_as_what_it_is() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(
        16,
        "--rails 2 --devices 4 --fault device:sim03/2:30%,rail:sim07/1:30%,wrong:sim11,hang:sim14",
    );
    let result =
        site.run_as("first", "ramp --json --duration 10ms --size 1M --progress-timeout 2s").result(1);
    let mut found: Vec<_> =
        result.culprits.iter().map(|culprit| format!("{} {}", culprit.name, culprit.code)).collect();
    found.sort();
    assert_eq!(
        found,
        ["sim03/gpu2 slow_device", "sim07/rail1 slow_rail", "sim11 wrong_result", "sim14 rank_hung"]
    );
}

#[test]
fn every_preset_can_be_rehearsed_and_says_that_the_response_is_made_up() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(4, "--rails 1 --devices 4");
    for (preset, flags) in [("tcp", ""), ("nccl", ""), ("dcqcn", ""), ("opensm", "--sm-host sim1")] {
        for (search, size) in
            [("guided", "--max-trials 40"), ("halving", "--vary opensm:ccti_timer=150,1500")]
        {
            let (out, size) = (
                format!("{preset}-{search}"),
                if search == "guided" || preset == "opensm" { size } else { "" },
            );
            let words = format!(
                "sweep {preset} --search {search} {size} {flags} --json --out {out} --repeats 2 --settle 0 \
                 --seed 1 --allow-fabric-changes"
            );
            let result = site.run_as("first", &words).result(0);
            let sweep = result.sweep.as_ref().unwrap();
            assert!(result.simulated && sweep.ranking.blocks == 2 && sweep.restored, "{out}");
            assert_eq!(sweep.model.is_some(), search == "guided");
            assert!(scratch.read(&format!("{out}/report.md")).contains("is made up"), "{out}");
            if out == "nccl-halving" {
                // Four queue pairs with adaptive routing are made to be 14% faster than one.
                let best = sweep.ranking.arms[0].gain_pct.unwrap().mean;
                assert!(best > 6.0, "{best}");
            }
        }
    }
}

#[test]
fn a_run_never_mixes_simulated_and_real_nodes() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _both = (site.simulate(2, ""), site.worker("n1", ""));
    site.run_as("first", "ramp").assert_refused("cannot mix simulated nodes (sim[1-2]) with real ones (n1)");
    site.run_as("first", "simulate --workers 2 --fault node:sim3")
        .assert_refused("the fleet has no node \"sim3\"");
}

#[test]
fn locate_names_the_parts_of_a_rail_optimised_fabric_from_its_cabling() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let faults = "--fault switch:leaf2-rail1:30%,uplink:leaf5-rail0:30%,node:sim03:30%";
    let _fleet = site.simulate(
        48,
        &format!("--rail-optimised --rails 2 --devices 2 --leaf-size 8 --write-topology cables {faults}"),
    );
    let result = site.run_as("first", "locate --json --topology cables --progress-timeout 1m").result(1);
    assert_eq!(culprits(&result), ["leaf2-rail1", "leaf5-rail0", "sim03"]);
}

#[test]
fn a_policy_reaches_the_coordinator_and_an_ignored_fault_clears_no_standing_failure() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(6, "--devices 4 --rails 1 --fault device:sim3/1:40% --seed 1");
    let locate = "locate --json --duration 10ms --progress-timeout 1m";
    assert_eq!(site.run_as("first", locate).result(1).exclude_nodes, "sim3");
    let ignoring = site.run_as("first", &format!("{locate} --ignore slow_device --fail-on xid")).result(0);
    assert_eq!(
        (ignoring.healthy_nodes.as_str(), &ignoring.plan.ignore[..], &ignoring.plan.fail_on[..]),
        ("sim[1-6]", &[Code::SlowDevice][..], &[Code::Xid][..])
    );
    let forgotten = site.run_as("first", "nodes --json --forget-failures sim[1-6]").json();
    assert_eq!(forgotten["forgotten"][0], "sim3");
}

#[test]
fn a_cable_and_a_core_are_named_from_the_files_of_a_simulated_tree_and_drawn_in_the_report() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let tree = "--rails 1 --devices 1 --leaf-size 4 --spines 4 --pod-size 3 --write-topology cables --write-routes routes";
    let _fleet = site.simulate(36, &format!("{tree} --fault cable:leaf3/spine2:40%,spine:core9:40%"));
    let result = site
        .run_as("first", "locate --json --out run --topology cables --routes routes --progress-timeout 1m")
        .result(1);
    assert_eq!(culprits(&result), ["core9", "leaf3/spine2"]);
    assert!(result.culprits[0].reproduce.as_ref().unwrap().contains("--routes /"));
    let page = scratch.read("run/report.html");
    assert!(page.contains("1: the switch core9") && page.contains("2: the cable leaf3/spine2"));

    scratch.write("slurm", "SwitchName=leaf1 Nodes=sim[01-36]");
    for (flags, why) in [
        ("--routes routes", "--routes needs --topology"),
        ("--routes routes --topology slurm", "has to be the output of ibnetdiscover"),
        ("--routes cables --topology cables", "it has no forwarding table"),
    ] {
        site.run_as("first", &format!("locate {flags}")).assert_refused(why);
    }
}

#[test]
fn simulated_time_costs_no_real_time_and_a_plan_fits_its_deadline() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(4, "--devices 2 --rails 1");
    let sweep = "sweep --json --vary env:UNUSED=a|b --pattern collective --repeats 3 --settle 1h";
    assert!(site.run_as("first", sweep).result(0).complete);

    let result =
        site.run_as("first", "ramp --json --profile burn-in --precision bf16 --deadline 70m").result(0);
    let usage = result.usage.unwrap();
    assert!((1800.0..4200.0).contains(&usage.duration_s), "{usage:?}");
    assert!(
        finding(&result, Code::Shortened).message.contains("a soak of") && result.scalability_score.is_some()
    );
}

#[test]
fn the_readings_of_a_large_round_reach_the_result_and_the_files_whole() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(17, "--rails 1 --telemetry");
    let result = site.run_as("first", "ramp --json --out run --profile prolog --only compute").result(0);
    let window = result.devices[135].precisions[0].telemetry.as_ref().unwrap();
    assert_eq!((window.temperature_c.unwrap().max, window.pcie_width), (70.0, Some(16)));
    assert_eq!(result.timeline[0].phases.len(), 4);
    assert!(scratch.read("run/telemetry/sim17/gpu7-phases.csv").contains(",steady,"));
}

#[test]
fn a_dry_run_says_why_no_node_would_run() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(2, "");
    for flag in ["--expect", "--require"] {
        let shown = site.run_as("first", &format!("ramp --dry-run {flag} count=4")).stdout;
        assert!(shown.contains("Nothing would run") && shown.contains("it has 8"), "{shown}");
    }
}
