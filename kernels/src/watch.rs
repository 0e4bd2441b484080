//! A rank that loads nothing, and reads what its node is doing over the window.

use std::fs;
use std::time::Duration;

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::outcome::{RankEnd, Watched};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::stats::mean;

use crate::clock::{now, sleep_until};
use crate::counters::Counters;
use crate::link::{Link, Measured};

const PERIOD: Duration = Duration::from_millis(250);

pub(crate) fn measure(spec: &RankSpec, link: &Link) -> Measured {
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let (late_s, end) = (now().since(start).as_secs_f64(), start + spec.timing.window);
    let counters = || spec.rail.as_ref().map(Counters::read).unwrap_or_default();
    let (before, mut clocks) = (counters(), Vec::new());
    while now() < end {
        if spec.rank == 0 {
            clocks.extend(fastest_core_mhz());
        }
        link.made_progress();
        sleep_until(end.min(now() + PERIOD));
    }
    let seen = Watched {
        counters: counters().since(&before),
        rate_bits_per_s: spec.rail.as_ref().and_then(present_rate),
        cpu_clock_mhz: mean(&clocks),
    };
    Measured { end: RankEnd::Watched(seen), late_s }
}

/// Idle cores slow down by themselves, so only the fastest says whether the node is held back.
fn fastest_core_mhz() -> Option<f64> {
    let policies = fs::read_dir("/sys/devices/system/cpu/cpufreq").ok()?.flatten();
    let each = policies.filter_map(|policy| {
        fs::read_to_string(policy.path().join("scaling_cur_freq")).ok()?.trim().parse::<u64>().ok()
    });
    Some(each.max()? as f64 / 1e3)
}

/// A standing worker's inventory may be from before the link was retrained.
fn present_rate(rail: &Rail) -> Option<u64> {
    let (path, unit) = if rail.kind == RailKind::Rdma
        && let Some((device, port)) = rail.name.split_once(':')
    {
        (format!("/sys/class/infiniband/{device}/ports/{port}/rate"), 1e9)
    } else {
        (format!("/sys/class/net/{}/speed", rail.name), 1e6)
    };
    let rate: f64 = fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()?;
    (rate > 0.0 && rail.rate_bits_per_s.is_some()).then_some((rate * unit) as u64)
}
