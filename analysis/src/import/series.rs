//! A series is one collective on one class of node. This turns its trials at several sizes of job into scored
//! steps.
//!
//! An imported trial has the form of a [`Step`], and several trials of one size become one step.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::hostlist::{expand, fold};
use fleetramp_model::result::{LossCause, Stage, Step, StepState};
use fleetramp_model::text::{count, shortened};
use fleetramp_model::units::{show_bandwidth, show_size};
use fleetramp_model::workload::Collective;

use super::{slow_reference, trees};
use crate::judge::limits::NamedFigure;
use crate::judge::{Judge, Reference};
use crate::prediction::{Job, LinkModel, Prediction};
use crate::scores::{
    fabric_share, knee, latency_or_bandwidth, marginal_busbw, median_position, percent, size_rung,
};

/// Makes the trials' busbw comparable, by taking each at the same message size. Trials inside a node and
/// trials between nodes are cut separately. It returns whether those between nodes have a size in common.
pub(super) fn cut_to_a_shared_size(trials: &mut [Step]) -> bool {
    cut_stage(trials, Stage::Node);
    cut_stage(trials, Stage::Fleet)
}

/// Cuts the trials of one stage off at the largest size that all the complete ones have, and says whether
/// there is one. A trial that lacks that size gets no busbw. If there is no such size, each trial keeps its
/// own largest.
fn cut_stage(trials: &mut [Step], stage: Stage) -> bool {
    let mut trials: Vec<_> =
        trials.iter_mut().filter(|trial| trial.stage == stage && !trial.sizes.is_empty()).collect();
    let has_complete = trials.iter().any(|trial| trial.state == StepState::Measured);
    let deciding = trials.iter().filter(|trial| !has_complete || trial.state == StepState::Measured);
    let ladders = deciding
        .map(|trial| trial.sizes.iter().map(|size| size_rung(size.size_bytes)).collect::<BTreeSet<_>>());
    let Some(shared) = ladders.reduce(|a, b| &a & &b) else { return true };
    let top = shared.last().copied();
    for trial in &mut trials {
        trial.sizes.retain(|size| top.is_none_or(|top| size_rung(size.size_bytes) <= top));
        let scored =
            trial.sizes.last().filter(|size| top.is_none_or(|top| size_rung(size.size_bytes) == top));
        trial.busbw_bytes_per_s = scored.map(|size| size.busbw_bytes_per_s);
    }
    top.is_some()
}

/// Returns the share of the step's busbw that crosses the fabric. For a collective that we do not know, that
/// is all of it.
pub(super) fn crossing_share(step: &Step) -> f64 {
    match step.collective.as_ref().and_then(|name| name.parse::<Collective>().ok()) {
        Some(collective) => {
            fabric_share(collective, step.device_count, step.device_count / step.node_count.max(1))
        }
        None => 1.0,
    }
}

/// Where a series' trials come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Source {
    Logs,
    /// Our own runs have pair screens, in which a healthy pair carried this much across the fabric.
    Runs {
        healthy_pair: Option<f64>,
    },
}

pub(super) struct ScoredSeries {
    pub steps: Vec<Step>,
    /// A step shows only its typical trial, and `--min-busbw` holds for every trial.
    pub(crate) slowest_of_last_step: Option<NamedFigure>,
    /// This says that the smallest step was too slow to be the reference.
    pub slow_reference: Option<Finding>,
    raised_by_trees: Option<Finding>,
    has_shared_size: bool,
}

