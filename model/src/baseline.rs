//! What healthy nodes gave in one run, for later runs to be held against. It is also the file's form.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::environment::Env;
use crate::inventory::{Device, DeviceKind};
use crate::knob::Knob;
use crate::measurement::{BUSBW, FLOPS};
use crate::name::RunId;
use crate::workload::{Algorithm, Backend, Collective, Precision, SIZES_BYTES, WorkloadKind};

/// Format 1 has only compute, and busbw by the number of nodes.
pub const FORMAT: u32 = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    pub format: u32,
    pub ramp_run_id: RunId,
    pub run_at_utc: String,
    pub simulated: bool,
    /// A GPU is slower over a longer window, as it warms.
    pub window_s: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<Knob, String>,
    pub classes: Vec<BaselineClass>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BaselineClass {
    pub model: String,
    /// Of each node.
    pub devices: usize,
    /// Of each device, where that is a group of cores.
    pub cores: Option<usize>,
    /// How many healthy nodes the figures are from.
    pub nodes: usize,
    /// Of one device, with all of its node's loaded.
    #[serde(default)]
    pub flops_per_s: BTreeMap<Precision, Expected>,
    /// This has every other metric of one device, by the metric's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, Expected>,
    /// This has the figures of a whole node: its memory's and its script's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_figures: BTreeMap<String, Expected>,
    pub traffic: Option<BaselineTraffic>,
    #[serde(default)]
    pub env: Env,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BaselineTraffic {
    pub backend: Backend,
    pub collective: Collective,
    pub algorithm: Algorithm,
    pub size_bytes: u64,
    /// By the number of nodes, with a rank on each of their devices.
    #[serde(default)]
    pub busbw_bytes_per_s: BTreeMap<u32, Expected>,
    /// This has a pair of the screen, by the name of its rail.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pair_busbw_bytes_per_s: BTreeMap<String, Expected>,
    /// The key is the name of a rail.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub uplinks: BTreeMap<String, BaselineUplink>,
}

/// What each flow gets when a leaf's uplink carries this many.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BaselineUplink {
    pub flows: usize,
    pub busbw_bytes_per_s: Expected,
}

impl BaselineTraffic {
    /// Returns all of its figures, of whatever they are.
    pub fn figures(&self) -> impl Iterator<Item = &Expected> {
        let uplinks = self.uplinks.values().map(|uplink| &uplink.busbw_bytes_per_s);
        self.busbw_bytes_per_s.values().chain(self.pair_busbw_bytes_per_s.values()).chain(uplinks)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    pub value: f64,
    /// A robust standard deviation among the healthy.
    #[serde(default)]
    pub spread_pct: f64,
}

/// What makes two devices of one model comparable.
pub fn cores_of(kind: DeviceKind, cores: &[u32]) -> Option<usize> {
    (kind == DeviceKind::Cpu).then_some(cores.len())
}

impl Baseline {
    /// It goes by the model, so a node that has lost a device still has a class: the next larger one.
    pub fn class_for(&self, devices: &[Device]) -> Option<&BaselineClass> {
        let first =
            devices.first().filter(|first| devices.iter().all(|device| device.model == first.model))?;
        let like = self
            .classes
            .iter()
            .filter(|class| class.model == first.model && class.cores == cores_of(first.kind, &first.cores));
        like.min_by_key(|class| (class.devices < devices.len(), class.devices.abs_diff(devices.len())))
    }

    /// What is wrong with one that was edited, or came from elsewhere.
    pub fn flaw(&self) -> Option<&'static str> {
        let traffic = || self.classes.iter().filter_map(|class| class.traffic.as_ref());
        let figures = || {
            self.classes
                .iter()
                .flat_map(|class| {
                    class
                        .flops_per_s
                        .values()
                        .chain(class.figures.values())
                        .chain(class.node_figures.values())
                })
                .chain(traffic().flat_map(BaselineTraffic::figures))
        };
        let mut names = self.classes.iter().flat_map(|class| class.figures.keys());
        let checks = [
            ("it has no figure", figures().next().is_some()),
            (
                "a `value` is not a positive number",
                figures().all(|figure| figure.value.is_finite() && figure.value > 0.0),
            ),
            (
                "a `spread_pct` is not from 0 to 30",
                figures().all(|figure| (0.0..=30.0).contains(&figure.spread_pct)),
            ),
            (
                "a name under `figures` is not that of a device's metric",
                names.all(|name| {
                    WorkloadKind::metric_named(name).is_some_and(|metric| ![FLOPS, BUSBW].contains(metric))
                }),
            ),
            (
                "a number of `flows` is 0",
                traffic().flat_map(|own| own.uplinks.values()).all(|own| own.flows > 0),
            ),
            ("`window_s` is not a positive number", self.window_s.is_finite() && self.window_s > 0.0),
            (
                "a `size_bytes` is not from 4 bytes to 4 GiB",
                traffic().all(|own| SIZES_BYTES.contains(&own.size_bytes)),
            ),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(flaw, _)| flaw)
    }
}
