//! The workloads that move data on GPUs: inside the memory of one, to and from its host, and between two.
//!
//! Every word that is moved is checked, and every check first has to catch a bit that is flipped on purpose.

pub(crate) mod host;
pub(crate) mod inside;
pub(crate) mod peer;

mod buffers;
mod checker;
mod timing;

use fleetramp_model::outcome::{Burn, Fault};
use fleetramp_model::workload::Compute;

use self::buffers::{Buffers, LONGEST_COPY_BYTES};
use self::host::HostCopies;
use self::timing::{Rate, Timer};
use crate::gpu_context::GpuContext;

const SAMPLE_COPIES: usize = 6;

/// Returns the copy rates that the run has no workload for, each by the fastest of a few copies. Those take
/// milliseconds, so a short check has both figures without starting CUDA in more rounds.
pub(crate) fn sample(gpu: GpuContext, compute: &Compute, seed: u64) -> Result<Burn, Fault> {
    let mut burn = Burn::default();
    if !compute.skips_memory_copy {
        let mut buffers = Buffers::allocate(gpu, LONGEST_COPY_BYTES, seed)?;
        let (timer, mut rate) = (Timer::new(gpu)?, Rate::default());
        for _ in 0..SAMPLE_COPIES {
            inside::copy(&mut buffers, &timer, &mut rate)?;
        }
        buffers.free()?;
        burn.memory_bytes_per_s = rate.fastest();
    }
    if !compute.skips_host_copy {
        let (mut copies, mut rates) = (HostCopies::new(gpu, seed)?, host::Rates::default());
        for _ in 0..SAMPLE_COPIES {
            copies.there_and_back(&mut rates)?;
        }
        copies.free()?;
        burn.host_to_device_bytes_per_s = rates.upload.fastest();
    }
    Ok(burn)
}