impl ScoredSeries {
    /// Makes one step of each size of job, and gives those between nodes an efficiency. The reference is a
    /// healthy pair. Without one, it is the smallest step between nodes, unless trees have raised that or a
    /// larger one is clearly faster.
    pub(super) fn new(judge: Judge, trials: Vec<Step>, has_shared_size: bool, source: Source) -> Self {
        let healthy_pair = match source {
            Source::Logs => None,
            Source::Runs { healthy_pair } => healthy_pair,
        };
        let mut by_size: BTreeMap<_, Vec<Step>> = BTreeMap::new();
        for trial in trials {
            by_size
                .entry((trial.stage == Stage::Fleet, trial.node_count, trial.device_count))
                .or_default()
                .push(trial);
        }
        let slowest_of_last_step = by_size.values().last().and_then(|trials| slowest(trials));
        let (mut steps, mut crossing_busbws, mut reference) = (Vec::new(), Vec::new(), healthy_pair);
        for trials in by_size.into_values() {
            let mut step = typical_trial(trials, reference.is_none());
            let is_comparable = step.stage == Stage::Fleet && has_shared_size;
            let crossing_busbw = if is_comparable {
                step.busbw_bytes_per_s.map(|busbw| busbw * crossing_share(&step))
            } else {
                None
            };
            step.collective_efficiency_pct =
                crossing_busbw.zip(reference).and_then(|(busbw, reference)| percent(busbw, reference));
            reference = reference.or(crossing_busbw);
            steps.push(step);
            crossing_busbws.push(crossing_busbw);
        }
        let mut comparable: Vec<_> =
            steps.iter_mut().zip(crossing_busbws).filter_map(|(step, busbw)| Some((step, busbw?))).collect();
        let raised_by_trees =
            if source == Source::Logs { trees::drop_as_reference(judge, &mut comparable) } else { None };
        let slow_reference =
            if healthy_pair.is_none() { slow_reference::replace(judge, &mut comparable) } else { None };
        if source == Source::Logs && slow_reference.is_none() {
            predict(judge, &mut comparable);
        }
        Self { steps, slowest_of_last_step, slow_reference, raised_by_trees, has_shared_size }
    }

    /// Says if the steps could not be compared for want of a shared message size, and warns if the series has
    /// a knee.
    pub(super) fn findings(&self, knee_pct: f64) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.raised_by_trees.clone());
        if let Some(first) = self.first_between_nodes()
            && !self.has_shared_size
        {
            let message = format!(
                "The steps of {} have no message size in common, so they cannot be held against each other. \
                 Run them all with one size.",
                first.class
            );
            findings.push(Finding::new(Status::Inconclusive, Code::NotMeasured, &message, Vec::new()));
        }
        if let Some(knee) = knee(&Vec::from_iter(&self.steps), knee_pct) {
            findings.push(Finding::new(
                Status::Warn,
                Code::ScalingLoss,
                &self.describe_loss(knee, knee_pct),
                Vec::new(),
            ));
        }
        findings
    }

    fn first_between_nodes(&self) -> Option<&Step> {
        self.steps.iter().find(|step| step.stage == Stage::Fleet && step.busbw_bytes_per_s.is_some())
    }

    fn reference_step(&self) -> Option<&Step> {
        if self.slow_reference.is_none() {
            let is_a_reference =
                |step: &&Step| step.stage == Stage::Fleet && step.collective_efficiency_pct.is_none();
            let mut with_figures = self.steps.iter().filter(|step| step.busbw_bytes_per_s.is_some());
            return with_figures
                .rfind(is_a_reference)
                .filter(|_| self.raised_by_trees.is_some())
                .or(self.first_between_nodes());
        }
        let efficiency = |step: &Step| step.collective_efficiency_pct.unwrap_or(0.0);
        self.steps.iter().max_by(|a, b| efficiency(a).total_cmp(&efficiency(b)))
    }

    /// Gives the efficiency at the knee and at the last step, and says whether the collective or the compute
    /// lost it.
    fn describe_loss(&self, knee: &Step, knee_pct: f64) -> String {
        let efficiency = |step: &Step| {
            Some(format!("{:.1}% on {}", step.efficiency_pct()?, count(step.node_count, "node")))
        };
        let last = self.steps.last().filter(|last| last.ramp_step != knee.ramp_step);
        let at_last_step =
            last.and_then(efficiency).map(|efficiency| format!(", and {efficiency}")).unwrap_or_default();
        let cause = match self.reference_step() {
            Some(first) if knee.collective_efficiency_pct == knee.efficiency_pct() => {
                collective_cause(knee, first, knee_pct)
            }
            Some(_) | None => "It is the compute that falls short of the devices' solo figures.".into(),
        };
        format!(
            "The efficiency of {} is {}{at_last_step}. {cause}",
            knee.class,
            efficiency(knee).unwrap_or_default()
        )
    }
}

