//! What limited the traffic between nodes, as far as a finished result shows it.

use std::collections::{HashMap, HashSet};

use super::bottleneck::{Bottleneck, Route};
use crate::finding::Code;
use crate::name::NodeName;
use crate::result::{PairStage, RunResult};
use crate::scorecard::NodeResult;
use crate::stats::percentile;
use crate::workload::Memory;

/// The pair at this percentile stands for a healthy one, even where most are slow.
const HEALTHY_PERCENTILE: usize = 90;

pub(super) struct Routes<'a> {
    run: &'a RunResult,
    on_a_shared_machine: HashSet<&'a NodeName>,
    on_ip: HashSet<&'a NodeName>,
    /// For each class, this has the share of the link's rate that its first fleet step reached.
    step_shares_pct: HashMap<&'a str, f64>,
    /// For each class and rail, this has the share that a healthy pair reached.
    pair_shares_pct: HashMap<(&'a str, &'a str), f64>,
}

impl<'a> Routes<'a> {
    pub(super) fn of(run: &'a RunResult) -> Self {
        let shared_machines = run.findings.iter().filter(|finding| finding.code == Code::SharedMachine);
        // An RDMA port is named for its device and its number, as in `mlx5_0:1`, and an interface has no
        // colon.
        let ip_pairs =
            run.pairs.iter().filter(|pair| pair.stage != PairStage::Nvlink && !pair.rail.contains(':'));
        let mut step_shares_pct = HashMap::new();
        for step in &run.steps {
            if let Some(share_pct) = step.link_share_pct {
                step_shares_pct.entry(step.class.as_str()).or_insert(share_pct);
            }
        }
        Self {
            run,
            on_a_shared_machine: shared_machines.flat_map(|finding| &finding.nodes).collect(),
            on_ip: ip_pairs.flat_map(|pair| &pair.nodes).collect(),
            step_shares_pct,
            pair_shares_pct: healthy_pair_shares_pct(run),
        }
    }

    /// Returns what limits the node's traffic on this rail or, without one, on whichever rails it has. A
    /// result keeps only the median iteration of such traffic, so workers that compete for one machine's
    /// cores count as CPU-bound.
    pub(super) fn bottleneck(&self, node: &NodeResult, rail: Option<&str>) -> Option<Bottleneck> {
        let backend = node.backend.or(self.run.backend)?.properties();
        Some(if self.run.simulated {
            Bottleneck::Dedicated
        } else if backend.memory == Memory::Host && self.on_a_shared_machine.contains(&node.name) {
            Bottleneck::Cpu
        } else if !backend.uses_rdma || self.on_ip.contains(&node.name) {
            let link_share_pct = node.class.as_deref().and_then(|class| self.link_share_pct(class, rail));
            Bottleneck::between_nodes(Route::Ip { link_share_pct })
        } else {
            Bottleneck::between_nodes(Route::Rdma)
        })
    }

    /// A rail goes by its own pairs. A class goes by its fleet stage or, in a `locate`, by its emptiest rail.
    fn link_share_pct(&self, class: &str, rail: Option<&str>) -> Option<f64> {
        let of_its_rails = self.pair_shares_pct.iter().filter(|((own, _), _)| *own == class);
        rail.and_then(|rail| self.pair_shares_pct.get(&(class, rail)).copied())
            .or(self.step_shares_pct.get(class).copied())
            .or_else(|| of_its_rails.map(|(_, &share_pct)| share_pct).reduce(f64::min))
    }
}

fn healthy_pair_shares_pct(run: &RunResult) -> HashMap<(&str, &str), f64> {
    let classes: HashMap<_, _> =
        run.nodes.iter().filter_map(|node| Some((&node.name, node.class.as_deref()?))).collect();
    let mut shares_pct: HashMap<_, Vec<f64>> = HashMap::new();
    for pair in &run.pairs {
        if let Some(&class) = pair.nodes.first().and_then(|node| classes.get(node)) {
            shares_pct.entry((class, pair.rail.as_str())).or_default().extend(pair.link_share_pct);
        }
    }
    let healthy =
        |(key, shares_pct): (_, Vec<f64>)| Some((key, percentile(&shares_pct, HEALTHY_PERCENTILE)?));
    shares_pct.into_iter().filter_map(healthy).collect()
}
