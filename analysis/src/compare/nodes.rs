//! Comparing each node with itself in the other run.

use std::collections::BTreeMap;

use fleetramp_model::comparison::Scope;
use fleetramp_model::finding::Code;
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::workload::Backend;

use super::changes::{BeforeAndAfter, Changes};
use crate::judge::Judge;
use crate::judge::change::RunToRunNoise;

pub(super) const INSIDE: &str = "busbw_bytes_per_s";
pub(super) const IN_A_PAIR: &str = "pair_busbw_bytes_per_s";

/// The figures that both runs have for single nodes.
pub(super) struct NodeFigures<'a> {
    after: &'a RunResult,
    by_metric: BTreeMap<String, BTreeMap<&'a NodeName, BeforeAndAfter>>,
}

impl<'a> NodeFigures<'a> {
    /// Matches the figures of the two runs. A node's figure for a device metric is that of its device that lost most.
    pub(super) fn of(before: &'a RunResult, after: &'a RunResult) -> Self {
        let old = figures(before);
        let mut by_metric: BTreeMap<String, BTreeMap<&NodeName, BeforeAndAfter>> = BTreeMap::new();
        for (key, now) in figures(after) {
            let Some(&then) = old.get(&key).filter(|then| **then > 0.0) else { continue };
            let (metric, node, _) = key;
            let worst = by_metric
                .entry(metric)
                .or_default()
                .entry(node)
                .or_insert(BeforeAndAfter::of_speed(then, now));
            if now / then < worst.after / worst.before {
                *worst = BeforeAndAfter::of_speed(then, now);
            }
        }
        Self { after, by_metric }
    }

    pub(super) fn node_count(&self, metric: &str) -> Option<usize> {
        self.by_metric.get(metric).map(BTreeMap::len)
    }

    pub(super) fn noise(&self, metric: &str) -> RunToRunNoise {
        let nodes = self.by_metric.get(metric).into_iter().flat_map(BTreeMap::values);
        RunToRunNoise::of(nodes.map(|figure| (figure.before, figure.after)))
    }

    pub(super) fn bottleneck(&self, metric: &str) -> Bottleneck {
        let run = self.after;
        let is_off_the_cpus = run.simulated || run.backend == Some(Backend::Nccl);
        let is_dedicated = match metric {
            INSIDE => is_off_the_cpus,
            IN_A_PAIR => {
                is_off_the_cpus || run.findings.iter().all(|finding| finding.code != Code::SharedMachine)
            }
            _ => run.devices.iter().all(|device| device.kind == DeviceKind::Gpu),
        };
        if is_dedicated { Bottleneck::Dedicated } else { Bottleneck::Cpu }
    }

    pub(super) fn compare(&self, changes: &mut Changes) {
        for (metric, nodes) in &self.by_metric {
            let least_change_pct = self
                .noise(metric)
                .for_a_node_pct(Judge::of(&self.after.plan).margin_pct(self.bottleneck(metric)));
            for (node, &figure) in nodes {
                changes.add(Scope::Node, node.as_str(), metric, figure, least_change_pct);
            }
        }
    }
}

fn figures(run: &RunResult) -> BTreeMap<(String, &NodeName, u32), f64> {
    let mut figures = BTreeMap::new();
    for device in &run.devices {
        for detail in &device.precisions {
            figures.insert(
                (format!("{}_flops_per_s", detail.precision), &device.node, device.index),
                device.figure(detail),
            );
        }
    }
    for node in &run.nodes {
        let fastest = node.interconnect.as_ref().map(|inside| inside.peak_busbw_bytes_per_s);
        if let Some(busbw) = if run.backend == Some(Backend::Nccl) { node.busbw_bytes_per_s } else { fastest }
        {
            figures.insert((INSIDE.into(), &node.name, 0), busbw);
        }
    }
    if !run.is_of_logs() {
        figures
            .extend(run.pair_figures().into_iter().map(|(node, busbw)| ((IN_A_PAIR.into(), node, 0), busbw)));
    }
    figures
}
