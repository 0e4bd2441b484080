//! Making a baseline from the healthy nodes of a run.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::baseline::{Baseline, BaselineClass, BaselineTraffic, Expected, FORMAT, cores_of};
use fleetramp_model::environment;
use fleetramp_model::hostlist::expand;
use fleetramp_model::measurement::{MeasuredPart, Measurement};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Stage, StepState};
use fleetramp_model::scorecard::NodeResult;
use fleetramp_model::stats::robust_sigma;

use crate::history::environments;
use crate::judge::Reference;

/// A wider spread would let almost any figure pass.
const MOST_SPREAD_PCT: f64 = 30.0;

/// Why a run cannot give a baseline.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("a baseline is made from a run of `fleetramp ramp` or `check`")]
    Kind,
    #[error("the run stopped early; finish it with `fleetramp resume`")]
    Incomplete,
    #[error("the run has no figure of a healthy node")]
    NoFigure,
}

/// Makes a baseline from a finished ramp or check of our own. It takes only the nodes that the run vouches
/// for.
pub fn of(run: &RunResult) -> Result<Baseline, Unfit> {
    if !run.kind.scores_steps() || run.is_of_logs() {
        return Err(Unfit::Kind);
    }
    if !run.complete {
        return Err(Unfit::Incomplete);
    }
    let healthy: HashSet<_> = expand(&run.healthy_nodes).unwrap_or_default().into_iter().collect();
    let mut by_class: BTreeMap<&str, Vec<&NodeResult>> = BTreeMap::new();
    for node in run.nodes.iter().filter(|node| healthy.contains(&node.name)) {
        if let Some(class) = &node.class {
            by_class.entry(class).or_default().push(node);
        }
    }
    let baseline = Baseline {
        format: FORMAT,
        ramp_run_id: run.ramp_run_id.clone(),
        run_at_utc: run.run_at_utc.clone(),
        simulated: run.simulated,
        window_s: run.plan.phases.steady.as_secs_f64(),
        settings: run.plan.settings.clone(),
        classes: by_class
            .into_iter()
            .filter_map(|(name, nodes)| HealthyClass::new(run, name, nodes).baseline())
            .collect(),
    };
    if baseline.flaw().is_some() { Err(Unfit::NoFigure) } else { Ok(baseline) }
}

/// Sums like figures up as a reference and its spread. The reference is rounded to four digits, which reads
/// well in the file and is far inside the noise.
fn expected(figures: &[f64]) -> Option<Expected> {
    let value = Reference::of(figures)?.value;
    let spread_pct = (robust_sigma(figures)? / value * 1e3).round() / 10.0;
    Some(Expected {
        value: format!("{value:.3e}").parse().ok().filter(|&value| value > 0.0)?,
        spread_pct: spread_pct.min(MOST_SPREAD_PCT),
    })
}

/// The healthy nodes of one class in one run.
struct HealthyClass<'a> {
    run: &'a RunResult,
    name: &'a str,
    nodes: Vec<&'a NodeResult>,
    names: HashSet<&'a NodeName>,
    measurements: Vec<Measurement<'a>>,
}

impl<'a> HealthyClass<'a> {
    fn new(run: &'a RunResult, name: &'a str, nodes: Vec<&'a NodeResult>) -> Self {
        let names: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
        let mut measurements = run.measurements();
        measurements.retain(|measurement| names.contains(measurement.node));
        Self { run, name, nodes, names, measurements }
    }

    /// Builds the class's part of the baseline, with the environment that most of its nodes have. A baseline
    /// is looked up by the model of device, so nodes with several models get none.
    fn baseline(&self) -> Option<BaselineClass> {
        let devices: Vec<_> =
            self.run.devices.iter().filter(|device| self.names.contains(&device.node)).collect();
        let first = devices.first()?;
        if devices.iter().any(|device| device.model != first.model) {
            return None;
        }
        let mut flops_per_s: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        for measurement in &self.measurements {
            if let Some(precision) = measurement.precision {
                flops_per_s.entry(precision).or_default().push(measurement.judged_value);
            }
        }
        let envs = environments(self.run);
        let env_groups = environment::groups(
            envs.iter().filter(|(node, _)| self.names.contains(node)).map(|(node, env)| (node, *env)),
        );
        Some(BaselineClass {
            model: first.model.clone(),
            devices: devices.len() / self.nodes.len(),
            cores: cores_of(first.kind, &first.cores),
            nodes: self.nodes.len(),
            flops_per_s: flops_per_s
                .into_iter()
                .filter_map(|(precision, figures)| Some((precision, expected(&figures)?)))
                .collect(),
            traffic: self.traffic(),
            env: env_groups.first()?.env.clone(),
        })
    }

    /// Returns the expected busbw inside one node, and at each fleet step that had only healthy members.
    fn traffic(&self) -> Option<BaselineTraffic> {
        let (run, backend) = (self.run, self.nodes[0].backend.or(self.run.backend)?);
        let inside =
            self.measurements.iter().filter(|measurement| measurement.part == MeasuredPart::OwnCollective);
        let mut by_node_count = BTreeMap::new();
        if let Some(inside) =
            expected(&inside.map(|measurement| measurement.judged_value).collect::<Vec<_>>())
        {
            by_node_count.insert(1, inside);
        }
        let spread_pct = self.spread_of_pairs_pct();
        let steps: Vec<_> = run
            .steps
            .iter()
            .filter(|step| step.class == self.name && step.state == StepState::Measured)
            .collect();
        for step in steps.iter().filter(|step| step.stage == Stage::Fleet) {
            if expand(&step.nodes).is_ok_and(|members| self.has_all(&members))
                && let Some(busbw) = expected(step.busbw_bytes_per_s.as_slice())
            {
                by_node_count.insert(step.node_count as u32, Expected { spread_pct, ..busbw });
            }
        }
        if by_node_count.is_empty() {
            return None;
        }
        // A step's size was rounded to its number of ranks, and the default that it came from is a power of
        // two.
        let scored_bytes =
            steps.iter().filter_map(|step| step.sizes.last()).map(|size| size.size_bytes).max()?;
        let size_bytes = run.plan.size_bytes.unwrap_or(1 << (scored_bytes as f64).log2().round() as u32);
        Some(BaselineTraffic {
            backend,
            collective: run.plan.collective,
            algorithm: run.plan.algorithm,
            size_bytes,
            busbw_bytes_per_s: by_node_count,
        })
    }

    /// Returns how much the healthy pairs varied. A fleet step is measured only once, so it is taken to vary
    /// as they do.
    fn spread_of_pairs_pct(&self) -> f64 {
        let pairs = self.run.pairs.iter().filter(|pair| self.has_all(&pair.nodes));
        expected(&pairs.filter_map(|pair| pair.share_of_reference_pct).collect::<Vec<_>>())
            .map_or(0.0, |pairs| pairs.spread_pct)
    }

    fn has_all(&self, nodes: &[NodeName]) -> bool {
        nodes.iter().all(|node| self.names.contains(node))
    }
}
