//! Comparing each node with itself in the other run, by every measurement that both runs have.

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::comparison::Scope;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

use super::changes::{BeforeAndAfter, Changes};
use crate::judge::Judge;
use crate::judge::change::RunToRunNoise;

/// One measurement of one node, in both runs.
#[derive(Debug, Clone, Copy)]
struct NodeFigure {
    values: BeforeAndAfter,
    bottleneck: Bottleneck,
}

pub(crate) struct NodeFigures<'a> {
    /// The outer key is the measurement's name.
    by_name: BTreeMap<String, BTreeMap<&'a NodeName, NodeFigure>>,
}

impl<'a> NodeFigures<'a> {
    /// Matches the measurements of the two runs. Where a node has one for each device, it keeps the one that
    /// lost most.
    pub(crate) fn of(before: &'a RunResult, after: &'a RunResult) -> Self {
        let earlier: HashMap<_, _> =
            before.measurements().into_iter().map(|own| ((own.name(), own.node, own.part), own)).collect();
        let mut by_name: BTreeMap<String, BTreeMap<&NodeName, NodeFigure>> = BTreeMap::new();
        // The pairs of imported logs may be of any collective and size, so a node's are not comparable.
        let measurements = if after.is_of_logs() { Vec::new() } else { after.measurements() };
        for now in measurements {
            let Some(then) =
                earlier.get(&(now.name(), now.node, now.part)).filter(|then| then.judged_value > 0.0)
            else {
                continue;
            };
            let values =
                BeforeAndAfter { before: then.judged_value, after: now.judged_value, goal: now.metric.goal };
            // A link that has fallen far under its rate looks CPU-bound, so the earlier run sets the margin.
            let figure = NodeFigure { values, bottleneck: then.bottleneck };
            let worst = by_name.entry(now.name()).or_default().entry(now.node).or_insert(figure);
            if values.speed_ratio() < worst.values.speed_ratio() {
                *worst = figure;
            }
        }
        Self { by_name }
    }

    /// Counts the nodes that have this measurement in both runs.
    pub(crate) fn node_count(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).map(BTreeMap::len)
    }

    pub(crate) fn noise(&self, name: &str) -> RunToRunNoise {
        let figures = self.by_name.get(name).into_iter().flat_map(BTreeMap::values);
        RunToRunNoise::of(figures.map(|figure| (figure.values.before, figure.values.after)))
    }

    /// Lists every figure. One has changed if it moved by more than its own margin, and by much more than the
    /// other nodes' did among themselves.
    pub(crate) fn compare(&self, judge: Judge, changes: &mut Changes) {
        for (name, nodes) in &self.by_name {
            let noise = self.noise(name);
            for (node, figure) in nodes {
                changes.add(
                    Scope::Node,
                    node.as_str(),
                    name,
                    figure.values,
                    noise.for_a_node_pct(judge.margin_pct(figure.bottleneck)),
                );
            }
        }
    }
}
