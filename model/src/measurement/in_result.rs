//! The measurements of a finished result. Whatever compares, stores or exports figures takes them from here.

use std::collections::HashMap;

use super::bottleneck::{Bottleneck, Statistic};
use super::metric::{BUSBW, FLOPS, HOST_COPY, MEMORY_COPY, Metric, Resource};
use super::routes::Routes;
use crate::name::NodeName;
use crate::outcome::ComputeFigures;
use crate::result::RunResult;
use crate::scorecard::{DeviceResult, NodeResult, PrecisionDetail};
use crate::sweep::Goal;
use crate::workload::{Precision, WorkloadKind};

/// The part of a node that a measurement is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MeasuredPart {
    /// This is one device, by its index.
    Device(u32),
    /// This is the collective over all of the node's own devices.
    OwnCollective,
    /// This is the node's slowest rail, in its best pair.
    SlowestRail,
    /// This is one of the node's rails, in its best pair.
    Rail,
}

/// One figure of one part.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measurement<'a> {
    pub node: &'a NodeName,
    pub part: MeasuredPart,
    pub metric: &'static Metric,
    pub precision: Option<Precision>,
    /// Reports show this value, which is the typical one.
    pub value: f64,
    /// Parts are compared by this value, which is by the statistic that suits the bottleneck.
    pub judged_value: f64,
    pub bottleneck: Bottleneck,
}

impl Measurement<'_> {
    /// Returns a name that like measurements share, such as `bf16_flops_per_s` or `pair_busbw_bytes_per_s`.
    pub fn name(&self) -> String {
        self.part.name_of(self.metric, self.precision)
    }
}

impl MeasuredPart {
    /// Returns the [name](Measurement::name) that a measurement of such a part has.
    pub fn name_of(self, metric: &Metric, precision: Option<Precision>) -> String {
        match (self, precision) {
            (_, Some(precision)) => format!("{precision}_{}", metric.name),
            (Self::SlowestRail | Self::Rail, None) => format!("pair_{}", metric.name),
            (Self::Device(_) | Self::OwnCollective, None) => metric.name.into(),
        }
    }
}

impl DeviceResult {
    /// Returns the device's compute in each precision, in the order run, and then its best figure of every
    /// other metric.
    pub fn measurements(&self) -> impl Iterator<Item = Measurement<'_>> {
        let compute = self.precisions.iter().map(|detail| Measurement {
            precision: Some(detail.precision),
            judged_value: self.figure(detail),
            ..self.measurement(&FLOPS, detail.flops_per_s)
        });
        compute.chain(self.further_figures().map(|(metric, value)| self.measurement(metric, value)))
    }

    /// Returns the device's best figure of every metric other than compute. A metric that only a later
    /// version knows is left out.
    pub fn further_figures(&self) -> impl Iterator<Item = (&'static Metric, f64)> {
        let copies = [(&MEMORY_COPY, self.memory_bytes_per_s), (&HOST_COPY, self.host_to_device_bytes_per_s)];
        let named =
            self.figures.iter().filter_map(|(name, &value)| Some((WorkloadKind::metric_named(name)?, value)));
        copies.into_iter().filter_map(|(metric, value)| Some((metric, value?))).chain(named)
    }

    /// Returns the device's figure of a metric in its first scored window, where the result keeps that. The
    /// best of the run may be from when it ran alone, and had its node's buses to itself.
    pub fn scored_figure(&self, metric: &Metric) -> Option<f64> {
        let detail = self.precisions.first()?;
        let burn = detail.burn.clone().map(Box::new);
        ComputeFigures { flops_per_s: detail.flops_per_s, burn, ..ComputeFigures::default() }.value(metric)
    }

    /// Returns the throughput that the device is compared by.
    pub fn figure(&self, detail: &PrecisionDetail) -> f64 {
        match Bottleneck::of_device(self.kind, &FLOPS).statistic() {
            Statistic::Typical | Statistic::Sustained | Statistic::Goodput => detail.flops_per_s,
            Statistic::Fastest => detail.fastest_flops_per_s,
        }
    }

    fn measurement(&self, metric: &'static Metric, value: f64) -> Measurement<'_> {
        let part = MeasuredPart::Device(self.index);
        let bottleneck = match metric.resource {
            Resource::Device | Resource::HostLink => Bottleneck::of_device(self.kind, metric),
            Resource::Interconnect => Bottleneck::between_gpus(metric, value),
        };
        Measurement {
            node: &self.node,
            part,
            metric,
            precision: None,
            value,
            judged_value: value,
            bottleneck,
        }
    }
}

