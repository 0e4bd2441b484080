//! The faults that can be put into a simulated fleet.

use std::str::FromStr;

use fleetramp_model::units::parse_percent;

use super::shape::Shape;
use super::tree::Tree;

/// A part of the fleet. All are numbered from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Node(usize),
    Device(usize, usize),
    Rail(usize, usize),
    Switch(usize),
    Uplink(usize),
    /// This is a leaf's cable to the spine at this position in its pod.
    LeafCable(usize, usize),
    Spine(usize),
    /// This is a spine's cable to the core at this position among its own.
    SpineCable(usize, usize),
    Core(usize),
    /// These are all of a pod's cables to the cores.
    Pod(usize),
    /// This is a node's NVLink to the other nodes of its domain.
    Nvlink(usize),
}

impl Part {
    /// Returns the word that a fault of it starts with.
    fn kind(self) -> &'static str {
        match self {
            Self::Node(_) => "node",
            Self::Device(..) => "device",
            Self::Rail(..) => "rail",
            Self::Switch(_) => "switch",
            Self::Uplink(_) => "uplink",
            Self::LeafCable(..) | Self::SpineCable(..) => "cable",
            Self::Spine(_) | Self::Core(_) => "spine",
            Self::Pod(_) => "pod",
            Self::Nvlink(_) => "nvlink",
        }
    }
}

const SLOW_KINDS: [&str; 9] =
    ["node", "device", "rail", "switch", "uplink", "cable", "spine", "pod", "nvlink"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Harm {
    /// The part is slower by this share or, if there is none, by one from 15% to 50% that the seed picks.
    Slow(Part, Option<f64>),
    /// The node's collectives with other nodes give wrong data.
    Wrong(usize),
    /// The node's ranks hang in collectives with other nodes.
    Hang(usize),
}

/// When a fault does its harm.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum When {
    Always,
    /// The fault is there in this share of the rounds.
    Sometimes(f64),
    /// The part stops now and then. It sustains less, and its typical iteration is as fast as ever.
    Stalling,
    /// The fault sets in once the part has been loaded for a minute without a break.
    Hot,
    /// The fault is there only while compute and traffic run together.
    Overlapped,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Effect {
    pub harm: Harm,
    pub when: When,
}

/// A fault as the user wrote it, in the form `KIND:NAME[:PERCENT][@WHEN]`. Its name is looked up once
/// there is a fleet.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    kind: String,
    name: String,
    slowdown: Option<f64>,
    when: When,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadFault {
    #[error(
        "expected node:NAME, device:NAME/N, rail:NAME/N, nvlink:NAME, switch:LEAF, uplink:LEAF, cable:LEAF/SPINE, \
         spine:SPINE or pod:POD, each with an optional slowdown such as :30%, or wrong:NAME or hang:NAME. Any may \
         end in a share of the rounds, such as @30%, and a slowdown in @stall, @heat or @overlap"
    )]
    Form,
    #[error(
        "the fleet has no {kind} {name:?}; its first node is {first}, and its first leaf is {first_leaf}"
    )]
    NoSuchPart { kind: String, name: String, first: String, first_leaf: String },
    #[error("a fault of the kind {kind} needs a fleet with {flag}")]
    NoSuchKind { kind: String, flag: &'static str },
}

impl FromStr for Fault {
    type Err = BadFault;

    fn from_str(text: &str) -> Result<Self, BadFault> {
        let (text, when) = match text.split_once('@') {
            None => (text, When::Always),
            Some((fault, "stall")) => (fault, When::Stalling),
            Some((fault, "heat")) => (fault, When::Hot),
            Some((fault, "overlap")) => (fault, When::Overlapped),
            Some((fault, share)) => {
                (fault, When::Sometimes(parse_percent(share).map_err(|_| BadFault::Form)? / 100.0))
            }
        };
        let (kind, name, slowdown) = match text.split(':').collect::<Vec<_>>()[..] {
            ["wrong" | "hang", _] if matches!(when, When::Stalling | When::Hot) => {
                return Err(BadFault::Form);
            }
            [kind, name] if SLOW_KINDS.contains(&kind) || ["wrong", "hang"].contains(&kind) => {
                (kind, name, None)
            }
            [kind, name, percent] if SLOW_KINDS.contains(&kind) => {
                let percent = parse_percent(percent).ok().filter(|&pct| pct < 100.0).ok_or(BadFault::Form)?;
                (kind, name, Some(percent / 100.0))
            }
            _ => return Err(BadFault::Form),
        };
        Ok(Self { kind: kind.into(), name: name.into(), slowdown, when })
    }
}

impl Fault {
    /// Looks the fault's name up in a fleet of this shape. Names count from 1, and device and rail numbers
    /// from 0.
    pub(super) fn effect(&self, shape: &Shape) -> Result<Effect, BadFault> {
        let numbered = |name: &str, prefix: &str, count| {
            name.strip_prefix(prefix)?.parse::<usize>().ok()?.checked_sub(1).filter(|&n| n < count)
        };
        let node = |name| numbered(name, &shape.prefix, shape.nodes);
        let leaf = || (0..shape.leaves() * shape.planes()).find(|&leaf| shape.leaf_name(leaf) == self.name);
        let within = |count| {
            let (name, index) = self.name.split_once('/')?;
            node(name).zip(index.parse().ok().filter(|&index| index < count))
        };
        let slow = |part| Harm::Slow(part, self.slowdown);
        let needs = |flag| BadFault::NoSuchKind { kind: self.kind.clone(), flag };
        let harm = match self.kind.as_str() {
            "node" => node(&self.name).map(Part::Node).map(slow),
            "device" => within(shape.devices).map(|(node, device)| slow(Part::Device(node, device))),
            "rail" => within(shape.rails).map(|(node, rail)| slow(Part::Rail(node, rail))),
            "switch" => leaf().map(Part::Switch).map(slow),
            "uplink" => leaf().map(Part::Uplink).map(slow),
            "cable" | "spine" | "pod" if shape.spines == 0 => return Err(needs("--spines")),
            "cable" | "spine" | "pod" => {
                let is_it = |(part, name): &(Part, String)| part.kind() == self.kind && *name == self.name;
                Tree(shape).parts().into_iter().find(is_it).map(|(part, _)| slow(part))
            }
            "nvlink" if shape.nodes_per_nvlink_domain.is_none() => return Err(needs("--nvlink-domain")),
            "nvlink" => node(&self.name).map(Part::Nvlink).map(slow),
            "wrong" => node(&self.name).map(Harm::Wrong),
            _ => node(&self.name).map(Harm::Hang),
        };
        harm.map(|harm| Effect { harm, when: self.when }).ok_or_else(|| BadFault::NoSuchPart {
            kind: self.kind.clone(),
            name: self.name.clone(),
            first: shape.name(0),
            first_leaf: shape.leaf_name(0),
        })
    }
}
