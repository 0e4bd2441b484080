//! Links that stall, collapse in a soak, or carry nothing.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use super::{LINK_BYTES_PER_S, Lab};
use crate::harness::{culprits, finding};

const HOSTS: &str = "--nodes h[1-4] --rsh 'sh rsh'";
const TRAFFIC: &str = "--backend tcp --only collective --size 4M";

impl Lab {
    /// Runs `work` while h3's link takes each of these rates in turn, for that many seconds, again and again.
    fn while_h3_cycles<T>(&self, rates: [(&str, u64); 2], work: impl FnOnce() -> T) -> T {
        let mut phases = rates.map(|(rate, seconds)| (self.command(&format!("rate h3 {rate}")), seconds));
        let (stop, stopped) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                for phase in (0..phases.len()).cycle() {
                    let (command, seconds) = &mut phases[phase];
                    assert!(command.status().unwrap().success());
                    if stopped.recv_timeout(Duration::from_secs(*seconds)) != Err(RecvTimeoutError::Timeout) {
                        return;
                    }
                }
            });
            let _stops_when_dropped = stop;
            work()
        })
    }

    /// Returns the result of `locate` while h3's link cycles. The window holds a whole cycle.
    pub(super) fn locate_while_h3_cycles(&self, rates: [(&str, u64); 2], window: &str) -> RunResult {
        let command = format!("locate --json --strict {HOSTS} {TRAFFIC} --duration {window}");
        self.while_h3_cycles(rates, || self.scratch.run(&command).result(1))
    }
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_link_that_collapses_in_the_soak_is_named_and_every_report_shows_the_fall() {
        let lab = Lab::up();
        let limits = "--min-busbw 150Mbit/s --min-score 85 --strict";
        let flags = format!("{HOSTS} {TRAFFIC} --duration 500ms --node-counts 4 --soak 9s {limits}");
        let mut running = lab.scratch.start(&format!("ramp --out run {flags}"));
        running.wait_for_line("the soak");
        // The fault is meant to come in the middle of the window, and nothing outside shows when that is.
        thread::sleep(Duration::from_secs(4));
        lab.fabric("rate h3 40mbit");
        let ended = running.wait();

        let result: RunResult = serde_json::from_str(&lab.scratch.read("run/result.json")).unwrap();
        assert_eq!((ended.code, culprits(&result)), (Some(1), vec!["h3"]), "{}", ended.stdout);
        assert!(finding(&result, Code::BelowMinBusbw).message.contains("in the soak"));
        let traffic = result.soaks[0].traffic.as_ref().unwrap();
        let [start, lowest] = [traffic.start, traffic.lowest].map(|busbw| busbw.unwrap() / LINK_BYTES_PER_S);
        assert!((0.8..1.1).contains(&start) && (0.1..0.25).contains(&lowest), "{traffic:?}");

        assert!(ended.stdout.contains("Soak of 9 s on h[1-4]: busbw began at"), "{}", ended.stdout);
        assert!(lab.scratch.read("run/summary.txt").contains("\nsoak_result=fell\n"));
        assert!(lab.scratch.read("run/report.md").contains("## Through the soak"));
        assert!(lab.scratch.read("run/report.html").contains("Traffic through the soak"));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_link_that_stalls_one_second_in_three_is_named_though_its_median_is_well() {
        let result = Lab::up().locate_while_h3_cycles([("200mbit", 2), ("1mbit", 1)], "3600ms");
        assert_eq!(culprits(&result), ["h3"], "{:#?}", result.findings);
        let pair =
            result.pairs.iter().find(|pair| pair.nodes.iter().any(|node| node.as_str() == "h3")).unwrap();
        let pace = pair.pace.as_ref().unwrap();
        assert!(pair.busbw_bytes_per_s.unwrap() > 0.85 * LINK_BYTES_PER_S, "{pair:?}");
        assert!(pace.sustained_busbw_bytes_per_s < 0.85 * LINK_BYTES_PER_S, "{pair:?}");
        assert!(pace.slowest_iterations[0].time_s > 0.4 && pace.waiting.len() == 4, "{pair:?}");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_host_behind_a_wrong_mtu_is_named_with_no_wait_for_the_time_outs() {
        // The workers reach the coordinator by eth0, which stays well.
        let lab = Lab::of(4, &["NICS=2"]);
        lab.fabric("mtu h3/eth1 1000");
        // The test would give up long before either of these.
        let timeouts = "--setup-timeout 1h --progress-timeout 1h";
        let result =
            lab.ramp(&format!("{TRAFFIC} --interface eth1 --duration 500ms --node-counts 4 {timeouts}"), 1);
        assert_eq!(culprits(&result), ["h3"], "{:#?}", result.findings);
        assert!(finding(&result, Code::TrafficFailed).message.contains("MTU"));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_healthy_lab_passes_a_soak_with_a_series_for_each_part() {
        let result = Lab::up().ramp("--backend tcp --size 4M --duration 500ms --profile prolog --soak 5s", 0);
        let soak = &result.soaks[0];
        assert_eq!((result.overall_status, soak.is_whole), (Status::Pass, true), "{:#?}", result.findings);
        assert_eq!((soak.traffic.as_ref().unwrap().slices.len(), soak.devices.len()), (120, 8));
        for device in &soak.devices {
            assert!(device.slices.len() == 12 && device.lowest.unwrap() > 0.0, "{device:?}");
        }
    }
}
