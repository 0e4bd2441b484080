//! What came of a round.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measurement::{FLOPS, HOST_COPY, MEMORY_COPY, Metric, TRAINING_FLOPS};
use crate::metric::Metrics;
use crate::name::NodeName;
use crate::pace::Iteration;
use crate::power::NodePower;
use crate::telemetry::Telemetry;
use crate::word::word_enum;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundOutcome {
    /// One for each of the round's trials, in order.
    pub trials: Vec<TrialOutcome>,
    /// Nodes that can take no further part in the run.
    pub gone: Vec<Gone>,
    /// Nodes that the batch system has given to a job. The round then counts as cancelled before it began.
    #[serde(default)]
    pub taken: Vec<NodeName>,
    /// What the nodes drew when the round was cancelled for passing `--max-power`.
    pub over_limit_w: Option<f64>,
    /// Knobs that could not be set or put back. The trials do not run unless all were set.
    pub knob_errors: Vec<KnobError>,
    /// The round was cut short. Its faults are evidence, but its figures are not.
    pub cancelled: bool,
    /// From the first rank's start to the last one's, by the measured clock offsets.
    pub start_skew_s: Option<f64>,
    /// The whole round, knobs and all.
    pub elapsed_s: f64,
    /// Only a run with a deadline has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub countdown: Option<Countdown>,
}

