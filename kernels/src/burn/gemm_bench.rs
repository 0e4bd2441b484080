//! A GPU set up to multiply: a pool of operands over most of its memory, and one algorithm.
//!
//! All products run on one stream. On compute capability 10 and 11, cuBLASLt from CUDA 12.8 to 13.1 may give
//! wrong results when two of its kernels overlap (NVIDIA's bug 5807900).
//!
//! The algorithm is the library's first choice, so it follows from the model and the library alone. Timing
//! several would let noise give like GPUs, or a GPU and its own retest, different kernels.

use fleetramp_gpu::blas::{Algorithm, Blas, Product};
use fleetramp_gpu::cuda::{Attribute, Span};
use fleetramp_model::outcome::{Fault, FaultKind, GemmAlgorithm};
use fleetramp_model::pipe::RankGpu;
use fleetramp_model::units::show_size;
use fleetramp_model::workload::Precision;

use super::operands::{LEAST_POOL, MATRICES, Shape};
use crate::gpu_context::GpuContext;

const POOL_SHARE: f64 = 0.9;
/// An integrated GPU's memory is the host's.
const POOL_SHARE_OF_HOST: f64 = 0.25;
/// The library's documentation asks for this much from Hopper on.
const WORKSPACE_BYTES: usize = 32 << 20;
const MOST_ALGORITHMS: usize = 8;

pub(crate) struct GemmBench {
    pub gpu_context: GpuContext,
    pub shape: Shape,
    pub seed: u64,
    /// A reference needs two outputs, one for the product and one for its transpose.
    pub outputs: [Span; 2],
    /// The `i`th operand of the pool holds matrix `i % MATRICES`.
    pub pool: Vec<Span>,
    pub algorithm: Algorithm,
    /// This counts the algorithm in use, and those before it that the library proposed and then refused.
    pub algorithms_tried: u32,
    product: Product,
    workspace: Span,
}

impl GemmBench {
    pub(crate) fn new(
        gpu_context: GpuContext,
        gpu: &RankGpu,
        precision: Precision,
        seed: u64,
    ) -> Result<Self, Fault> {
        let (context, total) = (gpu_context.context, gpu_context.context.memory()?.1);
        let error = |what: String| Fault::new(FaultKind::Error, what);
        // The shape goes by the total memory and not the free, so that like cards multiply like matrices.
        let shape = Shape::fitting(precision, most_side(gpu_context, precision)?, total)
            .ok_or_else(|| error(format!("{} of GPU memory is too little", show_size(total as u64))))?;
        let blas = Blas::load(gpu.libraries.cublas_lt.path.as_ref())?;
        let product = blas.product(context, precision, shape.side, shape.depth)?;
        let workspace_bytes = WORKSPACE_BYTES.min(total / 64);
        let algorithms = product.algorithms(MOST_ALGORITHMS, workspace_bytes)?;
        let Some(&algorithm) = algorithms.first() else {
            return Err(error(format!(
                "cuBLASLt {} has no {precision} product for this GPU",
                gpu.libraries.cublas_lt.version
            )));
        };
        let mut bench = Self {
            gpu_context,
            shape,
            seed,
            outputs: [context.allocate(shape.output_bytes())?, context.allocate(shape.output_bytes())?],
            pool: Vec::new(),
            algorithm,
            algorithms_tried: 1,
            product,
            workspace: context.allocate(workspace_bytes)?,
        };
        // The library loads its kernels as they are first used, and needs free memory for that.
        bench.grow_pool(LEAST_POOL)?;
        bench.run_first_product(&algorithms[1..])?;
        let is_integrated = context.device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let room = context.memory()?.0 as f64 * if is_integrated { POOL_SHARE_OF_HOST } else { POOL_SHARE };
        bench.grow_pool(room as usize / shape.operand_bytes() / LEAST_POOL * LEAST_POOL)?;
        Ok(bench)
    }

    /// Queues the `number`th product. Its operands are neighbours in the pool, so there are `MATRICES`
    /// different products.
    pub(crate) fn queue(&self, output: Span, number: usize) -> Result<(), Fault> {
        self.queue_from(output, [number, number + 1])
    }

    /// Queues the same product transposed, from other copies of its operands.
    pub(crate) fn queue_mirrored(&self, output: Span, number: usize) -> Result<(), Fault> {
        self.queue_from(output, [number + MATRICES + 1, number + MATRICES])
    }

    fn queue_from(&self, output: Span, places: [usize; 2]) -> Result<(), Fault> {
        let [a, b] = places.map(|place| self.pool[place % self.pool.len()]);
        Ok(self.product.queue(self.gpu_context.stream, &self.algorithm, [a, b, output, self.workspace])?)
    }

    fn grow_pool(&mut self, more: usize) -> Result<(), Fault> {
        let GpuContext { context, kernels, stream } = self.gpu_context;
        for _ in 0..more {
            let span = context.allocate(self.shape.operand_bytes())?;
            kernels.fill_operand(stream, span, self.shape.noise(self.seed, self.pool.len() % MATRICES))?;
            self.pool.push(span);
        }
        Ok(stream.wait()?)
    }

    /// The library may refuse an algorithm that it proposed. The next of the `spares` then takes its place.
    fn run_first_product(&mut self, spares: &[Algorithm]) -> Result<(), Fault> {
        let mut spares = spares.iter();
        while let Err(fault) = self.queue(self.outputs[0], 0) {
            let is_refused = fault.kind == FaultKind::Error;
            self.algorithm = *spares.next().filter(|_| is_refused).ok_or(fault)?;
            self.algorithms_tried += 1;
        }
        Ok(self.gpu_context.stream.wait()?)
    }

    pub(crate) fn describe_algorithm(&self) -> Result<GemmAlgorithm, Fault> {
        Ok(self.product.describe(&self.algorithm)?)
    }
}

/// Small cards, and those with few fp64 units, get products that still take milliseconds.
fn most_side(gpu_context: GpuContext, precision: Precision) -> Result<usize, Fault> {
    let device = gpu_context.context.device;
    let fp64_is_slow =
        device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? > 4;
    Ok(match device.sm_count()? {
        _ if precision == Precision::Fp64 && fp64_is_slow => 2048,
        ..96 => 4096,
        _ => 8192,
    })
}
