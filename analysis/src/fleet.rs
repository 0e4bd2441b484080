//! The roster as a strategy uses it: classes of like nodes, their rails, and trials on them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fleetramp_model::environment::{Env, LOCKED_CLOCK};
use fleetramp_model::inventory::{Device, DeviceKind, Inventory, Rail};
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::plan::Plan;
use fleetramp_model::roster::{Roster, Skipped};
use fleetramp_model::round::{Rank, Role, Round, Trial};
use fleetramp_model::text::count;
use fleetramp_model::workload::{Algorithm, Backend, Compute, Precision, Traffic, Workload};

use crate::cabling::{Cabling, Socket};
use crate::power::RoundPower;
use crate::{rails, traffic};

/// In place of a rail's index: all of a node's rails at once, as NCCL drives them.
pub const ALL_RAILS: usize = usize::MAX;

#[derive(Debug)]
struct Member {
    inventory: Inventory,
    /// Its place in the order of the ramp.
    position: usize,
    /// Its place in the user's list.
    listed: usize,
    /// Shared by the nodes that are on the same leaves. `None` for one that the topology lacks.
    pod: Option<usize>,
    first_leaf: Option<usize>,
    rails: Vec<Option<String>>,
    sockets: Vec<Option<Socket>>,
    /// Only for a node that has every one of its class's rails.
    all_rails: Option<Rail>,
}

/// Nodes with the same devices. Each class ramps by itself.
#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// Leaf by leaf.
    pub nodes: Vec<NodeName>,
    pub devices: usize,
    pub rails: usize,
    /// The rail that the fleet stage uses. One MPI or TCP ring crosses only one of a node's NICs anyway.
    pub main_rail: usize,
    /// What its devices compute in, in order.
    pub precisions: Vec<Precision>,
    /// The class's collective, or why it cannot have the one that the plan asks for.
    pub traffic: Result<Option<Traffic>, String>,
}

#[derive(Debug)]
pub struct Fleet {
    pub plan: Plan,
    /// The largest first.
    pub classes: Vec<Class>,
    pub skipped: Vec<Skipped>,
    /// Left out by `--require`.
    pub ineligible: Vec<Skipped>,
    /// One was given, whether or not it has any of the nodes.
    pub has_topology: bool,
    pub topology_file: Option<String>,
    pub is_simulated: bool,
    leaf_names: Vec<String>,
    /// Skipped nodes too, if their workers answered.
    members: HashMap<NodeName, Member>,
    /// Theirs, sorted.
    names: Vec<NodeName>,
}

impl Fleet {
    pub fn new(plan: Plan, mut roster: Roster) -> Self {
        let is_simulated = roster.nodes.iter().any(|node| node.simulated);
        let ineligible = crate::selection::select(&plan, &mut roster);
        let backends = [false, true].map(|on_gpus| {
            let like = roster.nodes.iter().filter(|node| {
                !node.devices.is_empty()
                    && node.loads_gpus() == on_gpus
                    && plan.idle_node() != Some(&node.name)
            });
            traffic::choose_backend(&plan, &like.collect::<Vec<_>>())
        });
        let backend_of = |node: &Inventory| backends[usize::from(node.loads_gpus())].clone();
        let mut cabling = Cabling::new(&roster.topology, &roster.nodes);
        let (mut skipped, mut members) = (roster.skipped, HashMap::new());
        let mut groups: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        for (listed, inventory) in roster.nodes.into_iter().enumerate() {
            let obstacle = match backend_of(&inventory) {
                _ if inventory.devices.is_empty() => Some("it has no device to load".into()),
                Ok(Some(backend)) => traffic::obstacle(&inventory, backend),
                Ok(None) | Err(_) => None,
            };
            let (name, member) = (
                inventory.name.clone(),
                Member {
                    first_leaf: cabling.first_leaf(&inventory.name),
                    inventory,
                    position: 0,
                    listed,
                    pod: None,
                    rails: Vec::new(),
                    sockets: Vec::new(),
                    all_rails: None,
                },
            );
            match obstacle {
                _ if plan.idle_node() == Some(&name) => _ = members.insert(name, member),
                None => groups.entry(class_name(&member.inventory)).or_default().push(member),
                Some(reason) => {
                    members.insert(name.clone(), member);
                    skipped.push(Skipped { name, reason });
                }
            }
        }

        let mut classes = Vec::new();
        for (name, mut group) in groups {
            let backend = backend_of(&group[0].inventory);
            let mut class = Class::new(&plan, name, backend, &mut group);
            put_in_order(&mut group, &mut cabling, members.len());
            class.nodes = group.iter().map(|member| member.inventory.name.clone()).collect();
            classes.push(class);
            members.extend(group.into_iter().map(|member| (member.inventory.name.clone(), member)));
        }
        classes.sort_by_key(|class| std::cmp::Reverse(class.nodes.len()));
        let mut names: Vec<_> = members.keys().cloned().collect();
        names.sort();
        Self {
            plan,
            classes,
            skipped,
            ineligible,
            names,
            leaf_names: cabling.names,
            topology_file: roster.topology.file,
            has_topology: !roster.topology.leaves.is_empty(),
            is_simulated,
            members,
        }
    }

