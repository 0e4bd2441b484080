//! What a trial's outcome amounts to: a figure, trouble, or nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetramp_model::metric::Metrics;
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{AttemptOutcome, FaultKind, RankEnd, TrafficFigures, TrialOutcome};
use fleetramp_model::result::SizeResult;
use fleetramp_model::round::{Rank, Trial};
use fleetramp_model::text::last_words;
use fleetramp_model::workload::Workload;

use crate::scores::{Window, bandwidths};

/// Ordered so that the least is the one that best explains the others in a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TroubleKind {
    Unkillable,
    Wrong,
    Hung,
    Crashed,
    /// Ours, or the site's software's. It is no evidence against the hardware.
    Error,
    /// Ranks could not exchange data, and none of them is seen to be the cause.
    Stalled,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// The rank that it is known to come from. Ranks that only waited, or that received wrong
    /// data, are never named here.
    pub origin: Option<Rank>,
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    Compute(Arc<Window>),
    /// With the transports of all its ranks.
    Traffic(TrafficFigures),
    Script(Metrics),
    Trouble(Trouble),
    /// It never ran, lost a worker, or was stopped from outside.
    Void,
}

/// A trial and what came of it.
#[derive(Debug, Clone)]
pub struct Observed {
    pub trial: Trial,
    pub reading: Reading,
}

impl Observed {
    pub fn new(trial: Trial, outcome: &TrialOutcome) -> Self {
        let reading = outcome.attempts.last().map_or(Reading::Void, |attempt| read(&trial, attempt));
        Self { trial, reading }
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        match &self.reading {
            Reading::Trouble(trouble) => Some(trouble),
            _ => None,
        }
    }

    /// Empty unless it is a measured collective.
    pub fn sizes(&self) -> Vec<SizeResult> {
        let (Reading::Traffic(TrafficFigures { points, .. }), Workload::Traffic(traffic)) =
            (&self.reading, &self.trial.workload)
        else {
            return Vec::new();
        };
        points.iter().map(|point| bandwidths(traffic.collective, self.trial.ranks.len(), point)).collect()
    }

    /// Throughput, or busbw at the scored size.
    pub fn figure(&self) -> Option<f64> {
        match &self.reading {
            Reading::Compute(window) => Some(window.figures.flops_per_s),
            Reading::Traffic(figures) => Some(
                bandwidths(
                    self.trial.workload.traffic()?.collective,
                    self.trial.ranks.len(),
                    figures.points.last()?,
                )
                .busbw_bytes_per_s,
            ),
            Reading::Script(_) | Reading::Trouble(_) | Reading::Void => None,
        }
    }

    /// A collective's busbw over its whole window, pauses and all.
    pub fn sustained_figure(&self) -> Option<f64> {
        let Reading::Traffic(TrafficFigures { goodput_bytes_per_s: Some(goodput), .. }) = self.reading else {
            return self.figure();
        };
        Some(goodput * self.trial.workload.traffic()?.collective.bus_factor(self.trial.ranks.len()))
    }

    /// The same by the fastest iteration, which a CPU's other users disturb least.
    pub fn fastest_figure(&self) -> Option<f64> {
        match &self.reading {
            Reading::Compute(window) => Some(window.figures.fastest_flops_per_s),
            Reading::Traffic(TrafficFigures { points, .. }) => {
                Some(self.figure()? * points.last().map(|p| p.median_s / p.fastest_s)?)
            }
            Reading::Script(_) | Reading::Trouble(_) | Reading::Void => None,
        }
    }

    pub fn nodes(&self) -> Vec<NodeName> {
        self.trial.nodes().cloned().collect()
    }
}

fn read(trial: &Trial, attempt: &AttemptOutcome) -> Reading {
    if let Some(trouble) = trouble(trial, attempt) {
        return Reading::Trouble(trouble);
    }
    if attempt.ranks.len() != trial.ranks.len() || attempt.ranks.iter().any(|rank| rank.end.fault().is_some())
    {
        return Reading::Void;
    }
    match attempt.ranks.first().map(|rank| &rank.end) {
        Some(RankEnd::Computed(figures)) => {
            let telemetry =
                attempt.telemetry.first().and_then(|telemetry| telemetry.window()).cloned().map(Box::new);
            Reading::Compute(Arc::new(Window { figures: figures.clone(), telemetry }))
        }
        Some(RankEnd::Exchanged(figures)) if !figures.points.is_empty() => {
            let transports = attempt.ranks.iter().flat_map(|rank| match &rank.end {
                RankEnd::Exchanged(figures) => &figures.transports[..],
                _ => &[],
            });
            let transports = transports.collect::<BTreeSet<_>>().into_iter().cloned().collect();
            Reading::Traffic(TrafficFigures { transports, ..figures.clone() })
        }
        Some(RankEnd::Scripted(figures)) => Reading::Script(figures.metrics.clone()),
        _ => Reading::Void,
    }
}

pub fn trouble(trial: &Trial, attempt: &AttemptOutcome) -> Option<Trouble> {
    let mut faults = attempt.ranks.iter().filter_map(|report| report.end.fault());
    let lost_a_node = !attempt.lost.is_empty()
        || faults.any(|fault| matches!(fault.kind, FaultKind::Busy | FaultKind::TooHot));
    let troubles = attempt.ranks.iter().filter_map(|report| {
        let (fault, rank) = (report.end.fault()?, trial.ranks.get(report.rank as usize)?);
        let (kind, own) = match fault.kind {
            FaultKind::Unkillable => (TroubleKind::Unkillable, true),
            FaultKind::Wrong => (TroubleKind::Wrong, trial.ranks.len() == 1),
            FaultKind::Inexact => (TroubleKind::Wrong, false),
            FaultKind::Hung => (TroubleKind::Hung, true),
            FaultKind::Crashed => (TroubleKind::Crashed, true),
            // A node that dropped out explains why its peers stalled, and why their launcher ended.
            _ if lost_a_node => return None,
            // Between nodes, one node's launcher reports what may be another's failure.
            FaultKind::Error => (TroubleKind::Error, trial.nodes().nth(1).is_none()),
            FaultKind::Waited | FaultKind::Disconnected => (TroubleKind::Stalled, false),
            FaultKind::Aborted | FaultKind::LeaseExpired | FaultKind::Busy | FaultKind::TooHot => {
                return None;
            }
        };
        Some((kind, own, rank, &fault.detail))
    });
    // Among equals, the longest account: the rank that saw the wrong data says where.
    let (kind, own, rank, detail) =
        troubles.min_by_key(|&(kind, _, _, detail)| (kind, usize::MAX - detail.len()))?;
    let mut detail = if own { detail.clone() } else { format!("on {}, {detail}", rank.node) };
    if matches!(kind, TroubleKind::Error | TroubleKind::Stalled)
        && let Some(log) = attempt.logs.iter().find(|log| log.node == rank.node).or(attempt.logs.first())
    {
        detail = format!("{detail}; {} printed: {}", log.node, last_words(&log.text));
    }
    Some(Trouble { kind, origin: own.then(|| rank.clone()), detail })
}
