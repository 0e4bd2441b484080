//! Which of each node's network ports carry the test traffic.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use fleetramp_model::inventory::{Inventory, Rail, RailKind};
use fleetramp_model::plan::Plan;
use fleetramp_model::workload::Backend;

/// Returns, for each node, its name for each of the class's rails, or `None` where it lacks that rail.
///
/// The class's rails are those that most nodes would choose. So a node whose port has come up slow is still
/// tested on that port, and a node whose port is down is seen to lack it.
pub(super) fn choose(plan: &Plan, backend: Backend, nodes: &[&Inventory]) -> Vec<Vec<Option<String>>> {
    let uses_rdma = backend.properties().uses_rdma
        && plan.interfaces.is_empty()
        && (!plan.hcas.is_empty() || nodes.iter().any(|node| node.has_rdma()));
    let insists_on_verbs = backend.properties().needs_verbs && nodes.iter().any(|node| node.has_verbs());
    let (reachable, is_simulated) = (reachable_addresses(nodes), nodes.iter().all(|node| node.simulated));
    let is_usable = |rail: &&Rail| {
        if uses_rdma {
            rail.kind == RailKind::Rdma && (rail.port.has_verbs || !insists_on_verbs)
        } else if is_simulated {
            // A simulated port has no address, and carries any backend.
            true
        } else {
            rail.address.is_some_and(|address| reachable.contains(&address))
        }
    };
    let wanted = if uses_rdma { &plan.hcas } else { &plan.interfaces };
    let preferences: Vec<_> = nodes
        .iter()
        .map(|node| preferred_rails(node, node.rails.iter().filter(is_usable).collect(), wanted))
        .collect();
    let usual = most_common(&preferences);

    let usual_nodes = nodes.iter().zip(&preferences).filter(|(_, preferred)| *preferred == usual);
    let slots_of_each: Vec<_> = usual_nodes.clone().map(|(node, _)| slots_of(node, usual)).collect();
    let usual_slots = most_common(&slots_of_each);
    let models = usual_nodes.clone().zip(&slots_of_each).filter(|(_, slots)| *slots == usual_slots);
    let known_slots: BTreeSet<_> =
        models.flat_map(|((node, _), _)| &node.rails).filter_map(slot_of).collect();
    let is_built_like_its_peers = |node: &Inventory| {
        let mut ports = node.rails.iter().filter(|rail| rail.kind == RailKind::Rdma);
        ports.all(|rail| slot_of(rail).is_some_and(|slot| known_slots.contains(&slot)))
    };
    let names_on_usual_nodes: BTreeSet<&str> =
        usual_nodes.flat_map(|(node, _)| &node.rails).map(|rail| rail.name.as_str()).collect();

    let mut chosen = Vec::new();
    for (node, preferred) in nodes.iter().zip(&preferences) {
        // An adapter that is missing at boot shifts the names of those after it, and their slots stay the same.
        if !usual_slots.is_empty() && is_built_like_its_peers(node) {
            let in_slot = |slot| node.rails.iter().find(|rail| slot_of(rail).as_ref() == Some(slot));
            chosen.push(usual_slots.iter().map(|slot| Some(in_slot(slot)?.name.clone())).collect());
            continue;
        }
        let by_name: Vec<_> =
            usual.iter().map(|&name| node.rail(name).map(|rail| rail.name.clone())).collect();
        // A node that names all its ports differently has them matched in order. That is not done with a port
        // that its peers have too and pass over, since that port is on the management network.
        let has_other_names = by_name.iter().all(Option::is_none)
            && preferred.len() == usual.len()
            && !preferred.iter().any(|name| names_on_usual_nodes.contains(name));
        if has_other_names {
            chosen.push(preferred.iter().map(|&name| Some(name.to_owned())).collect());
        } else {
            chosen.push(by_name);
        }
    }
    chosen
}

/// A slot is an adapter's address on the PCI bus, and the number of one of its ports.
type Slot<'a> = (&'a str, Option<&'a str>);

/// Only RDMA ports are told by their slots. An interface's name is fixed, and several may share an adapter.
fn slot_of(rail: &Rail) -> Option<Slot<'_>> {
    let bus_id = rail.port.bus_id.as_deref().filter(|_| rail.kind == RailKind::Rdma)?;
    Some((bus_id, rail.name.split_once(':').map(|(_, port)| port)))
}

/// Returns the slots of these ports, or none at all unless each has one of its own.
fn slots_of<'a>(node: &'a Inventory, names: &[&str]) -> Vec<Slot<'a>> {
    let slots: Vec<_> = names.iter().filter_map(|name| slot_of(node.rail(name)?)).collect();
    if slots.iter().collect::<BTreeSet<_>>().len() == names.len() { slots } else { Vec::new() }
}

/// Returns the addresses that only one machine has. Docker gives its bridge the same one on every machine.
fn reachable_addresses(nodes: &[&Inventory]) -> BTreeSet<IpAddr> {
    let mut machines: HashMap<IpAddr, BTreeSet<&str>> = HashMap::new();
    for node in nodes {
        for address in node.rails.iter().filter_map(|rail| rail.address) {
            machines.entry(address).or_default().insert(&node.boot_id);
        }
    }
    machines.into_iter().filter(|(_, machines)| machines.len() == 1).map(|(address, _)| address).collect()
}

/// Returns the list of ports that most nodes prefer. An empty list never wins, and a longer one wins a tie.
fn most_common<T: Ord>(preferences: &[Vec<T>]) -> &[T] {
    let mut votes: BTreeMap<&[T], usize> = BTreeMap::new();
    for names in preferences {
        *votes.entry(names).or_default() += 1;
    }
    let winner = votes.into_iter().max_by_key(|&(names, votes)| (!names.is_empty(), votes, names.len()));
    winner.map(|(names, _)| names).unwrap_or_default()
}

/// Returns the ports that the node would choose by itself: those that the user named, or else its best.
pub(super) fn preferred_rails<'a>(
    node: &Inventory,
    mut usable: Vec<&'a Rail>,
    wanted: &[String],
) -> Vec<&'a str> {
    if wanted.is_empty() {
        // Ports of two link layers are two networks, and the one with more ports is the compute fabric.
        let network = |rail: &Rail| (rail.kind, rail.rate_bits_per_s, rail.port.is_ethernet);
        let merit = |rail: &Rail| {
            let ports_on_network = node.rails.iter().filter(|other| network(other) == network(rail)).count();
            let port = &rail.port;
            (
                !port.is_passed_over,
                Reverse(rail.kind),
                rail.rate_bits_per_s,
                ports_on_network,
                !port.is_ethernet,
            )
        };
        let best = usable.iter().map(|rail| merit(rail)).max();
        usable.retain(|rail| Some(merit(rail)) == best);
    } else {
        usable.retain(|rail| wanted.iter().any(|name| is_named(rail, name)));
    }
    usable.into_iter().map(|rail| rail.name.as_str()).collect()
}

/// Says whether the user's name means this port. `mlx5_0` names every port of that device.
pub(crate) fn is_named(rail: &Rail, name: &str) -> bool {
    rail.name == name || rail.name.split(':').next() == Some(name)
}
