//! What healthy GPUs of a model give, by published measurements or by a site's own file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measurement::{BUSBW, FLOPS, Metric};
use crate::workload::{Collective, Precision, WorkloadKind};

/// Figures that hold for some models of GPU. A model may be in several such entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublishedGpu {
    /// The driver gives these names, with `NVIDIA` before them. A `*` at the end stands for any text.
    pub models: Vec<String>,
    /// The figures hold from this power limit on. Without one they hold at the card's default limit.
    pub power_limit_w: Option<u32>,
    /// NVLink connects all GPUs of such a node, as on an SXM board.
    pub has_nvlink: Option<bool>,
    pub figures: Vec<PublishedFigure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublishedFigure {
    /// This is the metric's name in results, such as `memory_bytes_per_s`.
    pub metric: String,
    pub precision: Option<Precision>,
    pub collective: Option<Collective>,
    /// The figure holds only for a node with this many GPUs under test.
    pub gpus: Option<u32>,
    /// A collective's figure holds from this message size on.
    pub size_bytes: Option<u64>,
    /// This is in the metric's unit. Without one, the entry only withdraws the built-in figures.
    pub value: Option<f64>,
    /// On healthy hardware, fleetramp's own workload reaches this share of the value.
    pub reached_pct: f64,
    pub source: String,
}

impl PublishedGpu {
    /// Says whether the entry is for the GPU that the driver, or a log of nccl-tests, calls by this name.
    pub fn is_for(&self, model: &str) -> bool {
        let model = plain_name(model);
        self.models.iter().map(|name| plain_name(name)).any(|name| match name.strip_suffix('*') {
            Some(start) => model.starts_with(start),
            None => model == name,
        })
    }

    /// Says what is wrong with the entry, apart from its figures.
    pub fn flaw(&self) -> Option<&'static str> {
        let has_names = !self.models.is_empty() && self.models.iter().all(|name| !name.trim().is_empty());
        (!has_names).then_some("`models` needs a name, as `fleetramp inventory` shows it")
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.flaw().is_none() && self.figures.iter().all(|figure| figure.flaw().is_none())
    }
}

impl PublishedFigure {
    /// Returns every metric that can have a published figure.
    pub fn metrics() -> impl Iterator<Item = &'static Metric> {
        WorkloadKind::ALL.iter().flat_map(|kind| kind.properties().metrics)
    }

    /// Says what is wrong with the figure. One that could never apply would leave a site without its gate.
    pub fn flaw(&self) -> Option<&'static str> {
        let (is_compute, is_collective) = (self.metric == FLOPS.name, self.metric == BUSBW.name);
        let checks = [
            ("the metric is unknown", Self::metrics().any(|metric| metric.name == self.metric)),
            (
                "flops_per_s needs a `precision`, and no other metric has one",
                is_compute == self.precision.is_some(),
            ),
            (
                "busbw_bytes_per_s needs a `collective` and `gpus`",
                !is_collective || (self.collective.is_some() && self.gpus.is_some()),
            ),
            (
                "busbw_bytes_per_s needs a `size`",
                !is_collective || self.size_bytes.is_some() || self.value.is_none(),
            ),
            (
                "only busbw_bytes_per_s has a `collective` or a `size`",
                is_collective || (self.collective.is_none() && self.size_bytes.is_none()),
            ),
            ("`gpus` is 0", self.gpus != Some(0)),
            ("`value` is not above 0", self.value.is_none_or(|value| value.is_finite() && value > 0.0)),
            ("`reached_pct` is not from 10 to 100", (10.0..=100.0).contains(&self.reached_pct)),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(flaw, _)| flaw)
    }
}

/// Older drivers leave the vendor out, and people write hyphens for spaces.
fn plain_name(name: &str) -> String {
    let name = name.to_lowercase().replace('-', " ");
    name.split_whitespace().skip_while(|word| *word == "nvidia").collect::<Vec<_>>().join(" ")
}
