//! A real OpenSM on a simulated subnet, whose devices take no congestion-control settings.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use fleetramp_model::finding::Code;
use fleetramp_model::ranking::ArmStatus;
use rustix::process::Signal;

use crate::harness::{Running, Scratch, finding};
use crate::processes::{Process, wait_for};
use crate::sweeps::{arm, sweep};

const IBSIM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/ibsim.sh");
/// Its rate is the timer that the site's file ends with.
const LOAD: &str = r#"timer=$(sed -n 's/^cc_ca_cong_setting_ccti_timer 0 //p' subnet/opensm.conf | tail -n 1)
[ ! -e hold ] || [ -z "$timer" ] || sleep 600
printf '[LNet Bandwidth of c]\n[R] Avg: %s MB/s\n[W] Avg: 1 MB/s\n' "${timer:-100}"
"#;
const TWO_ARMS: &str = "--vary opensm:ccti_timer=150,600 --vary opensm:threshold=9";

struct Subnet {
    scratch: Scratch,
    environment: [String; 2],
}

impl Subnet {
    fn up() -> Self {
        let mut scratch = Scratch::for_load();
        let environment = [super::own_name("ib"), format!("STATE={}", scratch.path("subnet").display())];
        let path = format!("PATH={}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
        scratch.prefix = vec!["env".into(), path];
        scratch.write("load.sh", LOAD);
        scratch.write("site", "# caf\u{e9}\r\ncc_key 0x0\r\nsm_priority 2");
        let subnet = Self { scratch, environment };
        for tool in ["sminfo", "ibstat", "ibnetdiscover", "ibccquery", "opensm"] {
            subnet.tool(
                tool,
                &format!("exec env {} '{IBSIM}' exec /usr/sbin/{tool} \"$@\"", subnet.environment.join(" ")),
            );
        }
        assert!(subnet.command().arg("up").arg(subnet.scratch.path("site")).status().unwrap().success());
        subnet
    }

    fn tool(&self, name: &str, text: &str) {
        self.scratch.write(&format!("bin/{name}"), format!("#!/bin/sh\n{text}\n"));
        fs::set_permissions(self.scratch.path("bin").join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = Command::new("env");
        command.args(&self.environment).arg(IBSIM);
        command
    }

    fn conf(&self) -> PathBuf {
        self.scratch.path("subnet/opensm.conf")
    }

    /// The file's bytes and inode, and whether anything of ours lies beside it.
    fn site_file(&self) -> (Vec<u8>, u64, bool) {
        let is_ours = |file: fs::DirEntry| file.file_name().to_string_lossy().contains("fleetramp");
        (
            fs::read(self.conf()).unwrap(),
            fs::metadata(self.conf()).unwrap().ino(),
            fs::read_dir(self.scratch.path("subnet")).unwrap().flatten().any(is_ours),
        )
    }

    fn sweep(&self, flags: &str) -> Running<'_> {
        let _ = fs::remove_dir_all(self.scratch.path("run"));
        self.scratch.start(&format!("sweep opensm --json --out run --opensm-conf subnet/opensm.conf --script load.sh --settle 0 --repeats 2 --allow-fabric-changes {flags}"))
    }

    fn stop_opensm(&self) {
        let pid = self.scratch.read("subnet/opensm.pid");
        assert!(Command::new("kill").arg(pid.trim()).status().unwrap().success());
        wait_for("opensm to end", || {
            fs::read_link(format!("/proc/{}/exe", pid.trim())).is_err().then_some(())
        });
    }
}

impl Drop for Subnet {
    fn drop(&mut self) {
        let _ = self.command().arg("down").status();
    }
}

#[test]
#[ignore = "needs root"]
fn opensm_reads_each_generated_value_as_meant_whatever_the_sites_file_is_like() {
    let scratch = Scratch::new();
    let own = "sm_priority 3\ncongestion_control FALSE\ncc_key 0x00000000000000aa\ncc_ca_cong_setting_ccti_timer 2 9\ncc_cct 1:1\ncc_sw_cong_setting_threshold 0x1\n";
    for (number, site) in ["sm_priority 3", "qos FALSE\r\nsm_priority 3\r\n", own].into_iter().enumerate() {
        scratch.write("site", site);
        assert_eq!(
            scratch.run(&format!("sweep opensm --generate-only --opensm-conf site --out {number}")).code,
            Some(0)
        );
        for (arm, timer, threshold) in [(0, 150, "0x0f"), (19, 6000, "0x09")] {
            let file = format!("{number}/conf/conf{arm}");
            assert!(
                Command::new("/usr/sbin/opensm")
                    .args(["-F", &file, "-c", "read"])
                    .current_dir(scratch.path("."))
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            let (read, written) = (scratch.read("read"), scratch.read(&file));
            let switch = [
                ("control_map", "0x1f"),
                ("threshold", threshold),
                ("packet_size", "1"),
                ("marking_rate", "15"),
                ("victim_mask", &format!("0x{:0>64}", "1ffffffffe")),
            ];
            let per_level = (0..8).flat_map(|level| {
                [("ccti_timer", timer), ("ccti_increase", 1), ("trigger_threshold", 1), ("ccti_min", 0)]
                    .map(|(name, value)| format!("cc_ca_cong_setting_{name} {level} {value}"))
            });
            let others = [
                "sm_priority 3",
                "congestion_control TRUE",
                "cc_ca_cong_setting_port_control 0x0001",
                "cc_ca_cong_setting_control_map 0x00ff",
                "cc_max_outstanding_mads 500",
            ];
            let key = format!("cc_key 0x00000000000000{}", if site == own { "aa" } else { "00" });
            let table = written.lines().rfind(|line| line.starts_with("cc_cct")).unwrap().to_owned();
            for line in switch
                .iter()
                .map(|(name, value)| format!("cc_sw_cong_setting_{name} {value}"))
                .chain(per_level)
                .chain(others.map(String::from))
                .chain([key, table])
            {
                assert!(
                    read.lines().any(|own| own.trim().eq_ignore_ascii_case(&line)),
                    "{line} from {file}: {read}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs root"]
fn arms_that_the_hardware_does_not_show_are_not_applied_unless_that_is_waived() {
    let subnet = Subnet::up();
    let found = subnet.site_file();
    let result = subnet.sweep(TWO_ARMS).wait().result(3);
    let message = &finding(&result, Code::NotApplied).message;
    assert!(
        message.starts_with("2 arms not applied")
            && message.contains("reads back as 0x0, and not 0x1ffffffffe"),
        "{message}"
    );
    assert!(sweep(&result).restored && subnet.site_file() == found);

    let result = subnet.sweep(&format!("{TWO_ARMS} --no-read-back")).wait().result(0);
    assert_eq!(
        (sweep(&result).ranking.winner.as_deref(), finding(&result, Code::ReadBackWaived).code),
        (Some("arm1"), Code::ReadBackWaived)
    );
    assert!(sweep(&result).restored && subnet.site_file() == found);
    assert!(subnet.scratch.read("run/results.out").contains(
        "conf/conf1 status=compared goodput_bytes_per_s=601000000 lst.c.read_bytes_per_s=600000000 "
    ));
    assert!(subnet.scratch.read("run/winner.conf").contains("ccti_timer 7 600\n"));

    // What OpenSM itself says that it loaded. The last arm is taken out of it, and not only out of the file.
    subnet.stop_opensm();
    let printed = subnet.scratch.read("subnet/opensm.out");
    let loaded = |key: &str| {
        printed.lines().filter_map(|line| Some(line.split_once(&format!(":{key} = "))?.1)).collect::<Vec<_>>()
    };
    assert!(
        loaded("congestion_control").ends_with(&["TRUE", "FALSE"])
            && loaded("cc_sw_cong_setting_threshold").ends_with(&["9", "0"]),
        "{printed}"
    );
}

#[test]
#[ignore = "needs root"]
fn values_that_the_hardware_had_are_read_and_sent_again_afterwards() {
    let subnet = Subnet::up();
    // A stand-in for hardware that keeps the last threshold that it was sent, which was 5 at first.

    subnet.tool("ibccquery", "sent=$(sed -n 's/^.*cc_sw_cong_setting_threshold = //p' subnet/opensm.out | grep -vx 0 | tail -n 1); echo \"Threshold:....${sent:-5}\"");
    let result = subnet.sweep(TWO_ARMS).wait().result(0);
    assert_eq!((arm(&result, "600").status, sweep(&result).restored), (ArmStatus::Compared, true));
    assert!(subnet.scratch.read("subnet/opensm.out").contains("cc_sw_cong_setting_threshold = 5"));
}

#[test]
#[ignore = "needs root"]
fn a_second_sweep_is_refused_and_after_a_workers_kill_the_run_puts_the_file_back() {
    let subnet = Subnet::up();
    let found = subnet.site_file();
    subnet.scratch.write("hold", "");
    let running = subnet.sweep(&format!("{TWO_ARMS} --no-read-back"));
    running.find(|process| process.command.trim() == "sleep 600");
    let other_user = [&subnet.scratch.prefix[..], &["FLEETRAMP_JOURNAL=other".into()]].concat();
    let second = subnet.scratch.start_after(
        &other_user,
        "sweep opensm --json --config subnet/opensm.conf --script load.sh --allow-fabric-changes",
    );
    assert!(
        finding(&second.wait().result(3), Code::NotMeasured).message.contains("another sweep has OpenSM")
    );

    running.find(Process::is_worker).signal(Signal::KILL);
    assert!(sweep(&running.wait().result(3)).restored && subnet.site_file() == found);
}

#[test]
#[ignore = "needs root"]
fn our_own_opensm_never_competes_and_a_master_elsewhere_stops_the_sweep() {
    let subnet = Subnet::up();
    let (found, own) = (subnet.site_file(), format!("{TWO_ARMS} --no-read-back --opensm bin/opensm"));
    assert!(
        finding(&subnet.sweep(&own).wait().result(3), Code::NotMeasured).message.contains("would compete")
    );

    // The first trial ends with a failover.
    let sminfo = subnet.scratch.read("bin/sminfo");
    subnet.scratch.write("load.sh", format!("{LOAD}touch failed-over"));
    subnet.tool(
        "sminfo",
        &format!(
            "[ ! -e failed-over ] || exec echo 'sm guid 0xbad, activity count 1 SMINFO_MASTER'\n{sminfo}"
        ),
    );
    let result = subnet.sweep(&format!("{TWO_ARMS} --no-read-back")).wait().result(3);
    assert!(
        finding(&result, Code::NotMeasured)
            .message
            .contains("port 0x0000000000000bad, which is not this node's")
    );
    assert!(sweep(&result).trials <= 1 && subnet.site_file() == found);

    subnet.tool("sminfo", &sminfo);
    subnet.stop_opensm();
    let result = subnet.sweep(&own.replace("150,600", "600")).wait().result(0);
    assert!(arm(&result, "0x000f").samples == 2 && sweep(&result).restored && subnet.site_file() == found);
    subnet.scratch.assert_no_process_is_left();
}

/// The stand-in for NVIDIA's OpenSM is the real one, altered to write out NVIDIA's option in a comment.
#[test]
#[ignore = "needs root"]
fn nvidias_opensm_is_never_given_the_options_that_it_lacks() {
    let subnet = Subnet::up();
    subnet.stop_opensm();
    let alter = "s/Congestion Control OPTIONS (EXP/mlnx_congestion_control 0  (EXP/";
    subnet.scratch.shell(&format!(
        "mkdir nvidia; LC_ALL=C sed '{alter}' /usr/sbin/opensm >nvidia/opensm; chmod +x nvidia/opensm"
    ));
    subnet.tool(
        "opensm",
        &format!(
            "exec env {} '{IBSIM}' exec {} \"$@\"",
            subnet.environment.join(" "),
            subnet.scratch.path("nvidia/opensm").display()
        ),
    );
    let result = subnet.sweep(&format!("{TWO_ARMS} --no-read-back --opensm bin/opensm")).wait().result(3);
    assert!(finding(&result, Code::NotMeasured).message.contains("--policy-template"));
    assert!(sweep(&result).trials <= 1 && sweep(&result).restored);
}

#[test]
#[ignore = "needs root"]
fn a_generated_file_that_the_site_adopted_stays_whole_and_hardware_that_sticks_is_a_fail() {
    let subnet = Subnet::up();
    assert_eq!(
        subnet.scratch.run("sweep opensm --generate-only --config subnet/opensm.conf --out made").code,
        Some(0)
    );
    fs::copy(subnet.scratch.path("made/conf/conf7"), subnet.conf()).unwrap();
    let found = subnet.site_file();
    // A stand-in for hardware that takes the arm's threshold, and no other after it.
    subnet.tool("ibccquery", "if grep -q 'setting_threshold = 9' subnet/opensm.out; then echo Threshold:....9; else echo Threshold:....5; fi");
    let result = subnet.sweep(TWO_ARMS).wait().result(1);
    assert!(finding(&result, Code::KnobNotRestored).message.contains("run: opensm --once -F "));
    assert!(
        subnet.site_file() == found
            && subnet.scratch.read("journal/opensm-as-found.conf").contains("setting_threshold 0x5\n")
    );
}

#[test]
#[ignore = "needs root"]
fn both_forms_of_the_real_ibnetdiscover_give_the_subnets_leaves() {
    let subnet = Subnet::up();
    for flags in [&[][..], &["-p"]] {
        subnet.scratch.write(
            "cables",
            subnet.command().args(["exec", "/usr/sbin/ibnetdiscover"]).args(flags).output().unwrap().stdout,
        );
        assert_eq!(
            subnet.scratch.run("parse topology cables").stdout,
            "leaf1: h[1-4]\nleaf2: h[5-8]\nleaf3: h[9-12]\nleaf4: h[13-16]\n"
        );
    }
}
