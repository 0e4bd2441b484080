//! Every figure that one run has of a single part.

use std::collections::{BTreeMap, HashMap, HashSet};

use fleetramp_model::comparison::{DeviceLoad, Scope};
use fleetramp_model::inventory::DeviceKind;
use fleetramp_model::measurement::{BUSBW, Bottleneck, MeasuredPart, Measurement, Metric, Statistic};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{RunResult, Uplink};
use fleetramp_model::scorecard::DeviceResult;
use fleetramp_model::workload::Precision;

/// A part, by what stays the same of it from run to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part<'a> {
    /// A device goes by the number in its name, since its index shifts when another is lost.
    Device {
        node: &'a NodeName,
        kind: DeviceKind,
        number: u32,
    },
    OwnCollective {
        node: &'a NodeName,
    },
    Rail {
        node: &'a NodeName,
        rail: &'a str,
    },

    Uplink {
        leaf: &'a str,
        rail: &'a str,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum PartKind {
    Device,
    OwnCollective,
    Rail,
    /// This is an RDMA port by itself, in its loopback or its latency.
    Port,
    Uplink,
}

impl<'a> Part<'a> {
    pub(super) fn node(self) -> Option<&'a NodeName> {
        match self {
            Self::Device { node, .. } | Self::OwnCollective { node } | Self::Rail { node, .. } => Some(node),
            Self::Uplink { .. } => None,
        }
    }

    /// Returns the node or the leaf that the part is listed under.
    pub(super) fn owner(self) -> (Scope, &'a str) {
        match self {
            Self::Device { node, .. } | Self::OwnCollective { node } | Self::Rail { node, .. } => {
                (Scope::Node, node.as_str())
            }
            Self::Uplink { leaf, .. } => (Scope::Uplink, leaf),
        }
    }

    pub(super) fn rail(self) -> Option<&'a str> {
        match self {
            Self::Rail { rail, .. } | Self::Uplink { rail, .. } => Some(rail),
            Self::Device { .. } | Self::OwnCollective { .. } => None,
        }
    }

    /// Returns the part's name within its owner, such as `gpu3` or `mlx5_0:1`.
    pub(super) fn label(self) -> Option<String> {
        match self {
            Self::Device { kind, number, .. } => Some(format!("{kind}{number}")),
            Self::Rail { rail, .. } | Self::Uplink { rail, .. } => Some(rail.into()),
            Self::OwnCollective { .. } => None,
        }
    }
}

/// What was measured of a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Quantity {
    pub of: PartKind,
    pub metric_name: &'static str,
    pub precision: Option<Precision>,
}

impl Quantity {
    /// Says whether a step's figure is made of these, and so shows a change that all the parts share.
    pub(super) fn is_summed_up_by_steps(self) -> bool {
        match self.of {
            PartKind::Device => self.precision.is_some(),
            PartKind::OwnCollective => true,
            PartKind::Rail | PartKind::Port | PartKind::Uplink => false,
        }
    }

    /// Says whether each figure is from a single trial, and is not the best or the mean of several.
    pub(super) fn is_of_one_trial(self) -> bool {
        match self.of {
            PartKind::Device => self.precision.is_some(),
            PartKind::OwnCollective | PartKind::Rail => true,
            PartKind::Port | PartKind::Uplink => false,
        }
    }

