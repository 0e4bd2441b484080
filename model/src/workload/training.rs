//! A training step: layers of matrix products, each with a collective that runs beside it on the same device.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Collective, Memory, Precision, Traffic};
use crate::inventory::DeviceKind;
use crate::word::word_enum;

word_enum! {
    /// How a job spreads its model over the ranks, which decides what they send each other.
    Parallelism {
        /// Data parallelism all-reduces the gradients.
        Dp = "dp",
        /// Fully sharded data parallelism all-gathers the weights, and reduce-scatters the gradients.
        Fsdp = "fsdp",
        /// A mixture of experts sends tokens from every rank to every other.
        Moe = "moe",
        /// Pipeline parallelism passes activations to the next rank.
        Pp = "pp",
    }
}

impl Parallelism {
    /// Returns its collectives. Each has an equal share of a step's layers, in this order, and all of them have
    /// one [bus factor](Collective::bus_factor).
    pub fn collectives(self) -> &'static [Collective] {
        match self {
            Self::Dp => &[Collective::AllReduce],
            Self::Fsdp => &[Collective::AllGather, Collective::ReduceScatter],
            Self::Moe => &[Collective::Alltoall],
            Self::Pp => &[Collective::Sendrecv],
        }
    }
}

word_enum! {
    /// The size of a layer. Each is four times the one before, in compute and in traffic.
    LayerSize {
        Small = "small",
        Medium = "medium",
        Large = "large",
    }
}

impl LayerSize {
    fn factor(self) -> u32 {
        match self {
            Self::Small => 1,
            Self::Medium => 4,
            Self::Large => 16,
        }
    }

    /// Returns the products that a GPU, or each core of a CPU, computes in one layer.
    pub fn products(self, device: DeviceKind) -> u32 {
        match device {
            DeviceKind::Gpu => 2 * self.factor(),
            DeviceKind::Cpu => 16 * self.factor(),
        }
    }

    /// Returns the size of a layer's collective. A transformer layer of width h has 12 h² weights of two bytes,
    /// and the three sizes have a width of 2,048, 4,096 and 8,192. In the host's memory they are a 64th of that.
    pub fn size_bytes(self, memory: Memory) -> u64 {
        let on_gpus = 24 * 2048 * 2048 * u64::from(self.factor());
        match memory {
            Memory::Gpu => on_gpus,
            Memory::Host => on_gpus / 64,
        }
    }
}

/// What the user has chosen of the training step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingPlan {
    pub parallelism: Parallelism,
    pub layer_size: LayerSize,
}

impl Default for TrainingPlan {
    fn default() -> Self {
        Self { parallelism: Parallelism::Dp, layer_size: LayerSize::Medium }
    }
}

impl std::fmt::Display for TrainingPlan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with {} layers", self.parallelism, self.layer_size)
    }
}

/// A training step, with one rank on each device.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Training {
    pub parallelism: Parallelism,
    /// This has the last of the collectives, at the size of one layer.
    pub traffic: Traffic,
    pub precision: Precision,
    /// A GPU, or each core of a CPU, computes this many in each layer.
    pub products: u32,
}

impl Training {
    pub const LAYERS: usize = 4;
    /// A rank refuses more products in a layer, since a GPU's rank has them all in flight at once.
    pub const MOST_PRODUCTS: u32 = 256;
}
