//! How a simulated fabric responds to the presets' knobs. All of it is made up, so that a sweep can be
//! rehearsed, and it says nothing of which values are good on real hardware.

use std::collections::BTreeMap;

use fleetramp_model::knob::Knob;
use fleetramp_model::metric::RETRANSMITS;
use fleetramp_model::outcome::TrafficFigures;
use fleetramp_model::sweep::number;

/// Beyond a cliff, this share of the speed is left.
const SHARE_BEYOND_A_CLIFF: f64 = 0.6;
const QUIET_LATENCY_S: f64 = 5e-6;
/// An incast adds this to the 99th percentile of a victim's latency, and a third of it to the median.
const QUEUEING_S: f64 = 100e-6;
const RETRANSMITS_AS_FOUND: f64 = 1000.0;

/// A knob whose speed is a bell over the logarithm of its value.
struct Bell {
    knob: &'static str,
    as_found: f64,
    best: f64,
    /// This share of the speed is lost far from the best value.
    depth: f64,
    cliff_above: f64,
    /// The queues grow with this power of the value.
    queue_power: f64,
}

const fn bell(
    knob: &'static str,
    [as_found, best, cliff_above]: [f64; 3],
    depth: f64,
    queue_power: f64,
) -> Bell {
    Bell { knob, as_found, best, depth, cliff_above, queue_power }
}

const NO_CLIFF: f64 = f64::INFINITY;

const BELLS: [Bell; 9] = [
    bell("dcqcn:ai_rate", [5.0, 50.0, 90.0], 0.08, 0.25),
    bell("dcqcn:time_reset", [300.0, 150.0, NO_CLIFF], 0.1, -0.3),
    bell("dcqcn:rate_reduce_monitor_period", [4.0, 8.0, NO_CLIFF], 0.05, 0.1),
    bell("opensm:ccti_timer", [150.0, 1500.0, 4500.0], 0.08, -0.2),
    bell("opensm:threshold", [15.0, 8.0, NO_CLIFF], 0.1, -0.5),
    bell("env:NCCL_IB_QPS_PER_CONNECTION", [1.0, 5.0, NO_CLIFF], 0.2, 0.1),
    bell("env:NCCL_IB_ADAPTIVE_ROUTING", [1.0, 1.0, NO_CLIFF], 0.3, -0.2),
    bell("file:/proc/sys/net/ipv4/tcp_limit_output_bytes", [4194304.0, 400000.0, NO_CLIFF], 0.06, 0.2),
    bell("file:/proc/sys/net/ipv4/tcp_pacing_ca_ratio", [120.0, 120.0, 170.0], 0.1, 1.0),
];

/// Each of these TCP algorithms has a speed and a length of queues. Any other is like the one found.
const ALGORITHMS: [(&str, f64, f64); 2] = [("reno", 0.95, 1.0), ("bbr", 1.04, 0.5)];

impl Bell {
    fn speed(&self, value: f64) -> f64 {
        let distance = ((value + 1.0) / (self.best + 1.0)).ln();
        let smooth = 1.0 - self.depth * (1.0 - (-distance * distance / 2.0).exp());
        if value > self.cliff_above { SHARE_BEYOND_A_CLIFF * smooth } else { smooth }
    }
}

/// Both are multiples of what the settings as found give.
#[derive(Debug, Clone, Copy)]
pub(super) struct Response {
    pub speed: f64,
    queues: f64,
}

impl Response {
    pub(super) fn to(knobs: &BTreeMap<Knob, String>) -> Self {
        let (mut speed, mut queues) = (1.0, 1.0);
        for (knob, value) in knobs {
            let bell = BELLS.iter().find(|bell| bell.knob == knob.to_string());
            if let Some((bell, value)) = bell.zip(number(value).filter(|value| *value >= 0.0)) {
                speed *= bell.speed(value) / bell.speed(bell.as_found);
                queues *= ((value + 1.0) / (bell.as_found + 1.0)).powf(bell.queue_power);
            }
            if *knob == Knob::TcpAlgorithm
                && let Some((_, own_speed, own_queues)) = ALGORITHMS.iter().find(|(name, ..)| name == value)
            {
                speed *= own_speed;
                queues *= own_queues;
            }
        }
        Self { speed, queues }
    }

    pub(super) fn add_retransmits(self, figures: &mut TrafficFigures, noise: f64) {
        figures.counters.insert(RETRANSMITS.into(), (RETRANSMITS_AS_FOUND * self.queues * noise) as u64);
    }

    /// Gives a victim's smallest messages a latency, which is far longer beside an incast.
    pub(super) fn add_latency(self, figures: &mut TrafficFigures, is_beside_an_incast: bool, noise: f64) {
        let queueing_s = if is_beside_an_incast { QUEUEING_S * self.queues } else { 0.0 };
        if let Some(smallest) = figures.points.first_mut() {
            smallest.fastest_s = QUIET_LATENCY_S;
            smallest.median_s = (QUIET_LATENCY_S + queueing_s / 3.0) * noise;
            smallest.mean_s = smallest.median_s;
            smallest.p99_s = (QUIET_LATENCY_S + queueing_s) * noise;
        }
    }
}
