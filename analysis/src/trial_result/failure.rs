//! The one failure that best explains all the faults of a trial's ranks.

use std::cmp::Reverse;

use fleetramp_model::finding::Code;
use fleetramp_model::outcome::{AttemptOutcome, FaultKind};
use fleetramp_model::round::{Rank, Trial};
use fleetramp_model::text::last_words;
use fleetramp_model::workload::Extent;

use crate::trials::is_inside_one_node;

/// An earlier kind explains a later one. For example, when one rank hangs, the others stall.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FailureKind {
    Unkillable,
    Wrong,
    Hung,
    Crashed,
    /// The error is ours or that of the site's software, so it is no evidence against the hardware.
    Error,
    /// The ranks could not exchange data, and none of them is seen to be the cause.
    Stalled,
}

impl FailureKind {
    pub(crate) fn code(self) -> Code {
        match self {
            Self::Unkillable => Code::RankUnkillable,
            Self::Wrong => Code::WrongResult,
            Self::Hung => Code::RankHung,
            Self::Crashed => Code::RankCrashed,
            Self::Error => Code::TrialError,
            Self::Stalled => Code::TrafficFailed,
        }
    }

    /// Says whether stopping a trial from outside can cause it. A stop breaks connections and ends launchers.
    pub(crate) fn can_follow_from_a_stop(self) -> bool {
        match self {
            Self::Error | Self::Stalled => true,
            Self::Unkillable | Self::Wrong | Self::Hung | Self::Crashed => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    /// This is the rank that the failure is known to come from. A rank that only waited, or that received
    /// wrong data from others, is never named here.
    pub origin: Option<Rank>,
    pub detail: String,
}

impl Failure {
    /// Says whether NCCL has refused multi-node NVLink for want of IMEX, which shares GPU memory between nodes.
    pub(crate) fn is_of_imex(&self) -> bool {
        self.kind >= FailureKind::Error && self.detail.contains("IMEX")
    }

    /// Returns the attempt's failure. It returns `None` if no rank failed, and also if the ranks failed only
    /// because a node dropped out or because they were stopped.
    pub(crate) fn of(trial: &Trial, attempt: &AttemptOutcome) -> Option<Self> {
        let mut faults = attempt.ranks.iter().filter_map(|report| report.end.fault());
        let lost_a_node = !attempt.lost.is_empty()
            || faults.any(|fault| matches!(fault.kind, FaultKind::Busy | FaultKind::TooHot));

        let mut candidates = Vec::new();
        for report in &attempt.ranks {
            let (Some(fault), Some(rank)) = (report.end.fault(), trial.ranks.get(report.rank as usize))
            else {
                continue;
            };
            let Some((kind, is_origin)) = classify(trial, fault.kind) else { continue };
            // A node that dropped out explains why its peers stalled, and why their launcher ended.
            if !(lost_a_node && kind.can_follow_from_a_stop()) {
                candidates.push((kind, is_origin, rank, &fault.detail));
            }
        }
        // Among faults of one kind, one with an origin wins. Then the longest text does, since the rank that saw wrong
        // data says where.
        let (kind, is_origin, rank, detail) = candidates
            .into_iter()
            .min_by_key(|&(kind, is_origin, _, detail)| (kind, !is_origin, Reverse(detail.len())))?;

        let mut detail = if is_origin { detail.clone() } else { format!("on {}, {detail}", rank.node) };
        if matches!(kind, FailureKind::Error | FailureKind::Stalled)
            && let Some(log) = attempt.logs.iter().find(|log| log.node == rank.node).or(attempt.logs.first())
        {
            detail = format!("{detail}; {} printed: {}", log.node, last_words(&log.text));
        }
        Some(Self { kind, origin: is_origin.then(|| rank.clone()), detail })
    }
}

/// Returns the kind of failure that a rank's fault shows, and whether that rank is known to be its origin.
/// A rank that was stopped from outside shows none.
fn classify(trial: &Trial, fault: FaultKind) -> Option<(FailureKind, bool)> {
    // One rank drives both GPUs of a pair, so either may be what hung or crashed it.
    let has_one_device = trial.workload.properties().extent != Extent::Pair;
    // A loopback's data passes through a port, whatever device holds it.
    let is_alone = trial.ranks.len() == 1 && trial.workload.properties().extent != Extent::Port;
    match fault {
        FaultKind::Unkillable => Some((FailureKind::Unkillable, true)),
        FaultKind::Wrong => Some((FailureKind::Wrong, is_alone)),
        FaultKind::WrongProduct => Some((FailureKind::Wrong, true)),
        FaultKind::Inexact => Some((FailureKind::Wrong, false)),
        FaultKind::Hung => Some((FailureKind::Hung, has_one_device)),
        FaultKind::Crashed => Some((FailureKind::Crashed, has_one_device)),
        // Between nodes, one node's launcher may report the error of another.
        FaultKind::Error => Some((FailureKind::Error, is_inside_one_node(trial))),
        FaultKind::Waited | FaultKind::Disconnected => Some((FailureKind::Stalled, false)),
        FaultKind::Aborted | FaultKind::LeaseExpired | FaultKind::Busy | FaultKind::TooHot => None,
    }
}