impl RunResult {
    /// Returns every figure that the run has of a single device or node.
    pub fn measurements(&self) -> Vec<Measurement<'_>> {
        let mut all: Vec<_> = self.devices.iter().flat_map(DeviceResult::measurements).collect();
        all.extend(self.own_collective_measurements());
        let bottlenecks = self.bottlenecks_between_nodes();
        for (node, value) in self.pair_figures() {
            all.push(pair_measurement(
                node,
                MeasuredPart::SlowestRail,
                value,
                bottlenecks.get(node).copied(),
            ));
        }
        all
    }

    /// Returns each node's collective over all of its own devices.
    pub fn own_collective_measurements(&self) -> impl Iterator<Item = Measurement<'_>> {
        self.nodes.iter().filter_map(|node| self.own_collective(node))
    }

    fn own_collective<'a>(&self, node: &'a NodeResult) -> Option<Measurement<'a>> {
        let (value, bottleneck) = (node.busbw_bytes_per_s?, self.bottleneck_inside(node));
        let judged_value = match bottleneck.statistic() {
            Statistic::Typical | Statistic::Sustained | Statistic::Goodput => value,
            Statistic::Fastest => node.interconnect.as_ref()?.peak_busbw_bytes_per_s,
        };
        Some(Measurement {
            node: &node.name,
            part: MeasuredPart::OwnCollective,
            metric: &BUSBW,
            precision: None,
            value,
            judged_value,
            bottleneck,
        })
    }

    /// Returns what limits the collective over the node's own devices.
    pub fn bottleneck_inside(&self, node: &NodeResult) -> Bottleneck {
        node.backend
            .or(self.backend)
            .map_or(Bottleneck::Dedicated, |backend| Bottleneck::inside_node(backend, self.simulated))
    }

    /// Returns each node's best pair on each rail, with the rail's name. It is judged by what that pair
    /// sustained, where the result has that.
    pub fn rail_measurements(&self) -> Vec<(&str, Measurement<'_>)> {
        let routes = Routes::of(self);
        let nodes: HashMap<_, _> = self.nodes.iter().map(|node| (&node.name, node)).collect();
        let mut sustained = HashMap::new();
        for pair in &self.pairs {
            let (Some(median), Some(pace)) = (pair.busbw_bytes_per_s, &pair.pace) else { continue };
            for node in &pair.nodes {
                sustained
                    .insert((node, pair.rail.as_str(), median.to_bits()), pace.sustained_busbw_bytes_per_s);
            }
        }
        let mut all = Vec::new();
        for ((node, rail), value) in self.rail_figures() {
            let judged_value =
                sustained.get(&(node, rail, value.to_bits())).map_or(value, |own| own.min(value));
            let bottleneck = nodes.get(node).and_then(|node| routes.bottleneck(node, Some(rail)));
            all.push((
                rail,
                Measurement { judged_value, ..pair_measurement(node, MeasuredPart::Rail, value, bottleneck) },
            ));
        }
        all
    }

    /// Returns each RDMA port's best figure of its loopback and of its latency, with the port's name.
    pub fn port_measurements(&self) -> Vec<(&str, Measurement<'_>)> {
        let mut all = Vec::new();
        for (node, (port, figures)) in
            self.nodes.iter().flat_map(|node| node.ports.iter().map(|port| (&node.name, port)))
        {
            for (name, &value) in figures {
                let Some(metric) = WorkloadKind::metric_named(name) else { continue };
                let bottleneck =
                    if metric.goal == Goal::Min { Bottleneck::Distance } else { Bottleneck::Port };
                let part = MeasuredPart::Rail;
                all.push((
                    port.as_str(),
                    Measurement {
                        node,
                        part,
                        metric,
                        precision: None,
                        value,
                        judged_value: value,
                        bottleneck,
                    },
                ));
            }
        }
        all
    }

    /// Returns what limits each node's traffic with other nodes, as far as the result shows it.
    pub fn bottlenecks_between_nodes(&self) -> HashMap<&NodeName, Bottleneck> {
        let routes = Routes::of(self);
        self.nodes.iter().filter_map(|node| Some((&node.name, routes.bottleneck(node, None)?))).collect()
    }
}

fn pair_measurement(
    node: &NodeName,
    part: MeasuredPart,
    value: f64,
    bottleneck: Option<Bottleneck>,
) -> Measurement<'_> {
    let bottleneck = bottleneck.unwrap_or(Bottleneck::Dedicated);
    Measurement { node, part, metric: &BUSBW, precision: None, value, judged_value: value, bottleneck }
}