    /// Returns the name that a comparison lists it by, such as `bf16_flops_per_s`.
    pub(super) fn name(self, metric: &Metric) -> String {
        match self.of {
            PartKind::Device => MeasuredPart::Device(0).name_of(metric, self.precision),
            PartKind::OwnCollective => MeasuredPart::OwnCollective.name_of(metric, None),
            PartKind::Rail => MeasuredPart::Rail.name_of(metric, None),
            PartKind::Port => metric.name.into(),
            PartKind::Uplink => format!("uplink_{}", metric.name),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Figure<'a> {
    pub part: Part<'a>,
    pub class: &'a str,
    pub quantity: Quantity,
    pub load: Option<DeviceLoad>,
    pub metric: &'static Metric,
    pub bottleneck: Bottleneck,
    pub value: f64,
    /// This many flows shared the part. Only an uplink has more than one.
    pub flows: usize,
}

/// Returns the run's figures. The pairs of imported logs may be of any collective and size, so they give
/// none. A rail goes by what it sustained, unless the other run has only the median iteration, as in 0.1.0.
pub(super) fn of<'a>(run: &'a RunResult, other: &RunResult) -> Vec<Figure<'a>> {
    if run.is_of_logs() {
        return Vec::new();
    }
    let classes = run.nodes.iter().filter_map(|node| Some((&node.name, node.class.as_deref()?))).collect();
    let mut figures = Figures { classes, all: Vec::new() };
    for devices in run.devices.chunk_by(|a, b| a.node == b.node) {
        for device in devices {
            figures.add_device(device, devices.len() > 1);
        }
    }
    for own in run.own_collective_measurements() {
        figures.add(Part::OwnCollective { node: own.node }, PartKind::OwnCollective, None, &own);
    }
    let mut rails = run.rail_measurements();
    if other.pairs.iter().all(|pair| pair.pace.is_none()) {
        for (_, own) in &mut rails {
            own.judged_value = own.value;
        }
    }
    for (rail, own) in &rails {
        figures.add(Part::Rail { node: own.node, rail }, PartKind::Rail, None, own);
    }
    for (rail, own) in run.port_measurements() {
        figures.add(Part::Rail { node: own.node, rail }, PartKind::Port, None, &own);
    }
    // An uplink is limited by whatever limits the pairs on its rail.
    let bottlenecks: HashMap<_, _> = rails.iter().map(|(rail, own)| (*rail, own.bottleneck)).collect();
    for uplink in own_uplink_figures(run) {
        let inside_a_leaf = bottlenecks.get(uplink.rail.as_str()).copied().unwrap_or(Bottleneck::Dedicated);
        figures.all.push(Figure {
            part: Part::Uplink { leaf: &uplink.leaf, rail: &uplink.rail },
            class: "",
            quantity: Quantity { of: PartKind::Uplink, metric_name: BUSBW.name, precision: None },
            load: None,
            metric: &BUSBW,
            bottleneck: inside_a_leaf.across_uplink(),
            value: uplink.busbw_bytes_per_s,
            flows: uplink.flows.max(1),
        });
    }
    figures.all
}

/// Returns the best figure of each uplink. A leaf that only met one with a faulty uplink or switch has that
/// leaf's figure, and none of its own.
fn own_uplink_figures(run: &RunResult) -> Vec<&Uplink> {
    let of_the_fabric = run.culprits.iter().filter(|culprit| !culprit.kind.is_inside_a_node());
    let blamed: HashSet<_> = of_the_fabric.filter_map(|culprit| culprit.name.split('/').next()).collect();
    let is_blamed = |uplink: &Uplink| blamed.contains(uplink.leaf.as_str());
    let of_the_blamed = run.uplinks.iter().filter(|uplink| is_blamed(uplink));
    let their_figures: HashSet<_> = of_the_blamed.map(|uplink| uplink.busbw_bytes_per_s.to_bits()).collect();
    let mut best: BTreeMap<_, &Uplink> = BTreeMap::new();
    for uplink in &run.uplinks {
        if is_blamed(uplink) || !their_figures.contains(&uplink.busbw_bytes_per_s.to_bits()) {
            let known = best.entry((&uplink.leaf, &uplink.rail)).or_insert(uplink);
            if uplink.busbw_bytes_per_s > known.busbw_bytes_per_s {
                *known = uplink;
            }
        }
    }
    best.into_values().collect()
}

struct Figures<'a> {
    classes: HashMap<&'a NodeName, &'a str>,
    all: Vec<Figure<'a>>,
}

impl<'a> Figures<'a> {
    /// Adds each of the device's measurements, and its compute when it ran alone if that is another figure.
    fn add_device(&mut self, device: &'a DeviceResult, has_neighbours: bool) {
        let part = Part::Device { node: &device.node, kind: device.kind, number: device.number() };
        for own in device.measurements() {
            let Some(precision) = own.precision else {
                self.add(part, PartKind::Device, None, &own);
                continue;
            };
            // A device whose node was out before the step with all devices loaded is scored by its solo step.
            if !device.loaded_flops_per_s.contains_key(&precision) {
                self.add(part, PartKind::Device, Some(DeviceLoad::Solo), &own);
                continue;
            }
            self.add(part, PartKind::Device, Some(DeviceLoad::Loaded), &own);
            // A result keeps only the typical figure of the solo step.
            if let Some(&judged_value) = device.solo_flops_per_s.get(&precision)
                && has_neighbours
                && own.bottleneck.statistic() != Statistic::Fastest
            {
                self.add(
                    part,
                    PartKind::Device,
                    Some(DeviceLoad::Solo),
                    &Measurement { judged_value, ..own },
                );
            }
        }
    }

    fn add(&mut self, part: Part<'a>, of: PartKind, load: Option<DeviceLoad>, own: &Measurement) {
        self.all.push(Figure {
            part,
            class: self.classes.get(own.node).copied().unwrap_or_default(),
            quantity: Quantity { of, metric_name: own.metric.name, precision: own.precision },
            load,
            metric: own.metric,
            bottleneck: own.bottleneck,
            value: own.judged_value,
            flows: 1,
        });
    }
}
