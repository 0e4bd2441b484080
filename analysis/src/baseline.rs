//! Making a baseline from a run's healthy nodes.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::baseline::{Baseline, BaselineClass, BaselineTraffic, Expected, FORMAT, cores_of};
use fleetramp_model::environment;
use fleetramp_model::hostlist::expand;
use fleetramp_model::result::{RunKind, RunResult, Stage, StepState};
use fleetramp_model::scorecard::{DeviceResult, NodeResult};
use fleetramp_model::workload::Backend;

use crate::history::environments;
use crate::stats::{Reference, robust_sigma};

const MOST_SPREAD_PCT: f64 = 30.0;

#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("a baseline is made from a run of `fleetramp ramp` or `check`")]
    Kind,
    #[error("the run stopped early; finish it with `fleetramp resume`")]
    Incomplete,
    #[error("the run has no figure of a healthy node")]
    NoFigure,
}

pub fn of(run: &RunResult) -> Result<Baseline, Unfit> {
    if matches!(run.kind, RunKind::Sweep | RunKind::Locate) || run.is_of_logs() {
        return Err(Unfit::Kind);
    } else if !run.complete {
        return Err(Unfit::Incomplete);
    }
    let healthy: HashSet<_> = expand(&run.healthy_nodes).unwrap_or_default().into_iter().collect();
    let mut classes: BTreeMap<&str, Vec<&NodeResult>> = BTreeMap::new();
    for node in run.nodes.iter().filter(|node| healthy.contains(&node.name)) {
        node.class.iter().for_each(|class| classes.entry(class).or_default().push(node));
    }
    let baseline = Baseline {
        format: FORMAT,
        ramp_run_id: run.ramp_run_id.clone(),
        run_at_utc: run.run_at_utc.clone(),
        simulated: run.simulated,
        window_s: run.plan.phases.steady.as_secs_f64(),
        settings: run.plan.settings.clone(),
        classes: classes.iter().filter_map(|(name, nodes)| class(run, name, nodes)).collect(),
    };
    if baseline.flaw().is_some() { Err(Unfit::NoFigure) } else { Ok(baseline) }
}

/// To four digits, which reads well and is far inside the noise.
fn expected(figures: &[f64]) -> Option<Expected> {
    let value = Reference::of(figures)?.value;
    let spread_pct = (robust_sigma(figures)? / value * 1e3).round() / 10.0;
    Some(Expected {
        value: format!("{value:.3e}").parse().ok().filter(|&value| value > 0.0)?,
        spread_pct: spread_pct.min(MOST_SPREAD_PCT),
    })
}

/// `None` for nodes whose devices are of several models.
fn class(run: &RunResult, name: &str, nodes: &[&NodeResult]) -> Option<BaselineClass> {
    let names: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
    let devices: Vec<&DeviceResult> =
        run.devices.iter().filter(|device| names.contains(&device.node)).collect();
    let first = devices.first().filter(|first| devices.iter().all(|device| device.model == first.model))?;
    let mut flops: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for device in &devices {
        device
            .precisions
            .iter()
            .for_each(|detail| flops.entry(detail.precision).or_default().push(device.figure(detail)));
    }
    let envs = environments(run);
    Some(BaselineClass {
        model: first.model.clone(),
        devices: devices.len() / nodes.len(),
        cores: cores_of(first.kind, &first.cores),
        nodes: nodes.len(),
        flops_per_s: flops
            .into_iter()
            .filter_map(|(precision, figures)| Some((precision, expected(&figures)?)))
            .collect(),
        traffic: traffic(run, name, nodes),
        env: environment::groups(
            envs.iter().filter(|(node, _)| names.contains(node)).map(|(node, env)| (node, *env)),
        )
        .first()?
        .env
        .clone(),
    })
}

fn traffic(run: &RunResult, class: &str, nodes: &[&NodeResult]) -> Option<BaselineTraffic> {
    let (backend, names) = (run.backend?, nodes.iter().map(|node| &node.name).collect::<HashSet<_>>());
    let inside = |node: &&NodeResult| {
        if backend == Backend::Nccl {
            node.busbw_bytes_per_s
        } else {
            Some(node.interconnect.as_ref()?.peak_busbw_bytes_per_s)
        }
    };
    let mut busbw: BTreeMap<_, _> = expected(&nodes.iter().filter_map(inside).collect::<Vec<_>>())
        .map(|figure| (1, figure))
        .into_iter()
        .collect();
    // A step is measured once, and is taken to vary as pairs do.
    let pairs = run.pairs.iter().filter(|pair| pair.nodes.iter().all(|node| names.contains(node)));
    let spread_pct = expected(&pairs.filter_map(|pair| pair.share_of_reference_pct).collect::<Vec<_>>())
        .map_or(0.0, |pairs| pairs.spread_pct);
    let steps = || run.steps.iter().filter(|step| step.class == class && step.state == StepState::Measured);
    for step in steps().filter(|step| {
        step.stage == Stage::Fleet
            && expand(&step.nodes).is_ok_and(|members| members.iter().all(|node| names.contains(node)))
    }) {
        busbw.extend(
            expected(step.busbw_bytes_per_s.as_slice())
                .map(|figure| (step.node_count as u32, Expected { spread_pct, ..figure })),
        );
    }
    let scored = steps().filter_map(|step| step.sizes.last()).map(|size| size.size_bytes).max()?;
    // Sizes are rounded to the number of ranks, and the default is a power of two.
    let size_bytes = run.plan.size_bytes.unwrap_or(1 << (scored as f64).log2().round() as u32);
    let (collective, algorithm) = (run.plan.collective, run.plan.algorithm);
    Some(BaselineTraffic { backend, collective, algorithm, size_bytes, busbw_bytes_per_s: busbw })
        .filter(|own| !own.busbw_bytes_per_s.is_empty())
}
