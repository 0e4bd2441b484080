//! The checksums that every product must have, from first products that are themselves checked.
//!
//! Every element is held against the transposed product, which other SMs compute from other memory.
//! A sample is held against the host's own arithmetic, which owes nothing to the GPU.

use fleetramp_gpu::kernels::{Answer, Tolerance};
use fleetramp_model::outcome::{Fault, FaultKind};

use super::gemm_bench::GemmBench;
use super::operands::MATRICES;
use crate::gpu_context::GpuContext;

/// The host checks this many rows in each of this many columns.
const SAMPLES: usize = 16;

pub(crate) fn establish(bench: &GemmBench) -> Result<Vec<u64>, Fault> {
    let (GpuContext { context, kernels, stream }, shape) = (bench.gpu_context, bench.shape);
    let (checksum, comparison) = (Answer::new(context)?, Answer::new(context)?);
    let [own, other] = bench.outputs;
    // Both sides are inexact, and may be so in opposite directions.
    let Tolerance { relative, absolute } = shape.tolerance();
    let tolerance = Tolerance { relative: 2.0 * relative, absolute: 2.0 * absolute };
    let mut checksums = Vec::new();
    for number in 0..MATRICES {
        bench.queue_mirrored(other, number)?;
        bench.queue(own, number)?;
        kernels.checksum(stream, own, &checksum)?;
        kernels.compare_mirrored(
            stream,
            bench.outputs,
            (shape.side, shape.format()),
            tolerance,
            &comparison,
        )?;
        stream.wait()?;
        if let Some(wrong) = comparison.wrong() {
            let detail = format!(
                "a {} product differs from its own transpose in {} of {} elements, first in row {} of column {}",
                shape.precision,
                wrong.count,
                shape.side * shape.side,
                wrong.index % shape.side,
                wrong.index / shape.side
            );
            return Err(Fault::new(FaultKind::Wrong, detail));
        }
        check_on_host(bench, number)?;
        checksums.push(checksum.checksum());
    }
    Ok(checksums)
}

fn check_on_host(bench: &GemmBench, number: usize) -> Result<(), Fault> {
    let (shape, stream) = (bench.shape, bench.gpu_context.stream);
    let mut rng = fastrand::Rng::with_seed(bench.seed ^ number as u64);
    let mut sample = |matrix: usize| -> Vec<_> {
        let (stride, noise) = (shape.side / SAMPLES, shape.noise(bench.seed, matrix % MATRICES));
        let places = (0..SAMPLES).map(|stretch| stretch * stride + rng.usize(..stride));
        places.map(|place| (place, shape.column(noise, place))).collect()
    };
    let (rows, columns) = (sample(number), sample(number + 1));
    let (bits, Tolerance { relative, absolute }) = (shape.output_bits(), shape.tolerance());
    let on_host = bench.gpu_context.context.pin(shape.side * bits / 64)?;
    for (column, b) in &columns {
        stream.download(bench.outputs[0].share(*column, shape.side), &on_host)?;
        stream.wait()?;
        let words: Vec<_> = on_host.words().collect();
        for (row, a) in &rows {
            let found = shape.output_value(words[row * bits / 64] >> (row * bits % 64));
            let exact: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
            if found.is_nan() || (found - exact).abs() > relative * exact.abs() + absolute {
                let detail = format!(
                    "row {row} of column {column} of a {} product is {found}, and {exact} on the host",
                    shape.precision
                );
                return Err(Fault::new(FaultKind::Inexact, detail));
            }
        }
    }
    Ok(())
}
