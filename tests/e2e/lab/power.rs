//! Real ipmitool against a simulated BMC, beside stand-in GPUs that each report 390 W under load and 50 W at rest.

use std::process::Command;
use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;
use rustix::process::{Pid, Signal, kill_process};

use crate::gpu::{Nodes, assert_near};
use crate::harness::{Running, finding};
use crate::power::{Repeating, set};
use crate::processes::marked;

const BMC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/bmc.sh");
const PASSWORD: &str = "n0t-in-any-log";
const IDLE_W: usize = 300;

struct Server(Nodes);

impl Server {
    fn up() -> Self {
        let mut nodes = Nodes::with(&format!(
            "export STANDIN_GPUS=4 STANDIN_WATTS=123 FLEETRAMP_BMC_PASSWORD={PASSWORD}"
        ));
        let variables = [super::own_name("bmc"), format!("STATE={}", nodes.0.path("bmc").display())];
        assert!(
            Command::new("env")
                .args(&variables)
                .args([&format!("PASSWORD={PASSWORD}"), BMC, "up"])
                .status()
                .unwrap()
                .success()
        );
        nodes.0.prefix = [&["env".into()], &variables[..], &[BMC.into(), "exec".into()]].concat();
        Self(nodes)
    }

    /// The node draws `delta_w` more while a rank is running.
    fn draws(&self, delta_w: usize) -> Repeating {
        let (file, mark) = (self.0.0.path("bmc/watts"), self.0.0.path("").display().to_string());
        Repeating::every(Duration::from_millis(20), move || {
            let is_loaded = marked(mark.trim_end_matches('/'))
                .iter()
                .any(|process| process.command.contains("fleetramp rank"));
            set(&file, IDLE_W + if is_loaded { delta_w } else { 0 });
        })
    }

    fn ramp(&self, flags: &str) -> Running<'_> {
        crate::processes::wait_for("the BMC to be at rest", || {
            let words =
                [&format!("PASSWORD={PASSWORD}"), BMC, "ipmi", "sensor", "reading", "Pwr Consumption"];
            String::from_utf8(
                Command::new("env").args(&self.0.0.prefix[1..3]).args(words).output().ok()?.stdout,
            )
            .ok()?
            .contains("300")
            .then_some(())
        });
        self.0.ramp(
            "n1",
            &format!("--only compute --bmc 127.0.0.1 --bmc-user admin --power-interval 100ms {flags}"),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("env").args(&self.0.0.prefix[1..3]).args([BMC, "down"]).status();
    }
}

#[test]
#[ignore = "needs root and ipmi_sim"]
fn a_bmc_that_stops_answering_costs_coverage_and_not_the_run() {
    let server = Server::up();
    let mut ramp = server.ramp("--duration 400ms");
    ramp.wait_for_line("step 2 of");
    kill_process(
        Pid::from_raw(server.0.0.read("bmc/ipmi_sim.pid").trim().parse().unwrap()).unwrap(),
        Signal::STOP,
    )
    .unwrap();
    let result = ramp.wait().result(0);
    let [first, last] = [0, 2].map(|step| result.steps[step].power.as_ref().unwrap());
    assert_eq!(
        (result.overall_status, first.loaded_w.map(f64::round), last.loaded_w, last.coverage_pct),
        (Status::Pass, Some(300.0), None, 0.0)
    );
    assert!((1.0..100.0).contains(&result.power.unwrap().coverage_pct));
    server.0.0.assert_no_process_is_left();
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root and ipmi_sim"]
    fn a_low_reporting_ratio_lowers_the_composite_and_a_high_one_is_a_finding() {
        let server = Server::up();
        // The BMC counts in steps of 10 W, so these are 0.603, 1.000 and 1.397 times 1,560 W.
        let [low, even, high] = [940, 1560, 2180].map(|delta_w| {
            let _draw = server.draws(delta_w);
            let ramp = server.ramp("--profile prolog --duration 3s");
            ramp.find(|process| process.is_live_rank());
            for process in server.0.0.processes() {
                assert!(
                    !process.command.contains(PASSWORD)
                        && (process.is_worker()
                            || process.command.contains("power-sampler")
                            || process.variable("FLEETRAMP_BMC_PASSWORD").is_none())
                );
            }
            let result = ramp.wait().result(0);
            assert_near(result.steps[0].power.as_ref().unwrap().reporting_ratio, delta_w as f64 / 1560.0);
            result
        });
        let composite = |result: &RunResult| {
            result.devices[0].scores.composite.unwrap() / even.devices[0].scores.composite.unwrap()
        };
        assert!(
            (composite(&low) - 0.8).abs() < 0.01 && low.devices[0].notes[0].contains("multiplied by 0.80"),
            "{:?}",
            low.devices[0]
        );
        // The stand-in GPU has no published figures, which is only noted.
        assert!(even.findings.iter().all(|found| found.code == Code::NoReference), "{:#?}", even.findings);
        assert!(even.devices[0].notes.is_empty(), "{:?}", even.devices[0].notes);
        assert!((composite(&high) - 1.0).abs() < 0.01, "{:?}", high.devices[0]);
        assert!(finding(&high, Code::NonGpuPower).message.contains("1.40"));

        let sensors = &even.steps[0].power.as_ref().unwrap().sensors;
        assert_eq!(sensors[0].sensor.to_string(), "ipmi/Pwr Consumption");
        assert!(
            sensors.len() == 5 && (sensors[4].mean_w.unwrap() / 123.0 - 1.0).abs() < 0.05,
            "{sensors:#?}"
        );
        assert_eq!(server.0.0.shell(&format!("grep -rl {PASSWORD} run std*")).stdout, "");
    }
}
