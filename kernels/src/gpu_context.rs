//! A rank's GPU, ready to use: its context, our kernels, and a stream.

use fleetramp_gpu::cuda::{Context, Driver, Stream};
use fleetramp_gpu::kernels::Kernels;
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::RankGpu;

#[derive(Clone, Copy)]
pub(crate) struct GpuContext {
    pub context: Context,
    pub kernels: Kernels,
    pub stream: Stream,
}

impl GpuContext {
    pub(crate) fn open(gpu: &RankGpu) -> Result<Self, Fault> {
        let context = Driver::load(gpu.libraries.cuda.path.as_ref())?.enter(&gpu.uuid)?;
        Ok(Self { context, kernels: Kernels::load(context)?, stream: context.stream()? })
    }
}