    pub fn inventory(&self, node: &NodeName) -> &Inventory {
        &self.members[node].inventory
    }

    pub fn power_of(&self, round: &Round, outcome: &RoundOutcome) -> RoundPower {
        RoundPower::of(round, outcome, |node| &self.inventory(node).boot_id)
    }

    pub fn find(&self, node: &NodeName) -> Option<&Inventory> {
        self.members.get(node).map(|member| &member.inventory)
    }

    /// The nodes that take part, class by class.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.classes.iter().flat_map(|class| &class.nodes)
    }

    pub fn inventories(&self) -> impl Iterator<Item = &Inventory> {
        self.names.iter().map(|name| self.inventory(name))
    }

    /// One of the node's environments, with the clock lock that the run applies.
    pub fn under_the_plan(&self, node: &Inventory, env: &Env) -> Env {
        let lock = self.plan.locked_clock_mhz().filter(|_| node.loads_gpus());
        env.clone().into_iter().chain(lock.map(|mhz| (LOCKED_CLOCK.into(), mhz.to_string()))).collect()
    }

    /// `n7/gpu3`.
    pub fn device_name(&self, node: &NodeName, device: u32) -> String {
        format!("{node}/{}", self.inventory(node).device_label(device))
    }

    pub fn position(&self, node: &NodeName) -> usize {
        self.members[node].position
    }

    pub fn listed(&self, node: &NodeName) -> usize {
        self.members[node].listed
    }

    pub fn pod(&self, node: &NodeName) -> Option<usize> {
        self.members[node].pod
    }

    /// The leaf switch of the node's `rail`th rail.
    pub fn leaf(&self, node: &NodeName, rail: usize) -> Option<usize> {
        Some((*self.members[node].sockets.get(rail)?)?.0)
    }

    /// That of its first rail or, in a run without traffic, the first that the topology has it under.
    pub fn home_leaf(&self, node: &NodeName) -> Option<&str> {
        let member = self.members.get(node)?;
        Some(self.leaf_name(self.leaf(node, 0).or(member.first_leaf)?))
    }

    pub fn switch_port(&self, node: &NodeName, rail: usize) -> Option<u32> {
        (*self.members[node].sockets.get(rail)?)?.1
    }

    pub fn is_under(&self, node: &NodeName, leaf: usize) -> bool {
        self.members[node].sockets.iter().flatten().any(|socket| socket.0 == leaf)
    }

    pub fn leaf_name(&self, leaf: usize) -> &str {
        &self.leaf_names[leaf]
    }

    /// The rails under test, with their indices.
    pub fn rails_of(&self, node: &NodeName) -> impl Iterator<Item = (usize, &Rail)> {
        (0..self.members[node].rails.len()).filter_map(|index| Some((index, self.rail(node, index)?)))
    }

    /// The node's port on its class's `index`th rail.
    pub fn rail(&self, node: &NodeName, index: usize) -> Option<&Rail> {
        let member = &self.members[node];
        if index == ALL_RAILS {
            member.all_rails.as_ref()
        } else {
            member.inventory.rail(member.rails.get(index)?.as_ref()?)
        }
    }

    pub fn rail_count(&self, node: &NodeName) -> usize {
        self.members[node].rails.iter().flatten().count()
    }

    /// Those of the nodes that share their machine with another of them.
    pub fn sharing_a_machine(&self, nodes: &[NodeName]) -> Vec<NodeName> {
        let mut workers: HashMap<&str, usize> = HashMap::new();
        nodes.iter().for_each(|node| *workers.entry(&self.inventory(node).boot_id).or_default() += 1);
        nodes.iter().filter(|node| workers[self.inventory(node).boot_id.as_str()] > 1).cloned().collect()
    }

    /// How far the warm-ups of this many nodes are spread.
    pub fn stagger(&self, nodes: usize) -> Duration {
        match self.plan.phases.stagger_s {
            _ if nodes < 2 => Duration::ZERO,
            Some(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            None if nodes <= 8 => Duration::ZERO,
            None => (Duration::from_millis(10) * nodes as u32).min(Duration::from_secs(10)),
        }
    }

    /// A collective with a rank on every device of the nodes, on one of their class's rails.
    pub fn between(&self, traffic: &Traffic, nodes: &[NodeName], rail: usize) -> Trial {
        let ranks = nodes.iter().flat_map(|node| {
            ranks(node, 0..self.inventory(node).devices.len() as u32, self.rail(node, rail))
        });
        Trial { workload: Workload::Traffic(traffic.clone()), role: Role::Measured, ranks: ranks.collect() }
    }
}

