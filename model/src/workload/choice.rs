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
        Training = "training",
        Script = "script",
    }
}

impl WorkloadName {
    /// Returns the names as a worker lists them in its inventory.
    pub fn listed() -> Vec<String> {
        Self::WORDS.iter().map(|&word| word.into()).collect()
    }

    /// Says whether it runs in the steps that give a ramp its score.
    pub fn runs_in_steps(self) -> bool {
        self.place() == Place::Steps
    }

    /// Says whether it tests network ports, whatever the node's devices are.
    pub fn tests_ports(self) -> bool {
        self.place() == Place::Ports
    }

    /// Says whether it runs once on each node's GPUs, outside the steps.
    pub fn is_a_gpu_load(self) -> bool {
        self.place() == Place::Gpus
    }

    /// Says whether it runs on more and more nodes apart from the steps, and so has a curve of its own.
    pub fn has_a_curve(self) -> bool {
        self.place() == Place::Curve
    }

    fn place(self) -> Place {
        match self {
            Self::Gemm | Self::Collective => Place::Steps,
            Self::Memory | Self::Copy | Self::Peer | Self::Pulse => Place::Gpus,
            Self::Loopback | Self::Latency => Place::Ports,
            Self::Training | Self::Script => Place::Curve,
        }
    }
}

/// Where in a ramp a workload runs.
#[derive(PartialEq)]
enum Place {
    Steps,
    Gpus,
    Ports,
    Curve,
}

impl Profile {
    /// Every round starts CUDA afresh, so the short profiles leave out what takes a round for each GPU.
    pub fn workloads(self) -> &'static [WorkloadName] {
        use WorkloadName::{Collective, Copy, Gemm, Latency, Loopback, Memory, Peer, Pulse, Training};
        match self {
            Self::Prolog => &[Gemm, Collective, Loopback],
            Self::Quick => &[Gemm, Memory, Collective, Loopback],
            Self::Standard => &[Gemm, Memory, Copy, Peer, Collective, Loopback, Latency],
            Self::BurnIn => &[Gemm, Memory, Copy, Peer, Pulse, Collective, Loopback, Latency, Training],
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
        if name == WorkloadName::Script {
            return self.script.is_some();
        }
        match (self.only, self.workloads.as_deref()) {
            (Some(Only::Soak), _) => name.runs_in_steps(),
            (Some(Only::Compute), _) => name == WorkloadName::Gemm,
            (Some(Only::Collective), _) => name == WorkloadName::Collective,
            (None, None) => name.runs_in_steps(),
            (None, Some([])) => self.profile.workloads().contains(&name),
            // The links are first tested with no compute, so that a slow switch is not taken for its nodes.
            (None, Some(named)) if name == WorkloadName::Collective => {
                named.contains(&name) || named.contains(&WorkloadName::Training)
            }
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
        self.workload_names().any(|name| name == WorkloadName::Gemm || name.is_a_gpu_load())
    }

    /// Says whether pulses or training would have no forecast to be held to `--max-power` by. A sensor gives only
    /// their mean, so the forecast of their peaks comes from the steady burn.
    pub fn has_unforeseen_pulses(&self) -> bool {
        let is_unsteady = self.runs(WorkloadName::Pulse) || self.runs(WorkloadName::Training);
        self.max_power_w.is_some() && is_unsteady && !self.runs(WorkloadName::Gemm)
    }
}
