//! The faults that were put into a fleet, and where they are.

use std::ops::Range;

use fleetramp_analysis::simulation::Shape;
use fleetramp_model::result::CulpritKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Node,
    Device,
    Rail,
    Switch,
    Uplink,
    Wrong,
    Hang,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Course {
    Lasting,
    Stalling,
    /// The fault is there in this percentage of the rounds.
    Sometimes(u32),
    Hot,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Injected {
    pub kind: Kind,
    /// This counts the fleet's parts of that kind from 0, node by node or leaf by leaf.
    pub number: usize,
    pub slowdown_pct: u32,
    pub course: Course,
}

/// Returns the number of such parts that each node has or, for the fabric, that each group of nodes has.
pub(crate) fn parts_in_each(kind: Kind, shape: &Shape) -> usize {
    match kind {
        Kind::Device => shape.devices,
        Kind::Rail => shape.rails,
        Kind::Switch | Kind::Uplink if shape.is_rail_optimised => shape.rails,
        Kind::Switch | Kind::Uplink | Kind::Node | Kind::Wrong | Kind::Hang => 1,
    }
}

pub(crate) fn part_count(kind: Kind, shape: &Shape) -> usize {
    parts_in_each(kind, shape) * if kind.is_of_the_fabric() { shape.leaves() } else { shape.nodes }
}

impl Kind {
    pub(crate) fn is_of_the_fabric(self) -> bool {
        matches!(self, Self::Switch | Self::Uplink)
    }
}

impl Injected {
    pub(crate) fn lasts(&self) -> bool {
        matches!(self.course, Course::Lasting | Course::Stalling)
    }

    /// Returns the number of the device or the rail. A leaf that serves every rail has 0.
    pub(crate) fn index(&self, shape: &Shape) -> usize {
        self.number % parts_in_each(self.kind, shape)
    }

    /// Returns the node that the fault is in, or the nodes behind it.
    pub(crate) fn nodes(&self, shape: &Shape) -> Range<usize> {
        let owner = self.number / parts_in_each(self.kind, shape);
        if self.kind.is_of_the_fabric() {
            owner * shape.nodes_per_leaf..shape.nodes.min((owner + 1) * shape.nodes_per_leaf)
        } else {
            owner..owner + 1
        }
    }

    /// Returns the kind and the name of the culprit that names the fault exactly.
    pub(crate) fn culprit(&self, shape: &Shape) -> (CulpritKind, String) {
        let (first, index) = (self.nodes(shape).start, self.index(shape));
        let (node, mut leaf) = (shape.name(first), format!("leaf{}", first / shape.nodes_per_leaf + 1));
        if shape.is_rail_optimised {
            leaf += &format!("-rail{index}");
        }
        match self.kind {
            Kind::Node | Kind::Wrong | Kind::Hang => (CulpritKind::Node, node),
            Kind::Device => (CulpritKind::Device, format!("{node}/gpu{index}")),
            Kind::Rail => (CulpritKind::Rail, format!("{node}/rail{index}")),
            Kind::Switch => (CulpritKind::Switch, leaf),
            Kind::Uplink => (CulpritKind::Uplink, leaf),
        }
    }

    /// Writes the fault as `--fault` takes it.
    pub(crate) fn text(&self, shape: &Shape) -> String {
        let name = self.culprit(shape).1.replace("/gpu", "/").replace("/rail", "/");
        let mut text = format!("{}:{name}", format!("{:?}", self.kind).to_lowercase());
        if !matches!(self.kind, Kind::Wrong | Kind::Hang) {
            text += &format!(":{}%", self.slowdown_pct);
        }
        match self.course {
            Course::Lasting => text,
            Course::Stalling => format!("{text}@stall"),
            Course::Sometimes(pct) => format!("{text}@{pct}%"),
            Course::Hot => format!("{text}@heat"),
        }
    }
}
