//! A GPU set up to multiply: a pool of operands over most of its memory, and the fastest algorithm.

use std::time::{Duration, Instant};

use fleetramp_gpu::blas::{Algorithm, Blas, Product};
use fleetramp_gpu::cuda::{Attribute, Span, Stream};
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::RankGpu;
use fleetramp_model::units::show_size;
use fleetramp_model::workload::Precision;

use super::operands::{LEAST_POOL, MATRICES, Shape};
use crate::gpu_context::GpuContext;

/// While one stream's product is being checked, or is in its last wave, the other's keeps the SMs busy.
pub(crate) const STREAMS: usize = 2;
const POOL_SHARE: f64 = 0.9;
/// An integrated GPU's memory is the host's.
const POOL_SHARE_OF_HOST: f64 = 0.25;
/// The library's documentation asks for this much from Hopper on.
const WORKSPACE_BYTES: usize = 32 << 20;
const MOST_ALGORITHMS: usize = 8;
const TUNING_PASSES: usize = 5;
const TUNING_TIME: Duration = Duration::from_millis(1500);

/// A stream, with the memory that only its own products use.
#[derive(Clone, Copy)]
pub(crate) struct Lane {
    pub stream: Stream,
    pub output: Span,
    workspace: Span,
}

pub(crate) struct GemmBench {
    pub gpu_context: GpuContext,
    pub shape: Shape,
    pub seed: u64,
    pub lanes: [Lane; STREAMS],
    /// The `i`th operand of the pool holds matrix `i % MATRICES`.
    pub pool: Vec<Span>,
    /// The algorithms that the library ran, with the fastest first.
    pub algorithms: Vec<Algorithm>,
    product: Product,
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
        if algorithms.is_empty() {
            return Err(error(format!(
                "cuBLASLt {} has no {precision} product for this GPU",
                gpu.libraries.cublas_lt.version
            )));
        }
        let lane = || -> Result<_, Fault> {
            let (output, workspace) =
                (context.allocate(shape.output_bytes())?, context.allocate(workspace_bytes)?);
            Ok(Lane { stream: context.stream()?, output, workspace })
        };
        let mut bench = Self {
            gpu_context,
            shape,
            seed,
            lanes: [lane()?, lane()?],
            pool: Vec::new(),
            algorithms,
            product,
        };
        // The library loads its kernels as they are first used, and needs free memory for that.
        bench.grow_pool(LEAST_POOL)?;
        bench.tune()?;
        let is_integrated = context.device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let room = context.memory()?.0 as f64 * if is_integrated { POOL_SHARE_OF_HOST } else { POOL_SHARE };
        bench.grow_pool(room as usize / shape.operand_bytes() / LEAST_POOL * LEAST_POOL)?;
        Ok(bench)
    }

    /// Queues the `number`th product. Its operands are neighbours in the pool, so there are `MATRICES`
    /// different products.
    pub(crate) fn queue(&self, lane: Lane, number: usize) -> Result<(), Fault> {
        self.queue_with(&self.algorithms[0], lane, [number, number + 1])
    }

    /// Queues the same product transposed, from other copies of its operands.
    pub(crate) fn queue_mirrored(&self, lane: Lane, number: usize) -> Result<(), Fault> {
        self.queue_with(&self.algorithms[0], lane, [number + MATRICES + 1, number + MATRICES])
    }

    fn queue_with(&self, algorithm: &Algorithm, lane: Lane, places: [usize; 2]) -> Result<(), Fault> {
        let [a, b] = places.map(|place| self.pool[place % self.pool.len()]);
        Ok(self.product.queue(lane.stream, algorithm, [a, b, lane.output, lane.workspace])?)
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

    /// The algorithms take turns, since the clock falls as the card reaches its power limit.
    fn tune(&mut self) -> Result<(), Fault> {
        let lane = self.lanes[0];
        let (before, after) = (self.gpu_context.context.event()?, self.gpu_context.context.event()?);
        let time = |algorithm: &Algorithm| -> Result<Duration, Fault> {
            lane.stream.record(before)?;
            self.queue_with(algorithm, lane, [0, 1])?;
            lane.stream.record(after)?;
            after.wait()?;
            Ok(after.since(before)?)
        };
        // The first use loads the kernel, and is not timed. The library may refuse what it proposed.
        let (mut timed, mut refusal) = (Vec::new(), None);
        for algorithm in &self.algorithms {
            match time(algorithm) {
                Ok(_) => timed.push((*algorithm, Vec::new())),
                Err(fault) if fault.kind == FaultKind::Error => refusal = Some(fault),
                Err(fault) => return Err(fault),
            }
        }
        if timed.is_empty()
            && let Some(refusal) = refusal
        {
            return Err(refusal);
        }
        let began = Instant::now();
        for _ in 0..TUNING_PASSES {
            for (algorithm, times) in &mut timed {
                times.push(time(algorithm)?);
            }
            if began.elapsed() >= TUNING_TIME {
                break;
            }
        }
        for (_, times) in &mut timed {
            times.sort();
        }
        timed.sort_by_key(|(_, times)| times[times.len() / 2]);
        self.algorithms = timed.into_iter().map(|(algorithm, _)| algorithm).collect();
        Ok(())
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
