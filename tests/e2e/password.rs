//! The BMC's password reaches the reader of the sensors, and no other program that fleetramp starts.

use crate::harness::{BY_RSH, Scratch};

const PASSWORD: &str = "n0t-for-children";
const SWEEP: &str =
    "--script bin/load --metric 'rate=rate: (.*)' --goal max --repeats 2 --settle 0 --allow-fabric-changes";
/// A sweep of stand-ins could otherwise end before its sensors are first read.
const WAIT_FOR_IPMITOOL: &str = r#"until [ -s "$(dirname "$0")/../ipmitool.env" ]; do sleep 0.05; done"#;

/// These flags make the worker need the password. Its `ipmitool` is a stand-in, so no BMC is asked. Each test has a
/// user of its own, since only one of a machine's workers reads the sensors where their settings are the same.
fn with_a_bmc() -> String {
    format!("--power ipmi --bmc 127.0.0.1 --bmc-user monitor{}", rustix::thread::gettid().as_raw_nonzero())
}

/// Sets the password, and puts stand-ins on the PATH that record their environment and then run their text.
fn with_stand_ins(mut scratch: Scratch, programs: &[(&str, &str)]) -> Scratch {
    let path = format!("PATH={}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    scratch.prefix = vec!["env".into(), path, format!("FLEETRAMP_BMC_PASSWORD={PASSWORD}")];
    let usual = [("ipmitool", "exit 1"), ("load", "echo rate: 1")];
    for (name, text) in programs.iter().chain(&usual) {
        let record = scratch.path(&format!("{name}.env"));
        scratch.write_script(&format!("bin/{name}"), &format!("env >>'{}'\n{text}", record.display()));
    }
    scratch
}

/// Returns the variables in which a stand-in saw the password. It panics if that stand-in never ran.
fn holders(scratch: &Scratch, program: &str) -> Vec<String> {
    let seen = scratch.read(&format!("{program}.env"));
    let entries = seen.lines().filter_map(|line| line.split_once('='));
    let mut names: Vec<_> =
        entries.filter(|(_, value)| value.contains(PASSWORD)).map(|(name, _)| name.to_owned()).collect();
    names.dedup();
    names
}

#[track_caller]
fn assert_never_seen_by(scratch: &Scratch, programs: &[&str]) {
    for program in programs {
        assert_eq!(holders(scratch, program), [""; 0], "{program}");
    }
}

#[test]
fn ipmitool_gets_it_and_a_script_and_a_knobs_programs_do_not() {
    let get = format!("{WAIT_FOR_IPMITOOL}; echo 1");
    let scratch = with_stand_ins(Scratch::for_load(), &[("get", &get), ("set", "")]);
    let knob = "--vary program:tune=1 --getter tune=bin/get --setter 'tune=bin/set {}'";
    scratch.run(&format!("sweep {SWEEP} {} {knob}", with_a_bmc()));
    assert_eq!(holders(&scratch, "ipmitool"), ["IPMI_PASSWORD"]);
    assert_never_seen_by(&scratch, &["get", "set", "load"]);
}

#[test]
fn an_opensm_of_our_own_and_its_tools_do_not_get_it() {
    let sminfo = format!("{WAIT_FOR_IPMITOOL}; exit 1");
    let scratch = with_stand_ins(Scratch::for_load(), &[("sminfo", &sminfo), ("opensm", "exit 1")]);
    scratch.write("site", "sm_priority 2\n");
    scratch.run(&format!(
        "sweep --vary opensm:threshold=9 --opensm bin/opensm --opensm-conf site {SWEEP} {}",
        with_a_bmc()
    ));
    assert_eq!(holders(&scratch, "ipmitool"), ["IPMI_PASSWORD"]);
    assert_never_seen_by(&scratch, &["sminfo", "opensm"]);
}

#[test]
fn a_launcher_gets_it_only_if_its_workers_log_in_to_a_bmc_without_a_password_file() {
    let with_a_file = format!("{} --bmc-password-file /absent", with_a_bmc());
    for (flags, is_needed) in [("", false), (&with_a_file, false), (&with_a_bmc(), true)] {
        let scratch = with_stand_ins(Scratch::new(), &[]);
        scratch.write("rsh", "env >rsh.env; exit 255");
        scratch.run(&format!("ramp --nodes n1 {BY_RSH} {flags}"));
        assert_eq!(holders(&scratch, "rsh").len(), usize::from(is_needed), "{flags}");
    }
}

#[test]
fn a_batch_systems_commands_and_a_measured_command_do_not_get_it() {
    let scratch = with_stand_ins(Scratch::new(), &[("pbsnodes", "")]);
    scratch.run("check --hook pbs --action drain --level passive --name n1 --expect count=99");
    scratch.run(&format!("power {} -- load", with_a_bmc()));
    assert_never_seen_by(&scratch, &["pbsnodes", "load"]);
}