impl Class {
    /// Also gives each member its rails.
    fn new(
        plan: &Plan,
        name: String,
        backend: Result<Option<Backend>, String>,
        group: &mut [Member],
    ) -> Self {
        let nodes: Vec<_> = group.iter().map(|member| &member.inventory).collect();
        let traffic = backend
            .and_then(|backend| backend.map(|backend| traffic::plan_for(plan, backend, &nodes)).transpose());
        let backend = traffic.iter().flatten().next().map(|traffic| traffic.backend);
        let rails =
            backend.map_or(vec![Vec::new(); nodes.len()], |backend| rails::choose(plan, backend, &nodes));
        let age = |device: &&Device| {
            device.gpu.as_ref().map(|gpu| (gpu.compute_capability_major, gpu.compute_capability_minor))
        };
        let oldest = nodes[0].devices.iter().min_by_key(age);
        let class = Self {
            name,
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            devices: nodes[0].devices.len(),
            rails: rails[0].len(),
            main_rail: if backend == Some(Backend::Nccl) && rails[0].len() > 1 { ALL_RAILS } else { 0 },
            precisions: oldest.map(|device| plan.precisions_on(device)).unwrap_or_default(),
            traffic,
        };
        for (member, rails) in group.iter_mut().zip(rails) {
            let ports: Option<Vec<_>> =
                rails.iter().map(|name| member.inventory.rail(name.as_ref()?)).collect();
            (member.all_rails, member.rails) = (ports.and_then(|ports| Rail::bundle(&ports)), rails);
        }
        class
    }

    pub fn uses_nccl(&self) -> bool {
        self.traffic().is_some_and(|traffic| traffic.backend == Backend::Nccl)
    }

    pub fn traffic(&self) -> Option<&Traffic> {
        self.traffic.as_ref().ok()?.as_ref()
    }
}

/// Leaf by leaf, with those that the topology lacks last. Positions and pods are counted from `first`.
fn put_in_order(group: &mut [Member], cabling: &mut Cabling, first: usize) {
    for member in group.iter_mut() {
        let (node, count) = (&member.inventory, member.rails.len());
        member.sockets = member
            .rails
            .iter()
            .map(|name| cabling.socket(&node.name, node.rail(name.as_ref()?)?, count))
            .collect();
    }
    let leaves = |member: &Member| {
        let own: Vec<_> = member.sockets.iter().flatten().map(|socket| socket.0).collect();
        if own.is_empty() { Vec::from_iter(cabling.first_leaf(&member.inventory.name)) } else { own }
    };
    group.sort_by_cached_key(|member| (leaves(member).is_empty(), leaves(member)));
    let mut pod = (Vec::new(), first);
    for (position, member) in (first..).zip(group) {
        let own = leaves(member);
        // One that only lacks a port stays with its neighbours.
        if !own.iter().all(|leaf| pod.0.contains(leaf)) {
            pod = (own.clone(), position);
        }
        (member.position, member.pod) = (position, (!own.is_empty()).then_some(pod.1));
    }
}

fn ranks(
    node: &NodeName,
    devices: impl Iterator<Item = u32>,
    rail: Option<&Rail>,
) -> impl Iterator<Item = Rank> {
    let rail = rail.map(|rail| rail.name.clone());
    devices.map(move |device| Rank { node: node.clone(), device: Some(device), rail: rail.clone() })
}

pub fn compute_trial(node: &NodeName, device: usize, precision: Precision) -> Trial {
    let rank = Rank { node: node.clone(), device: Some(device as u32), rail: None };
    Trial { workload: Workload::Compute(Compute { precision }), role: Role::Measured, ranks: vec![rank] }
}

/// A collective over some of a node's devices. Inside a node the library chooses the algorithm.
pub fn trial_inside(traffic: &Traffic, node: &NodeName, devices: impl Iterator<Item = u32>) -> Trial {
    let workload = Workload::Traffic(Traffic { algorithm: Algorithm::Library, ..traffic.clone() });
    Trial { workload, role: Role::Measured, ranks: ranks(node, devices, None).collect() }
}

fn class_name(node: &Inventory) -> String {
    let device = &node.devices[0];
    match device.kind {
        DeviceKind::Cpu => {
            format!("{} × {} of {}", node.devices.len(), count(device.cores.len(), "core"), device.model)
        }
        DeviceKind::Gpu => {
            let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
            node.devices.iter().for_each(|device| *counts.entry(&device.model).or_default() += 1);
            counts.iter().map(|(model, count)| format!("{count} × {model}")).collect::<Vec<_>>().join(" and ")
        }
    }
}
