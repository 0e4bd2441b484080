//! The site's policy and implausible limits, as flags and as keys of a file.

use fleetramp_model::finding::{Code, Status};

use crate::harness::{Scratch, finding};
use crate::import::log;

#[test]
fn every_command_with_a_verdict_refuses_a_policy_that_cannot_be_followed() {
    let scratch = Scratch::new();
    for command in
        ["ramp", "locate", "sweep tcp", "check", "import nccl-tests a", "import fleetramp a", "compare a b"]
    {
        for (flags, refusal) in [
            ("--fail-on power_break", "did you mean `power_brake`?"),
            ("--fail-on xid --ignore slow_copy,xid", "xid is in both"),
            ("--ignore not_measured", "not_measured cannot be ignored"),
            ("--ignore knob_not_restored", "may still have a setting changed"),
        ] {
            scratch.run(&format!("{command} {flags}")).assert_refused(refusal);
        }
    }
}

#[test]
fn a_plan_file_has_the_lists_and_a_flag_replaces_one() {
    let scratch = Scratch::new();
    scratch.write("plan.toml", "fail_on = ['xid', 'power_brake']\nignore = 'slow_copy, env_changed'\n");
    let lists = |flags: &str| {
        let planned = scratch.run(&format!("ramp plan.toml --dry-run --json {flags}")).json();
        format!("{} {}", planned["plan"]["fail_on"], planned["plan"]["ignore"])
    };
    assert_eq!(lists(""), r#"["power_brake","xid"] ["env_changed","slow_copy"]"#);
    assert_eq!(lists("--fail-on '' --ignore xid"), r#"[] ["xid"]"#);
    scratch.write("typo.toml", "profile = 'quick'\nignore = ['slow_cpy']\n");
    scratch
        .run("ramp typo.toml")
        .assert_refused("line 2: `ignore`: \"slow_cpy\" is not a finding's code; did you mean `slow_copy`?");
}

#[test]
fn an_import_and_a_comparison_follow_the_policy_and_record_it() {
    let scratch = Scratch::new();
    scratch.write("well", log(1..=2, 40.0) + &log(1..=8, 40.0));
    scratch.write("knee", log(1..=2, 40.0) + &log(1..=8, 30.0));
    let import = |words: &str, code| scratch.run(&format!("import nccl-tests --json {words}")).result(code);
    assert_eq!(import("knee --fail-on scaling_loss", 1).plan.fail_on, [Code::ScalingLoss]);
    let ignored = import("knee --ignore scaling_loss --strict", 0);
    assert_eq!((ignored.overall_status, ignored.plan.ignore), (Status::Pass, vec![Code::ScalingLoss]));

    import("well --out before", 0);
    import("knee --out after", 0);
    let compare = |flags: &str| scratch.run(&format!("compare before after {flags}")).code;
    assert_eq!(
        [compare(""), compare("--fail-on scaling_loss"), compare("--fail-on xid")],
        [Some(0), Some(1), Some(0)]
    );
}

#[test]
fn a_limit_in_the_wrong_unit_is_warned_of_once_and_keeps_its_meaning() {
    let scratch = Scratch::new();
    scratch.write(
        "plan.toml",
        "min_score = 0.9\nmin_flops = {fp32 = 700}\nrequire = 'count>=0'\nmin_busbw = '400gb/s'\nexpect = 'vram>=80'\n",
    );
    let ended = scratch.run("ramp plan.toml --dry-run --json");
    for hint in ["write 90 for 90%", "fp32=700T", "Write 400GB/s for bytes", "Write 80000"] {
        assert_eq!(ended.stderr.matches(hint).count(), 1, "{hint}: {ended:?}");
    }
    let limits = &ended.json()["plan"]["limits"];
    assert_eq!([&limits["min_score_pct"], &limits["min_busbw_bytes_per_s"]], [0.9, 50e9]);

    let sweep = scratch
        .run("sweep tcp --dry-run --pattern victim --constraint victim_p99<=5 --constraint goodput>=20");
    assert!(sweep.stderr.contains("Write 5ms") && sweep.stderr.contains("Write 20GB/s"), "{sweep:?}");
    scratch.write("baseline.toml", format!(
        "format = 1\nramp_run_id = 'r'\nrun_at_utc = ''\nsimulated = false\nwindow_s = 2.0\n[[classes]]\nmodel = 'X'\n\
         devices = 8\nnodes = 1\nflops_per_s.bf16.value = {}\n", 700.5
    ));
    assert!(scratch.run("ramp --dry-run --baseline baseline.toml").stderr.contains("Write 700.5e12"));

    scratch.write("logs", log(1..=2, 40.0) + &log(1..=8, 20.0));
    let result = scratch.run("import nccl-tests logs --json --min-score 0.9 --ignore scaling_loss").result(0);
    assert_eq!(
        (result.overall_status, finding(&result, Code::LimitImplausible).status),
        (Status::Warn, Status::Warn)
    );
}
