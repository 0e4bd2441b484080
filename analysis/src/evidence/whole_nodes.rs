//! What the workloads that load a whole node have given: its memory's figures, and its script's figures or failures.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::metric::Metrics;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::Extent;

use super::findings::Findings;
use crate::schedule::GroupResults;
use crate::trials::first_node;

#[derive(Debug, Clone, Copy)]
struct Best {
    value: f64,
    /// This many nodes ran the workload together.
    node_count: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WholeNodes {
    best: BTreeMap<NodeName, BTreeMap<String, Best>>,
    /// This has the first failure of each node's script.
    script_failures: BTreeMap<NodeName, String>,
}

impl WholeNodes {
    /// Nodes may share what a script loads, such as a file system. So a figure is the best under the fullest load.
    pub(crate) fn record(&mut self, plan: &Plan, results: &[GroupResults]) {
        for (result, node_count) in
            results.iter().flat_map(|group| group.iter().map(|own| (own, group.len())))
        {
            let (node, extent) = (first_node(&result.trial), result.trial.workload.properties().extent);
            if let (Extent::External, Some(failure)) = (extent, result.failure()) {
                self.script_failures
                    .entry(node.clone())
                    .or_insert_with(|| failure.detail.replace(node.as_str(), "it"));
            }
            let figures =
                result.named_figures().filter(|_| matches!(extent, Extent::External | Extent::Node));
            for (name, &value) in figures.into_iter().flatten() {
                let (new, sign) = (Best { value, node_count }, plan.metric_of_node_figure(name).goal.sign());
                let known = self.best.entry(node.clone()).or_default().entry(name.clone()).or_insert(new);
                if (node_count, sign * value) > (known.node_count, sign * known.value) {
                    *known = new;
                }
            }
        }
    }

    pub(crate) fn figures_of(&self, node: &NodeName) -> Metrics {
        self.best.get(node).into_iter().flatten().map(|(name, best)| (name.clone(), best.value)).collect()
    }

    /// Leaves each node inconclusive whose script has failed and which retests have not blamed.
    pub(super) fn report(&self, findings: &mut Findings) {
        let mut by_failure: BTreeMap<&str, BTreeSet<NodeName>> = BTreeMap::new();
        for (node, detail) in self.script_failures.iter().filter(|(node, _)| !findings.is_blamed(node)) {
            by_failure.entry(detail).or_default().insert(node.clone());
        }
        for (detail, nodes) in by_failure {
            let what = format!("the script gave no figure: {detail}.");
            findings.note_about(Vec::from_iter(nodes), Status::Inconclusive, Code::ScriptFailed, &what);
        }
    }
}
