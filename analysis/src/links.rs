//! How much of a link a collective uses, and so what limits it.

use fleetramp_model::measurement::{Bottleneck, Metric, Route};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;
use fleetramp_model::workload::Collective;

use crate::fleet::{Class, Fleet, RailId};
use crate::judge::Reference;
use crate::scores::{fabric_share, percent};
use crate::trial_result::TrialResult;
use crate::trials::{ends, first_device, first_node};

/// Returns the share of a collective's busbw that crosses the fabric, when it runs on this many whole nodes.
pub(crate) fn crossing_share(fleet: &Fleet, class: &Class, node_count: usize) -> f64 {
    fabric_share(fleet.plan.collective, node_count * class.ranks_per_node(), class.ranks_per_node())
}

/// Returns the share of a rail's rate that traffic between whole nodes reaches, if every node knows its rate.
/// `crossing_busbw` counts only the bytes that cross the fabric.
pub(crate) fn link_share_pct(
    fleet: &Fleet,
    class: &Class,
    rail: RailId,
    nodes: &[NodeName],
    crossing_busbw: f64,
) -> Option<f64> {
    let rates = nodes.iter().map(|node| fleet.rail(node, rail)?.rate_bits_per_s);
    let rate_bits_per_s = rates.collect::<Option<Vec<_>>>()?.into_iter().max()?;
    // A ring has one rank of each node on the link, and an alltoall has them all.
    let senders = if fleet.plan.collective == Collective::Alltoall { class.ranks_per_node() } else { 1 };
    // A GPU drives one rail, so the rails beyond the number of GPUs may stay idle.
    let driven_share = match rail {
        RailId::All => class.device_count.min(class.rail_count) as f64 / class.rail_count as f64,
        RailId::One(_) => 1.0,
    };
    percent(crossing_busbw * senders as f64, driven_share * rate_bits_per_s as f64 / 8.0)
}

/// Returns the share of the rail's rate that a pair like this one reaches with this busbw. A pair may have
/// ranks on only some of its nodes' devices.
pub(crate) fn pair_link_share_pct(
    fleet: &Fleet,
    class: &Class,
    rail: RailId,
    pair: &TrialResult,
    busbw: f64,
) -> Option<f64> {
    let (collective, ranks) = (fleet.plan.collective, pair.trial.ranks.len());
    let sending_share = if collective == Collective::Alltoall {
        (ranks / 2) as f64 / class.ranks_per_node() as f64
    } else {
        1.0
    };
    link_share_pct(
        fleet,
        class,
        rail,
        &pair.nodes(),
        busbw * fabric_share(collective, ranks, ranks / 2) * sending_share,
    )
}

/// Returns what limits these like trials between nodes. The first one that was measured stands for them all.
pub(crate) fn bottleneck_between_nodes(
    fleet: &Fleet,
    class: &Class,
    rail: RailId,
    trials: &[&TrialResult],
) -> Bottleneck {
    let Some(first) = trials.iter().find(|trial| trial.is_measured()) else { return Bottleneck::Dedicated };
    let nodes = first.nodes();
    let port = fleet.rail(&nodes[0], rail);
    let route = if !fleet.nodes_sharing_a_machine(&nodes).is_empty() {
        if port == fleet.rail(&nodes[1], rail) { Route::Loopback } else { Route::SameMachine }
    } else if port.is_some_and(|port| port.address.is_some()) {
        let healthy = Reference::of(&trials.iter().filter_map(|trial| trial.figure()).collect::<Vec<_>>());
        Route::Ip {
            link_share_pct: healthy
                .and_then(|healthy| pair_link_share_pct(fleet, class, rail, first, healthy.value)),
        }
    } else {
        Route::Rdma
    };
    Bottleneck::between_nodes(route)
}

/// Returns what limits a metric of a trial that stays inside one node.
pub(crate) fn bottleneck_inside_node(fleet: &Fleet, trial: &Trial, metric: &Metric) -> Bottleneck {
    match trial.workload.traffic() {
        Some(traffic) => {
            Bottleneck::inside_node(traffic.backend, fleet.inventory(first_node(trial)).simulated)
        }
        None => Bottleneck::of_device(fleet.device(&first_device(trial)).kind, metric),
    }
}

/// Says whether the two ends of a pair are different machines. Workers on one machine talk through its
/// memory.
pub(crate) fn joins_two_machines(fleet: &Fleet, pair: &Trial) -> bool {
    let [near, far] = ends(pair);
    !fleet.share_a_machine(near, far)
}
