//! The names of what a sweep measures. A name carries its unit.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::sweep::{Goal, Pattern};
use crate::units::{show_bandwidth, show_duration, show_joules, show_watts};

pub type Metrics = BTreeMap<String, f64>;

pub const GOODPUT: &str = "goodput_bytes_per_s";
pub const BUSBW: &str = "busbw_bytes_per_s";
pub const LATENCY: &str = "latency_s";
pub const STEPS: &str = "steps_per_s";
/// This is the 99th percentile of a training step's time over its median.
pub const JITTER: &str = "jitter";
pub const LOST_TO_COMMUNICATION: &str = "lost_to_communication_pct";
pub const FAIRNESS: &str = "fairness";
pub const RETRANSMITS: &str = "retransmits";
/// Of all the nodes of a trial, where each has a sensor.
pub const ENERGY: &str = "energy_j";
pub const POWER: &str = "power_w";
/// Its p50, its p99 and its bandwidth.
pub const VICTIM: [&str; 3] = ["victim_p50_s", "victim_p99_s", "victim_bytes_per_s"];
pub const QUIET_VICTIM: [&str; 3] = ["victim_quiet_p50_s", "victim_quiet_p99_s", "victim_quiet_bytes_per_s"];
/// An RDMA port's signs of congestion, each with its folder under the port's.
pub const PORT_COUNTERS: [(&str, &str); 7] = [
    ("hw_counters", "np_cnp_sent"),
    ("hw_counters", "rp_cnp_handled"),
    ("hw_counters", "np_ecn_marked_roce_packets"),
    ("hw_counters", "out_of_sequence"),
    ("hw_counters", "packet_seq_err"),
    ("counters", "port_xmit_wait"),
    ("counters", "port_xmit_discards"),
];

/// Signs of a bad cable or port: an RDMA port's four, and then an IP interface's.
pub const ERROR_COUNTERS: [&str; 7] = [
    "symbol_error",
    "port_rcv_errors",
    "link_error_recovery",
    "link_downed",
    "rx_errors",
    "tx_errors",
    "carrier_down_count",
];

pub fn counters() -> impl Iterator<Item = &'static str> {
    crate::counter::all()
}

/// What the pattern can give, its usual objective first.
pub fn of_pattern(pattern: Pattern) -> Vec<&'static str> {
    let own = match pattern {
        Pattern::Incast => vec![GOODPUT, FAIRNESS],
        Pattern::Alltoall => vec![BUSBW, GOODPUT],
        Pattern::Collective => vec![BUSBW],
        Pattern::Training => vec![STEPS, JITTER, LOST_TO_COMMUNICATION, BUSBW],
        Pattern::Victim => {
            [&[VICTIM[1], VICTIM[0], VICTIM[2], GOODPUT, FAIRNESS][..], &QUIET_VICTIM].concat()
        }
    };
    own.into_iter().chain([ENERGY, POWER]).chain(counters()).collect()
}

/// The metric that the user means, who may leave its unit off.
pub fn resolve<'a>(given: &str, known: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    ["", "_bytes_per_s", "_s", "_j", "_w", "_per_s", "_pct"]
        .into_iter()
        .find_map(|unit| known.clone().find(|name| name.strip_suffix(unit) == Some(given)))
}

pub(crate) fn is_time(name: &str) -> bool {
    name.ends_with("_s") && !name.ends_with("_per_s")
}

/// Less is better of times, of energy, of jitter and of counters.
pub fn usual_goal(name: &str) -> Goal {
    if is_time(name)
        || [ENERGY, POWER, JITTER, LOST_TO_COMMUNICATION].contains(&name)
        || counters().any(|counter| counter == name)
    {
        Goal::Min
    } else {
        Goal::Max
    }
}

pub fn show(name: &str, value: f64) -> String {
    if name.ends_with("flops_per_s") {
        return crate::units::show_flops(value);
    }
    let (sign, size) = (if value < 0.0 { "-" } else { "" }, value.abs());
    let text = match Duration::try_from_secs_f64(size) {
        _ if name == ENERGY => show_joules(size),
        _ if name == POWER => show_watts(size),
        _ if name.ends_with("bytes_per_s") => show_bandwidth(size),
        _ if is_time(name) && size < 1e-4 => format!("{:.2} µs", size * 1e6),
        Ok(time) if is_time(name) => show_duration(time),
        _ if !(1e-20..100.0).contains(&size) => format!("{size:.0}"),
        _ => format!("{size:.*}", (2.0 - size.log10().floor()).min(12.0) as usize),
    };
    format!("{sign}{text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_may_be_left_off_and_decides_the_goal() {
        let known = of_pattern(Pattern::Victim);
        let meant = |given| resolve(given, known.iter().copied()).map(|name| (name, usual_goal(name)));
        assert_eq!(meant("goodput"), Some((GOODPUT, Goal::Max)));
        assert_eq!(meant("victim_p99"), Some(("victim_p99_s", Goal::Min)));
        assert_eq!((meant("retransmits"), meant("good")), (Some((RETRANSMITS, Goal::Min)), None));
    }
}
