//! The source and the target of a GPU's copies.

use fleetramp_gpu::cuda::Span;
use fleetramp_gpu::kernels::Pattern;
use fleetramp_model::outcome::Fault;

use super::checker::Checker;
use crate::gpu_context::GpuContext;

/// This is far larger than any cache, and takes long enough to hide the start of a copy.
pub(super) const LONGEST_COPY_BYTES: usize = 1 << 30;

pub(super) struct Buffers {
    pub source: Span,
    pub target: Span,
    pub checker: Checker,
}

/// Returns the size of a buffer. It goes by the total memory and not the free, so that like cards copy alike.
pub(super) fn fitting_bytes(gpu: GpuContext, most_bytes: usize) -> Result<usize, Fault> {
    Ok(most_bytes.min(1 << (gpu.context.memory()?.1 / 8).ilog2()))
}

impl Buffers {
    pub(super) fn allocate(gpu: GpuContext, most_bytes: usize, seed: u64) -> Result<Self, Fault> {
        let mut checker = Checker::new(gpu, seed)?;
        let bytes = fitting_bytes(gpu, most_bytes)?;
        let (source, target) = (gpu.context.allocate(bytes)?, gpu.context.allocate(bytes)?);
        checker.prove_on(&[target])?;
        Ok(Self { source, target, checker })
    }

    /// Gives the source new data, and returns its pattern.
    pub(super) fn renew_source(&mut self) -> Result<Pattern, Fault> {
        let pattern = self.checker.fresh_pattern();
        self.checker.fill(&[self.source], pattern)?;
        Ok(pattern)
    }

    /// Checks the target of a copy that has ended, and leaves every bit of it wrong for the next.
    pub(super) fn verify_target(&self, pattern: Pattern, what: &str) -> Result<(), Fault> {
        self.checker.queue(&[self.target], [pattern, pattern.inverted()])?;
        self.checker.verify(what)
    }

    pub(super) fn free(self) -> Result<(), Fault> {
        let context = self.checker.gpu.context;
        context.free(self.source)?;
        Ok(context.free(self.target)?)
    }
}
