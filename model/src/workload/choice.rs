//! Which workloads a plan runs: those that the user named, or else its profile's.

use crate::plan::{Only, Plan, Profile};
use crate::word::word_enum;

word_enum! {
    /// A workload as `--workloads` names it.
    WorkloadName {
        Gemm = "gemm",
        Memory = "memory",
        Copy = "copy",
        Peer = "peer",
        Pulse = "pulse",
        Collective = "collective",
        Loopback = "loopback",
        Latency = "latency",
    }
}

impl WorkloadName {
    /// Returns the names as a worker lists them in its inventory.
    pub fn listed() -> Vec<String> {
        Self::WORDS.iter().map(|&word| word.into()).collect()
    }

    /// Says whether it runs in a ramp's steps, and on any device. The others run once, on GPUs or on RDMA ports.
    pub fn runs_in_steps(self) -> bool {
        match self {
            Self::Gemm | Self::Collective => true,
            Self::Memory | Self::Copy | Self::Peer | Self::Pulse | Self::Loopback | Self::Latency => false,
        }
    }

    /// Says whether it tests RDMA ports, whatever the node's devices are.
    pub fn tests_ports(self) -> bool {
        match self {
            Self::Loopback | Self::Latency => true,
            Self::Gemm | Self::Collective | Self::Memory | Self::Copy | Self::Peer | Self::Pulse => false,
        }
    }

    /// Says whether it runs once on each node's GPUs, outside the steps.
    pub fn is_a_gpu_load(self) -> bool {
        !self.runs_in_steps() && !self.tests_ports()
    }
}

impl Profile {
    /// Every round starts CUDA afresh, so the short profiles leave out what takes a round for each GPU.
    pub fn workloads(self) -> &'static [WorkloadName] {
        use WorkloadName::{Collective, Copy, Gemm, Latency, Loopback, Memory, Peer};
        match self {
            Self::Prolog => &[Gemm, Collective, Loopback],
            Self::Quick => &[Gemm, Memory, Collective, Loopback],
            Self::Standard => &[Gemm, Memory, Copy, Peer, Collective, Loopback, Latency],
            Self::BurnIn => WorkloadName::ALL,
        }
    }
}

impl Plan {
    /// Says whether the plan has the workload, on the devices that can run it.
    pub fn runs(&self, name: WorkloadName) -> bool {
        if self.is_passive() {
            return false;
        }
        if let Some(sweep) = &self.sweep
            && (name != WorkloadName::Collective || sweep.script.is_some())
        {
            return false;
        }
        match (self.only, self.workloads.as_deref()) {
            (Some(Only::Compute), _) => name == WorkloadName::Gemm,
            (Some(Only::Collective), _) => name == WorkloadName::Collective,
            (None, None) => name.runs_in_steps(),
            (None, Some([])) => self.profile.workloads().contains(&name),
            (None, Some(named)) => named.contains(&name),
        }
    }

    /// Says whether the user asked for the workload by name.
    pub fn names_workload(&self, name: WorkloadName) -> bool {
        self.runs(name) && self.workloads.as_ref().is_some_and(|named| named.contains(&name))
    }

    /// Returns every workload that the plan runs.
    pub fn workload_names(&self) -> impl Iterator<Item = WorkloadName> {
        WorkloadName::ALL.iter().copied().filter(|&name| self.runs(name))
    }

    /// Says whether the run gives each device figures of its own.
    pub fn loads_single_devices(&self) -> bool {
        self.workload_names().any(|name| name != WorkloadName::Collective && !name.tests_ports())
    }

    /// Says whether the pulses would have no forecast to be held to `--max-power` by. A sensor gives only their
    /// mean, so the forecast of their peaks comes from the steady burn.
    pub fn has_unforeseen_pulses(&self) -> bool {
        self.max_power_w.is_some() && self.runs(WorkloadName::Pulse) && !self.runs(WorkloadName::Gemm)
    }
}