/// Where a run stood against its deadline when a round ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Countdown {
    /// Load may run for this much longer.
    pub left_s: f64,
    /// This is the round's time, and that which went by between the last round and its start.
    pub spent_s: f64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gone {
    pub node: NodeName,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnobError {
    pub node: NodeName,
    pub message: String,
    pub kind: KnobErrorKind,
}

word_enum! {
    KnobErrorKind {
        /// A value could not be set, or did not read back.
        NotSet = "not_set",
        /// The worker will not touch the knob, whatever the value.
        Refused = "refused",
        /// The worker lost contact, so its knobs may not have held through the trials.
        Lapsed = "lapsed",
        /// The worker never said that the old values were back.
        Unconfirmed = "unconfirmed",
        /// The worker tried to put an old value back, and could not.
        LeftChanged = "left_changed",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialOutcome {
    /// In order, and empty if the trial never began. The last one counts.
    pub attempts: Vec<AttemptOutcome>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AttemptOutcome {
    /// Nodes whose worker was lost before it reported.
    pub lost: Vec<NodeName>,
    /// In rank order. A lost node's ranks are missing.
    pub ranks: Vec<RankReport>,
    pub logs: Vec<NodeLog>,
    /// In rank order. A node that lost its lease has no figures, but its GPUs' faults still count.
    pub telemetry: Vec<Telemetry>,
    /// A node reports it with one of its attempts of a round.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub power: BTreeMap<NodeName, NodePower>,
}

/// The end of what a node's processes printed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLog {
    pub node: NodeName,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankReport {
    pub rank: u32,
    pub end: RankEnd,
    /// How long after the agreed moment its window began.
    pub late_s: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RankEnd {
    Computed(ComputeFigures),
    Exchanged(TrafficFigures),
    Scripted(ScriptFigures),
    Watched(Watched),
    Failed(Fault),
    Trained(Box<TrainingFigures>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingFigures {
    /// The ranks agree on each layer's time, so all report the same steps. The size is that of one layer.
    pub steps: SizePoint,
    /// This is the rank's own throughput, over the time that its products took.
    pub compute: ComputeFigures,
    /// Its one point has an iteration for each layer.
    pub traffic: TrafficFigures,
    /// The rank took this long for a step's products with no traffic, right after the window.
    pub compute_alone_s: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ComputeFigures {
    /// The mean over the window, verification included.
    pub flops_per_s: f64,
    /// The rate of each thread's fastest product, summed. On a GPU, that of the fastest slice.
    pub fastest_flops_per_s: f64,
    /// The spread of throughput over the window.
    pub cv_pct: Option<f64>,
    pub verified_products: u64,
    /// The throughput in equal slices of the window. Left out in large rounds, unless they ask for a series.
    pub slices_flops_per_s: Vec<f64>,
    pub burn: Option<Box<Burn>>,
}

/// An algorithm for matrix products, by cuBLASLt's own numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GemmAlgorithm {
    pub id: u32,
    pub tile: u32,
    pub stages: u32,
    pub splits: u32,
    pub custom_option: u32,
}

/// How a GPU was loaded, and what was measured on the way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Burn {
    /// Each product is `side` × `depth` times `depth` × `side`.
    pub side: u64,
    pub depth: u64,
    pub streams: u32,
    pub algorithms_tried: u32,
    /// The algorithm that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<GemmAlgorithm>,
    /// The memory that the operands are spread over.
    pub operand_bytes: u64,
    /// Bits that were flipped on purpose during the warm-up, to see that verification works.
    pub planted_errors_caught: u32,
    /// A copy inside the GPU's memory, bytes read plus bytes written. In a run with the `memory` workload it is
    /// that workload's figure, and 0 without one.
    pub memory_bytes_per_s: f64,
    /// In a run with the `copy` workload it is that workload's figure, and 0 without one.
    pub host_to_device_bytes_per_s: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrafficFigures {
    /// One for each size. The ranks agree on each iteration's time, so all report the same.
    pub points: Vec<SizePoint>,
    /// What this rank was connected by, such as NCCL's `P2P` or `NET/IB`, or `TCP/cubic`.
    pub transports: Vec<String>,
    /// The scored size times the iterations in each second of the window, checks and barriers included.
    pub goodput_bytes_per_s: Option<f64>,
    /// By how much the node's congestion counters grew over the window.
    pub counters: BTreeMap<String, u64>,
    /// At the scored size, this much time was lost to stalls at the barriers, which no iteration's time holds.
    #[serde(default)]
    pub stalled_s: f64,
    /// At the scored size, this rank spent this long at the barriers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_s: Option<f64>,
    /// The slowest iterations at the scored size, the slowest first. Only the first rank gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowest: Vec<Iteration>,
    /// The sustained algbw in equal slices of the window. The first rank gives it, if the round asks for a
    /// series.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slices_bytes_per_s: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScriptFigures {
    pub metrics: Metrics,
    /// A rank that drove a port says by how much that port's counters grew.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    /// By how much its rail's counters grew.
    pub counters: BTreeMap<String, u64>,
    pub rate_bits_per_s: Option<u64>,
    /// Of the node's fastest core.
    pub cpu_clock_mhz: Option<f64>,
}

/// Times are those of each iteration's slowest rank.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SizePoint {
    /// Rounded so that the ranks get equal shares.
    pub size_bytes: u64,
    pub iterations: u64,
    pub median_s: f64,
    pub mean_s: f64,
    pub p99_s: f64,
    pub fastest_s: f64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub detail: String,
    /// A rank that drove an RDMA port itself says by how much that port's counters had grown by then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

word_enum! {
    FaultKind {
        /// A result differed from the known one.
        Wrong = "wrong",
        /// A GPU agrees with itself and not with the host, which a library could cause too.
        Inexact = "inexact",
        /// A rank's own matrix product was wrong, in a trial where it also receives data from others.
        WrongProduct = "wrong_product",
        /// The rank itself stopped making progress.
        Hung = "hung",
        /// It died of a signal that we did not send, or its GPU reported a fault.
        Crashed = "crashed",
        /// It outlived SIGKILL.
        Unkillable = "unkillable",
        /// It was alive, and waited for others past the deadline.
        Waited = "waited",
        /// Its link to another rank could not be made, or broke.
        Disconnected = "disconnected",
        /// It was stopped because of something else.
        Aborted = "aborted",
        /// It was stopped because the worker no longer heard from the coordinator.
        LeaseExpired = "lease_expired",
        /// It could not run, for a reason that says nothing about the hardware.
        Error = "error",
        /// It was not started, because another process is using a GPU of its node.
        Busy = "busy",
        /// It was stopped at the temperature ceiling.
        TooHot = "too_hot",
    }
}

impl RoundOutcome {
    /// What the ranks printed, without control characters. Empty if they printed nothing.
    pub fn log(&self) -> String {
        let mut text = String::new();
        for (trial, outcome) in self.trials.iter().enumerate() {
            for (number, attempt) in (1..).zip(&outcome.attempts) {
                for log in &attempt.logs {
                    let printable: String = log
                        .text
                        .chars()
                        .filter(|&c| !crate::text::is_unprintable(c) || c == '\n' || c == '\t')
                        .collect();
                    text += &format!("== {}, trial {trial}, attempt {number}\n{printable}\n", log.node);
                }
            }
        }
        text
    }
}

impl Fault {
    pub fn new(kind: FaultKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), counters: BTreeMap::new() }
    }
}

impl ComputeFigures {
    /// Returns the figure of one of the compute workload's metrics. Only a GPU has copy rates, and only those
    /// that its rank did not skip.
    pub fn value(&self, metric: &Metric) -> Option<f64> {
        let (burn, is_measured) = (self.burn.as_deref(), |rate: &f64| *rate > 0.0);
        let values = [
            (&FLOPS, Some(self.flops_per_s)),
            (&MEMORY_COPY, burn.map(|burn| burn.memory_bytes_per_s).filter(is_measured)),
            (&HOST_COPY, burn.map(|burn| burn.host_to_device_bytes_per_s).filter(is_measured)),
        ];
        values.into_iter().find(|(known, _)| *known == metric)?.1
    }
}

const MTU_TRANSPORT: &str = "MTU ";

/// Returns the entry of `transports` by which a rank tells its own port's MTU.
pub fn mtu_transport(bytes: u32) -> String {
    format!("{MTU_TRANSPORT}{bytes}")
}

impl TrafficFigures {
    pub fn mtu_bytes(&self) -> Option<u32> {
        self.transports.iter().find_map(|transport| transport.strip_prefix(MTU_TRANSPORT)?.parse().ok())
    }

    /// Returns the mean time of an iteration at the scored size, with the stalls between iterations shared out.
    pub fn sustained_s(&self) -> Option<f64> {
        let point = self.points.last()?;
        Some(point.mean_s + self.stalled_s / point.iterations.max(1) as f64)
    }
}

impl RankEnd {
    /// Reports figures by their metrics' names. A workload that needs no more than this needs no message
    /// of its own on the wire.
    pub fn of_metrics(metrics: Metrics) -> Self {
        Self::Scripted(ScriptFigures { metrics, counters: BTreeMap::new() })
    }

    /// Returns a figure that this rank measured by itself. A collective's busbw depends on the whole trial.
    pub fn value(&self, metric: &Metric) -> Option<f64> {
        match self {
            Self::Computed(figures) => figures.value(metric),
            Self::Scripted(figures) => figures.metrics.get(metric.name).copied(),
            Self::Trained(figures) => (*metric == TRAINING_FLOPS).then_some(figures.compute.flops_per_s),
            Self::Exchanged(_) | Self::Watched(_) | Self::Failed(_) => None,
        }
    }

    /// Returns by how much the counters of the rank's port grew, where it read them.
    pub fn port_counters(&self) -> Option<&BTreeMap<String, u64>> {
        match self {
            Self::Exchanged(figures) => Some(&figures.counters),
            Self::Trained(figures) => Some(&figures.traffic.counters),
            Self::Watched(seen) => Some(&seen.counters),
            Self::Scripted(figures) => Some(&figures.counters),
            Self::Failed(fault) => Some(&fault.counters),
            Self::Computed(_) => None,
        }
    }

    pub fn traffic(&self) -> Option<&TrafficFigures> {
        match self {
            Self::Exchanged(figures) => Some(figures),
            Self::Trained(figures) => Some(&figures.traffic),
            Self::Computed(_) | Self::Scripted(_) | Self::Watched(_) | Self::Failed(_) => None,
        }
    }

    /// Says what a rank with traffic was connected by.
    pub fn set_transports(&mut self, transports: Vec<String>) {
        match self {
            Self::Exchanged(figures) => figures.transports = transports,
            Self::Trained(figures) => figures.traffic.transports = transports,
            Self::Computed(_) | Self::Scripted(_) | Self::Watched(_) | Self::Failed(_) => {}
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Failed(fault) => Some(fault),
            Self::Computed(_)
            | Self::Exchanged(_)
            | Self::Scripted(_)
            | Self::Watched(_)
            | Self::Trained(_) => None,
        }
    }
}
