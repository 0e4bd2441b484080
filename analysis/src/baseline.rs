//! Making a baseline from the healthy nodes of a run.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::baseline::{
    Baseline, BaselineClass, BaselineTraffic, BaselineUplink, Expected, FORMAT, cores_of,
};
use fleetramp_model::environment;
use fleetramp_model::hostlist::expand;
use fleetramp_model::measurement::{BUSBW, FLOPS, MeasuredPart, Measurement, Metric, TRAINING_FLOPS};
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Locate;
use fleetramp_model::result::{PairStage, RunResult, Stage, StepState};
use fleetramp_model::scorecard::{DeviceResult, NodeResult};
use fleetramp_model::stats::robust_sigma;

use crate::history::environments;
use crate::judge::Reference;

/// A wider spread would let almost any figure pass.
const MOST_SPREAD_PCT: f64 = 30.0;

/// Why a run cannot give a baseline.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("a baseline is made from a run of `fleetramp ramp`, `locate` or `check`")]
    Kind,
    #[error("the run stopped early; finish it with `fleetramp resume`")]
    Incomplete,
    #[error("the run has no figure of a healthy node")]
    NoFigure,
}

/// Makes a baseline from a finished ramp, locate or check of our own. It takes only the nodes that the run vouches
/// for.
pub fn of(run: &RunResult) -> Result<Baseline, Unfit> {
    if run.plan.sweep.is_some() || run.plan.locate == Some(Locate::Passive) || run.is_of_logs() {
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
fn expected(metric: &Metric, figures: &[f64]) -> Option<Expected> {
    let speeds: Vec<_> = figures.iter().map(|&figure| metric.speed(figure)).collect();
    let speed = Reference::of(&speeds)?.value;
    let (value, spread_pct) = (metric.value(speed), (robust_sigma(&speeds)? / speed * 1e3).round() / 10.0);
    Some(Expected {
        value: format!("{value:.3e}").parse().ok().filter(|&value| value > 0.0)?,
        spread_pct: spread_pct.min(MOST_SPREAD_PCT),
    })
}

/// Returns what is expected of a device by each metric other than compute. It goes by the figure under full
/// load where the result has that, so that a run which never loads a device alone can meet it.
fn further_figures(devices: &[&DeviceResult]) -> BTreeMap<String, Expected> {
    let mut by_name: BTreeMap<&str, (&Metric, Vec<f64>)> = BTreeMap::new();
    for device in devices {
        // Compute in training depends on the shape of the step, which a baseline does not have.
        for (metric, best) in device.further_figures().filter(|(metric, _)| **metric != TRAINING_FLOPS) {
            let (_, figures) = by_name.entry(metric.name).or_insert((metric, Vec::new()));
            figures.push(device.scored_figure(metric).unwrap_or(best));
        }
    }
    let summed_up =
        |(metric, figures): (&Metric, Vec<f64>)| Some((metric.name.into(), expected(metric, &figures)?));
    by_name.into_values().filter_map(summed_up).collect()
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
                .filter_map(|(precision, figures)| Some((precision, expected(&FLOPS, &figures)?)))
                .collect(),
            figures: further_figures(&devices),
            node_figures: self.node_figures(),
            traffic: self.traffic(),
            env: env_groups.first()?.env.clone(),
        })
    }

    /// Returns what is expected of a whole node, by its memory and by the site's script.
    fn node_figures(&self) -> BTreeMap<String, Expected> {
        let mut by_name: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
        for (name, &value) in
            self.nodes.iter().flat_map(|node| &node.figures).filter(|(_, value)| **value > 0.0)
        {
            by_name.entry(name).or_default().push(value);
        }
        let summed_up = |(name, figures): (&String, Vec<f64>)| {
            Some((name.clone(), expected(self.run.plan.metric_of_node_figure(name), &figures)?))
        };
        by_name.into_iter().filter_map(summed_up).collect()
    }

    /// Returns the expected busbw inside one node, at each fleet step that had only healthy members, on each
    /// rail, and across an uplink.
    fn traffic(&self) -> Option<BaselineTraffic> {
        let (run, backend) = (self.run, self.nodes[0].backend.or(self.run.backend)?);
        let inside =
            self.measurements.iter().filter(|measurement| measurement.part == MeasuredPart::OwnCollective);
        let mut by_node_count = BTreeMap::new();
        if let Some(inside) =
            expected(&BUSBW, &inside.map(|measurement| measurement.judged_value).collect::<Vec<_>>())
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
                && let Some(busbw) = expected(&BUSBW, step.busbw_bytes_per_s.as_slice())
            {
                by_node_count.insert(step.node_count as u32, Expected { spread_pct, ..busbw });
            }
        }
        // A result of 0.1.0 does not record the size. A step's was rounded to its number of ranks, and the
        // default that it came from is a power of two.
        let of_steps = steps.iter().filter_map(|step| step.sizes.last()).map(|size| size.size_bytes).max();
        let size_bytes = (run.plan.size_bytes)
            .or(run.sizes_bytes.get(self.name).copied())
            .or(of_steps.map(|bytes| 1 << (bytes as f64).log2().round() as u32))?;
        let traffic = BaselineTraffic {
            backend,
            collective: run.plan.collective,
            algorithm: run.plan.algorithm,
            size_bytes,
            busbw_bytes_per_s: by_node_count,
            pair_busbw_bytes_per_s: self.pairs_by_rail(),
            uplinks: self.uplinks_by_rail(),
        };
        Some(traffic).filter(|traffic| traffic.figures().next().is_some())
    }

    /// Returns what the healthy pairs sustained on each rail, since that is what a link is judged by.
    fn pairs_by_rail(&self) -> BTreeMap<String, Expected> {
        let mut by_rail: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
        for pair in &self.run.pairs {
            if pair.stage == PairStage::Screen && self.has_all(&pair.nodes) {
                let sustained = pair.pace.as_ref().map(|pace| pace.sustained_busbw_bytes_per_s);
                by_rail.entry(&pair.rail).or_default().extend(sustained.or(pair.busbw_bytes_per_s));
            }
        }
        by_rail.into_iter().filter_map(|(rail, all)| Some((rail.clone(), expected(&BUSBW, &all)?))).collect()
    }

    /// Returns each rail's uplinks under the most flows that they carried. A result does not say which class
    /// loaded an uplink, so in a mixed fleet only the leaves that have no other class count.
    fn uplinks_by_rail(&self) -> BTreeMap<String, BaselineUplink> {
        let paired: HashSet<_> = self.run.pairs.iter().flat_map(|pair| &pair.nodes).collect();
        let is_a_stranger =
            |node: &&NodeResult| paired.contains(&node.name) && node.class.as_deref() != Some(self.name);
        let their_leaves: HashSet<_> =
            self.run.nodes.iter().filter(is_a_stranger).map(|node| &node.leaf).collect();
        let own_leaves = self.nodes.iter().map(|node| &node.leaf).filter(|leaf| !their_leaves.contains(leaf));
        let own_leaves: HashSet<_> = own_leaves.flatten().collect();
        let mut by_rail_and_flows: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        for uplink in &self.run.uplinks {
            if their_leaves.is_empty() || own_leaves.contains(&uplink.leaf) {
                by_rail_and_flows
                    .entry((&uplink.rail, uplink.flows))
                    .or_default()
                    .push(uplink.busbw_bytes_per_s);
            }
        }
        let mut by_rail = BTreeMap::new();
        for ((rail, flows), mut figures) in by_rail_and_flows {
            // The figures behind a slow uplink would widen the spread of the healthy ones.
            let Some(healthy) = Reference::of(&figures) else { continue };
            figures.retain(|&figure| healthy.is_healthy_example(figure));
            if let Some(busbw_bytes_per_s) = expected(&BUSBW, &figures) {
                by_rail.insert(rail.clone(), BaselineUplink { flows, busbw_bytes_per_s });
            }
        }
        by_rail
    }

    /// Returns how much the healthy pairs varied. A fleet step is measured only once, so it is taken to vary
    /// as they do.
    fn spread_of_pairs_pct(&self) -> f64 {
        let pairs = self.run.pairs.iter().filter(|pair| self.has_all(&pair.nodes));
        expected(&BUSBW, &pairs.filter_map(|pair| pair.share_of_reference_pct).collect::<Vec<_>>())
            .map_or(0.0, |pairs| pairs.spread_pct)
    }

    fn has_all(&self, nodes: &[NodeName]) -> bool {
        nodes.iter().all(|node| self.names.contains(node))
    }
}
