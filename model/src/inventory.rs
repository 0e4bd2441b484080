//! What a worker reports about its node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::name::NodeName;
use crate::policy::Policy;
use crate::word::word_enum;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub name: NodeName,
    /// Equal for workers that share one machine, such as containers.
    pub boot_id: String,
    pub fleetramp_version: String,
    pub memory_bytes: u64,
    pub devices: Vec<Device>,
    pub rails: Vec<Rail>,
    /// The bus ids of GPUs on the PCI bus that are not among `devices`.
    pub untested_gpus: Vec<String>,
    /// The MPI library that `fleetramp-mpi` runs with here.
    pub mpi: Option<String>,
    /// Why `mpi` is absent.
    pub mpi_problem: Option<String>,
    /// What affects results. A probe that found nothing has no key.
    pub env: BTreeMap<String, String>,
    pub env_hash: String,
    /// `None` for a worker that trusts its plan, as an embedded one does.
    pub policy: Option<Policy>,
    /// Its figures come from a model.
    pub simulated: bool,
}

word_enum! {
    DeviceKind {
        /// A group of cores.
        Cpu = "cpu",
        Gpu = "gpu",
    }
}

/// The unit that a rank loads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub kind: DeviceKind,
    pub model: String,
    /// The logical CPUs that its ranks are pinned to, one for each physical core.
    pub cores: Vec<u32>,
}

word_enum! {
    RailKind {
        /// An IP interface that leads to a physical port, perhaps through a bond, VLAN or bridge.
        Physical = "physical",
        /// A virtual machine's NIC. Its rate is not known.
        Virtual = "virtual",
        /// An interface with no NIC under it: a container's veth, a tunnel.
        Software = "software",
        /// An active InfiniBand or RoCE port, named `mlx5_0:1`.
        Rdma = "rdma",
        Loopback = "loopback",
    }
}

/// One of a node's network ports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rail {
    pub name: String,
    pub kind: RailKind,
    pub address: Option<IpAddr>,
    pub rate_bits_per_s: Option<u64>,
}

impl Inventory {
    pub fn rail(&self, name: &str) -> Option<&Rail> {
        self.rails.iter().find(|rail| rail.name == name)
    }

    pub fn has_rdma(&self) -> bool {
        self.rails.iter().any(|rail| rail.kind == RailKind::Rdma)
    }

    pub fn core_count(&self) -> usize {
        self.devices.iter().map(|device| device.cores.len()).sum()
    }
}
