//! What a run is told of the cabling, which may not be true.

use fastrand::Rng;
use fleetramp_analysis::simulation::SimulatedFleet;
use fleetramp_model::name::NodeName;
use fleetramp_model::roster::{Leaf, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Right,
    Missing,
    /// The file lacks about one node in eight.
    Incomplete,
    /// Two nodes have each other's place in the file.
    Swapped,
    /// One node is listed under another node's leaf.
    Moved,
    /// Every leaf is off by this many nodes.
    Shifted(usize),
    OneSwitch,
}

impl Claim {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        match rng.u32(..100) {
            0..55 => Self::Right,
            55..75 => Self::Missing,
            75..78 => Self::Incomplete,
            78..85 => Self::Swapped,
            85..90 => Self::Moved,
            90..97 => Self::Shifted(rng.usize(1..=3)),
            _ => Self::OneSwitch,
        }
    }

    /// Returns the nodes in the order that the user lists them. That is the order of the cabling, unless it is the
    /// cables that went astray and not the file. The list then agrees with the file, and gives no hint.
    pub(crate) fn host_list(
        self,
        fleet: &SimulatedFleet,
        topology: &Topology,
        rng: &mut Rng,
    ) -> Vec<NodeName> {
        let mut names = fleet.names.clone();
        if matches!(self, Self::Swapped | Self::Moved | Self::Shifted(_)) && rng.bool() {
            names
                .sort_by_cached_key(|name| topology.leaves.iter().position(|leaf| leaf.nodes.contains(name)));
        }
        names
    }

    pub(crate) fn topology(self, fleet: &SimulatedFleet, rng: &mut Rng) -> Topology {
        let (shape, truth) = (&fleet.shape, fleet.topology());
        let true_leaf = |node: usize| Some(node / shape.nodes_per_leaf);
        let mut stated: Vec<_> = (0..shape.nodes).map(true_leaf).collect();
        let [one, other] = [(); 2].map(|()| rng.usize(..shape.nodes));
        match self {
            Self::Right => return truth,
            Self::Missing => return Topology::default(),
            Self::Incomplete => {
                stated = stated.into_iter().map(|leaf| leaf.filter(|_| rng.u32(..8) > 0)).collect()
            }
            Self::Swapped => stated.swap(one, other),
            Self::Moved => stated[one] = stated[other],
            Self::Shifted(by) => stated.rotate_left(by),
            Self::OneSwitch => stated.fill(Some(0)),
        }
        // Like Slurm's file, a wrong topology has nodes and no cables.
        let planes = truth.leaves.len() / shape.leaves();
        let mut leaves = Vec::new();
        for (number, leaf) in truth.leaves.into_iter().enumerate() {
            let listed = fleet.names.iter().zip(&stated).filter(|(_, leaf)| **leaf == Some(number / planes));
            leaves.push(Leaf {
                nodes: listed.map(|(name, _)| name.clone()).collect(),
                cables: Vec::new(),
                ..leaf
            });
        }
        leaves.retain(|leaf| !leaf.nodes.is_empty());
        Topology { leaves, ..Topology::default() }
    }
}