/// Predicts each step from the ladder of the first, which is the reference. A log does not say which algorithm ran,
/// so a loss is put down to latency only if the step's further bytes also moved as fast as the reference's.
fn predict(judge: Judge, steps: &mut [(&mut Step, f64)]) -> Option<()> {
    let ((first, _), larger) = steps.split_first_mut()?;
    let collective = first.collective.as_ref()?.parse().ok()?;
    let job = |step: &Step| Job {
        collective,
        nodes: step.node_count,
        ranks: step.device_count,
        cuts_through: false,
    };
    let marginal = |step: &Step| Some(marginal_busbw(&step.sizes)? * crossing_share(step));
    let model = LinkModel::fit(job(first), &first.sizes)?;
    for (step, _) in larger {
        let prediction = model.predict(job(step), step.sizes.last()?.size_bytes, 1.0);
        let has_lost_bandwidth = marginal(step)
            .zip(marginal(first))
            .is_some_and(|(own, first)| judge.is_under_knee(100.0 * own / first));
        let cause = prediction.loss_cause(judge, step.busbw_bytes_per_s?, step.collective_efficiency_pct?);
        step.predicted_busbw_bytes_per_s = Some(prediction.busbw);
        step.loss_cause = cause.map(|cause| if has_lost_bandwidth { LossCause::Unexplained } else { cause });
    }
    Some(())
}

/// Returns the lowest busbw of these trials, under the name of that trial's nodes and series.
fn slowest(trials: &[Step]) -> Option<NamedFigure> {
    let measured = trials.iter().filter_map(|trial| Some((trial, trial.busbw_bytes_per_s?)));
    let (trial, value) = measured.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let nodes =
        if trial.nodes.is_empty() { count(trial.node_count, "node") } else { shortened(&trial.nodes, 200) };
    Some(NamedFigure { of: format!("{nodes} ({})", trial.class), value })
}

/// Picks the trial that stands for all these of one size, and lists the nodes of them all in it. That is the
/// median trial. A step that is to be the reference takes a healthy one instead, since a slow reference would
/// flatter every other step.
fn typical_trial(mut trials: Vec<Step>, is_reference: bool) -> Step {
    let members: BTreeSet<_> =
        trials.iter().flat_map(|trial| expand(&trial.nodes).unwrap_or_default()).collect();
    let figure = |trial: &Step| trial.busbw_bytes_per_s.or(trial.compute_flops_per_s);
    if trials.iter().any(|trial| figure(trial).is_some()) {
        trials.retain(|trial| figure(trial).is_some());
    }
    trials.sort_by(|a, b| figure(a).unwrap_or(0.0).total_cmp(&figure(b).unwrap_or(0.0)));
    let healthy = if is_reference {
        Reference::of(&trials.iter().filter_map(figure).collect::<Vec<_>>())
    } else {
        None
    };
    let first_healthy =
        healthy.and_then(|healthy| trials.iter().position(|trial| figure(trial) >= Some(healthy.value)));
    Step {
        nodes: fold(&members),
        ..trials.swap_remove(first_healthy.unwrap_or(median_position(trials.len())))
    }
}

/// Compares a slow step's busbw with that of the reference step, and says whether latency or
/// bandwidth is the cause.
fn collective_cause(step: &Step, first: &Step, knee_pct: f64) -> String {
    let marginal = |step: &Step| Some(marginal_busbw(&step.sizes)? * crossing_share(step));
    let size_bytes = step.sizes.last().map_or(0, |size| size.size_bytes);
    let advice = "`fleetramp locate` on those nodes can name a slow member or uplink.";
    let predicted = step.predicted_busbw_bytes_per_s.zip(step.loss_cause);
    let predicted =
        predicted.map(|(busbw, cause)| Prediction::in_words(busbw, cause) + " ").unwrap_or_default();
    format!(
        "At {} its busbw is {}, against {} on {}. {predicted}{}",
        show_size(size_bytes),
        show_bandwidth(step.busbw_bytes_per_s.unwrap_or_default()),
        show_bandwidth(first.busbw_bytes_per_s.unwrap_or_default()),
        count(first.node_count, "node"),
        latency_or_bandwidth(marginal(step).zip(marginal(first)), size_bytes, knee_pct, advice)
    )
}
