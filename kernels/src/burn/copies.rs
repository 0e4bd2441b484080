//! The bandwidth of a GPU's memory, and of its link to the host. The copies are verified.

use fleetramp_gpu::cuda::Span;
use fleetramp_gpu::kernels::{Answer, Noise};
use fleetramp_model::outcome::{Burn, Fault, FaultKind};

use crate::gpu_context::GpuContext;

/// A copy inside the GPU's memory is far larger than any cache.
const INSIDE_BYTES: usize = 1 << 30;
const FROM_HOST_BYTES: usize = 128 << 20;
const REPEATS: usize = 6;

/// Fills in the two bandwidths, each by its fastest copy.
pub(crate) fn measure(gpu_context: GpuContext, seed: u64) -> Result<Burn, Fault> {
    let GpuContext { context, kernels, stream } = gpu_context;
    let bytes = INSIDE_BYTES.min(1 << (context.memory()?.1 / 8).ilog2());
    let (source, target) = (context.allocate(bytes)?, context.allocate(bytes)?);
    kernels.fill_operand(stream, source, Noise { seed, keep: u64::MAX, set: 0 })?;
    let (answer, before, after) = (Answer::new(context)?, context.event()?, context.event()?);
    let checksum = |span: Span| -> Result<u64, Fault> {
        kernels.checksum(stream, span, &answer)?;
        stream.wait()?;
        Ok(answer.checksum())
    };
    let rate = |what: &str, bytes: usize, copy: &dyn Fn(Span) -> fleetramp_gpu::Result<()>| {
        let (known, target, mut best) = (checksum(source.part(0, bytes))?, target.part(0, bytes), 0.0f64);
        for _ in 0..REPEATS {
            stream.set(target, 0)?;
            stream.record(before)?;
            copy(target)?;
            stream.record(after)?;
            if checksum(target)? != known {
                return Err(Fault::new(FaultKind::Wrong, format!("a copy {what} differs from its source")));
            }
            best = best.max(bytes as f64 / after.since(before)?.as_secs_f64());
        }
        Ok(best)
    };
    let inside = rate("inside the GPU's memory", bytes, &|target| stream.copy(source, target))?;

    let sent = bytes.min(FROM_HOST_BYTES);
    let on_host = context.pin(sent / size_of::<u64>())?;
    stream.download(source.part(0, sent), &on_host)?;
    let from_host = rate("to the host and back", sent, &|target| stream.upload(&on_host, target))?;
    context.free(source)?;
    context.free(target)?;
    Ok(Burn { memory_bytes_per_s: 2.0 * inside, host_to_device_bytes_per_s: from_host, ..Burn::default() })
}
