//! The measurements of a finished result. Whatever compares, stores or exports figures takes them from here.

use std::collections::{HashMap, HashSet};

use super::bottleneck::{Bottleneck, Route, Statistic};
use super::metric::{BUSBW, FLOPS, HOST_COPY, MEMORY_COPY, Metric};
use crate::finding::Code;
use crate::name::NodeName;
use crate::result::RunResult;
use crate::scorecard::{DeviceResult, NodeResult, PrecisionDetail};
use crate::workload::{Memory, Precision, WorkloadKind};

/// The part of a node that a measurement is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MeasuredPart {
    /// This is one device, by its index.
    Device(u32),
    /// This is the collective over all of the node's own devices.
    OwnCollective,
    /// This is the node's slowest rail, in its best pair.
    SlowestRail,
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
            (Self::SlowestRail, None) => format!("pair_{}", metric.name),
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

    /// Returns the throughput that the device is compared by.
    pub fn figure(&self, detail: &PrecisionDetail) -> f64 {
        match Bottleneck::of_device(self.kind, &FLOPS).statistic() {
            Statistic::Typical | Statistic::Sustained | Statistic::Goodput => detail.flops_per_s,
            Statistic::Fastest => detail.fastest_flops_per_s,
        }
    }

    fn measurement(&self, metric: &'static Metric, value: f64) -> Measurement<'_> {
        let (part, bottleneck) = (MeasuredPart::Device(self.index), Bottleneck::of_device(self.kind, metric));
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
        all.extend(self.nodes.iter().filter_map(|node| self.own_collective(node)));
        let bottlenecks = self.bottlenecks_between_nodes();
        for (node, value) in self.pair_figures() {
            let (part, bottleneck) =
                (MeasuredPart::SlowestRail, bottlenecks.get(node).copied().unwrap_or(Bottleneck::Dedicated));
            all.push(Measurement {
                node,
                part,
                metric: &BUSBW,
                precision: None,
                value,
                judged_value: value,
                bottleneck,
            });
        }
        all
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

    /// Returns what limits each node's traffic with other nodes, as far as the result shows it. A result
    /// keeps only the median iteration of such traffic, so workers that compete for one machine's cores count
    /// as CPU-bound.
    pub fn bottlenecks_between_nodes(&self) -> HashMap<&NodeName, Bottleneck> {
        let shared_machines = self.findings.iter().filter(|finding| finding.code == Code::SharedMachine);
        let on_a_shared_machine: HashSet<_> = shared_machines.flat_map(|finding| &finding.nodes).collect();
        // An RDMA port is named for its device and its number, as in `mlx5_0:1`, and an interface has no
        // colon.
        let on_ip: HashSet<_> =
            self.pairs.iter().filter(|pair| !pair.rail.contains(':')).flat_map(|pair| &pair.nodes).collect();
        let mut link_shares_pct = HashMap::new();
        for step in &self.steps {
            if let Some(share_pct) = step.link_share_pct {
                link_shares_pct.entry(&step.class).or_insert(share_pct);
            }
        }
        let mut bottlenecks = HashMap::new();
        for node in &self.nodes {
            let Some(backend) = node.backend.or(self.backend).map(|backend| backend.properties()) else {
                continue;
            };
            let bottleneck = if self.simulated {
                Bottleneck::Dedicated
            } else if backend.memory == Memory::Host && on_a_shared_machine.contains(&node.name) {
                Bottleneck::Cpu
            } else if !backend.uses_rdma || on_ip.contains(&node.name) {
                let link_share_pct =
                    node.class.as_ref().and_then(|class| link_shares_pct.get(class).copied());
                Bottleneck::between_nodes(Route::Ip { link_share_pct })
            } else {
                Bottleneck::between_nodes(Route::Rdma)
            };
            bottlenecks.insert(&node.name, bottleneck);
        }
        bottlenecks
    }
}
