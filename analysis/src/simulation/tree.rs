//! The switches above a simulated fleet's leaves: how they are numbered, named and cabled, and the routes.
//!
//! Each leaf has one cable to each spine of its pod. Where there are several pods, each spine has one cable for
//! each leaf of a pod, and those go to core switches that only the spines at the same position share. A
//! rail-optimised fleet has one such tree for each rail. Static routes choose the spine by the destination's
//! port and the core by its leaf, as OpenSM's `ftree` does.

use fleetramp_model::topology::{Switch, SwitchCable, Topology, show_guid};

use super::fault::Part;
use super::shape::Shape;

/// The switches' GUIDs count up from here, which is above those of all adapters.
const FIRST_GUID: u64 = 1 << 40;

/// How a flow between leaves chooses its way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Static,
    /// Each new connection takes a way at random.
    Hashed,
    /// Each flow spreads over all ways, so it gets what they have together.
    Sprayed,
}

/// A way between leaves has the position of its spine in a pod, and that of its core among the spine's.
#[derive(Debug, Clone, Copy)]
pub(super) struct Way {
    pub spine: usize,
    pub core: usize,
}

/// Spines, cores and pods are each numbered from 0, through all the trees.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tree<'a>(pub &'a Shape);

impl Tree<'_> {
    fn leaves_per_pod(self) -> usize {
        self.0.leaves_per_pod.unwrap_or(usize::MAX).min(self.0.leaves())
    }

    fn pods_per_plane(self) -> usize {
        self.0.leaves().div_ceil(self.leaves_per_pod())
    }

    pub(super) fn cores_per_spine(self) -> usize {
        if self.pods_per_plane() > 1 { self.leaves_per_pod() } else { 0 }
    }

    fn leaf_count(self) -> usize {
        self.0.leaves() * self.0.planes()
    }

    fn spine_count(self) -> usize {
        self.0.planes() * self.pods_per_plane() * self.0.spines
    }

    fn core_count(self) -> usize {
        self.0.planes() * self.0.spines * self.cores_per_spine()
    }

    /// Returns the capacity of any one cable, as a number of ports at their full rate.
    pub(super) fn cable_width(self) -> f64 {
        self.0.uplink_width() / self.0.spines as f64
    }

    pub(super) fn pod_of(self, leaf: usize) -> usize {
        leaf % self.0.planes() * self.pods_per_plane() + leaf / self.0.planes() / self.leaves_per_pod()
    }

    pub(super) fn spine(self, pod: usize, position: usize) -> usize {
        pod * self.0.spines + position
    }

    pub(super) fn pod_of_spine(self, spine: usize) -> usize {
        spine / self.0.spines
    }

    pub(super) fn core(self, spine: usize, position: usize) -> usize {
        let plane = self.pod_of_spine(spine) / self.pods_per_plane();
        (plane * self.0.spines + spine % self.0.spines) * self.cores_per_spine() + position
    }

    pub(super) fn static_way_to(self, node: usize, rail: usize) -> Way {
        Way {
            spine: self.0.position_on_leaf(node, rail) % self.0.spines,
            core: node / self.0.nodes_per_leaf % self.leaves_per_pod(),
        }
    }

    /// Returns every spine, core, cable and pod, with its name.
    pub(super) fn parts(self) -> Vec<(Part, String)> {
        let name = |kind: &str, number: usize| format!("{kind}{}", number + 1);
        let mut parts = Vec::new();
        for leaf in 0..self.leaf_count() {
            for position in 0..self.0.spines {
                let spine = name("spine", self.spine(self.pod_of(leaf), position));
                parts.push((Part::LeafCable(leaf, position), format!("{}/{spine}", self.0.leaf_name(leaf))));
            }
        }
        for spine in 0..self.spine_count() {
            parts.push((Part::Spine(spine), name("spine", spine)));
            for position in 0..self.cores_per_spine() {
                let cable = format!("{}/{}", name("spine", spine), name("core", self.core(spine, position)));
                parts.push((Part::SpineCable(spine, position), cable));
            }
        }
        parts.extend((0..self.core_count()).map(|core| (Part::Core(core), name("core", core))));
        let pods = if self.core_count() > 0 { self.0.planes() * self.pods_per_plane() } else { 0 };
        parts.extend((0..pods).map(|pod| (Part::Pod(pod), name("pod", pod))));
        parts
    }

    /// The topology lists the leaves one tree after another, so that its pods get our numbers.
    fn position_of_leaf(self, leaf: usize) -> usize {
        leaf % self.0.planes() * self.0.leaves() + leaf / self.0.planes()
    }

    /// A switch's ports to the tier below it come first, and ports count from 1.
    fn leaf_port_up(self, position: usize) -> usize {
        self.0.ports_per_leaf() + position + 1
    }

    fn spine_port_up(self, position: usize) -> usize {
        self.leaves_per_pod() + position + 1
    }

    pub(super) fn add_switches(self, topology: &mut Topology) {
        let mut leaves: Vec<_> = (0..self.leaf_count()).collect();
        leaves.sort_by_key(|&leaf| self.position_of_leaf(leaf));
        let names = (leaves.iter().map(|&leaf| self.0.leaf_name(leaf)))
            .chain((1..=self.spine_count()).map(|number| format!("spine{number}")))
            .chain((1..=self.core_count()).map(|number| format!("core{number}")));
        let switch = |(name, guid)| Switch { name, guid: Some(show_guid(guid)), ..Switch::default() };
        topology.switches = names.zip(FIRST_GUID..).map(switch).collect();

        let (first_spine, first_core) = (self.leaf_count(), self.leaf_count() + self.spine_count());
        let mut join = |[near, far]: [usize; 2], ports: [usize; 2]| {
            let ([near_port, far_port], rate) = (ports.map(|port| Some(port as u32)), Some("4xNDR".into()));
            topology.switch_cables.push(SwitchCable {
                near: near as u32,
                far: far as u32,
                near_port,
                far_port,
                rate,
            });
        };
        for &leaf in &leaves {
            for position in 0..self.0.spines {
                let ends =
                    [self.position_of_leaf(leaf), first_spine + self.spine(self.pod_of(leaf), position)];
                join(ends, [self.leaf_port_up(position), leaf / self.0.planes() % self.leaves_per_pod() + 1]);
            }
        }
        for spine in 0..self.spine_count() {
            for position in 0..self.cores_per_spine() {
                let ends = [first_spine + spine, first_core + self.core(spine, position)];
                join(
                    ends,
                    [self.spine_port_up(position), self.pod_of_spine(spine) % self.pods_per_plane() + 1],
                );
            }
        }
    }

    /// Gives the switches that `add_switches` made their forwarding tables. Of the entries that lead upwards, the
    /// `stale_share` names another port than the traffic takes.
    pub(super) fn add_routes(self, topology: &mut Topology, stale_share: f64, mut rng: fastrand::Rng) {
        let shape = self.0;
        let mut stated = |position: usize, choices: usize| {
            let is_stale = stale_share > 0.0 && choices > 1 && rng.f64() < stale_share;
            if is_stale { (position + rng.usize(1..choices)) % choices } else { position }
        };
        let ports =
            (0..shape.nodes).flat_map(|node| (0..shape.rails / shape.planes()).map(move |rail| (node, rail)));
        let destinations: Vec<_> = ports
            .map(|(node, rail)| {
                (
                    node / shape.nodes_per_leaf,
                    shape.position_on_leaf(node, rail),
                    self.static_way_to(node, rail),
                )
            })
            .collect();
        for (position, switch) in topology.switches.iter_mut().enumerate() {
            // LID 0 is no port's.
            switch.out_ports = Vec::with_capacity(destinations.len() + 1);
            switch.out_ports.push(0);
            for &(leaf, position_on_leaf, way) in &destinations {
                let pod = leaf / self.leaves_per_pod();
                let port = match position.checked_sub(self.leaf_count()) {
                    None if position % shape.leaves() == leaf => position_on_leaf + 1,
                    None => self.leaf_port_up(stated(way.spine, shape.spines)),
                    Some(core) if core >= self.spine_count() => pod + 1,
                    Some(spine) if self.pod_of_spine(spine) % self.pods_per_plane() == pod => {
                        leaf % self.leaves_per_pod() + 1
                    }
                    Some(_) => self.spine_port_up(stated(way.core, self.cores_per_spine())),
                };
                switch.out_ports.push(port as u16);
            }
        }
    }
}
