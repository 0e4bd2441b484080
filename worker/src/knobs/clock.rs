//! The lock on one GPU's clock. A child process makes the calls, since a driver call can hang.

use std::io;
use std::path::Path;

use fleetramp_gpu::nvml::{self, clock};
use fleetramp_model::inventory::Inventory;
use fleetramp_process::own_program;
use serde::{Deserialize, Serialize};

use crate::{child, commands, inventory};

const CHECK: &str = "check";
const UNLOCKED: &str = "unlocked";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GpuClock {
    pub uuid: String,
    bus_id: String,
    nvml_path: String,
    boot_id: Option<String>,
}

impl GpuClock {
    pub(super) fn all_of(node: &Inventory) -> Vec<Self> {
        let of_device = |gpu: &fleetramp_model::gpu::Gpu| {
            let nvml_path = node.gpu_libraries.as_ref()?.nvml.path.clone();
            Some(Self {
                uuid: gpu.uuid.clone(),
                bus_id: gpu.bus_id.clone(),
                nvml_path,
                boot_id: inventory::boot_id(),
            })
        };
        node.devices.iter().filter_map(|device| of_device(device.gpu.as_ref()?)).collect()
    }

    /// Sees that all can be locked, before any is touched.
    pub(super) async fn check_all(clocks: &[Self]) -> io::Result<()> {
        for clock in clocks {
            clock.write(CHECK).await?;
        }
        Ok(())
    }

    /// A lock cannot be read. Lifting one shows that ours can be lifted too.
    pub(super) async fn read(&self) -> io::Result<String> {
        self.write(UNLOCKED).await.map(|()| UNLOCKED.into())
    }

    pub(super) async fn write(&self, value: &str) -> io::Result<()> {
        let gpu = format!("{}/{}", self.uuid, self.bus_id);
        let mut command = own_program(commands::GPU_CLOCK);
        command.args([&self.nvml_path, &gpu, value]);
        child::output(command, child::KNOB_CALL_WITHIN).await.map(drop)
    }

    /// After a reboot, any lock that the GPU has is someone else's.
    pub(super) fn was_lifted_by_a_reboot(&self) -> bool {
        self.boot_id.as_ref().zip(inventory::boot_id()).is_some_and(|(then, now)| *then != now)
    }
}

/// Runs in the child process. `gpu` is `UUID/BUS_ID`, and `value` is a clock in MHz or one of our two words.
pub fn run_call(nvml_path: &Path, gpu: &str, value: &str) -> io::Result<()> {
    let nvml = nvml::open(nvml_path).map_err(io::Error::other)?;
    let called = match value {
        CHECK => clock::check(&nvml, gpu),
        UNLOCKED => clock::unlock(&nvml, gpu),
        mhz => clock::lock(&nvml, gpu, mhz.parse().map_err(io::Error::other)?),
    };
    called.map_err(io::Error::other)
}
