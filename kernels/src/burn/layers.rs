//! A training step's products on a GPU. They have a stream of their own, so they run beside the collective's.

use std::time::Duration;

use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::workload::Training;

use super::gemm_bench::GemmBench;
use super::queue::Queue;
use super::{Burner, reference};
use crate::gpu_context::GpuContext;
use crate::link::Link;
use crate::training::Products;

struct GpuProducts<'a> {
    burner: Burner<'a>,
    per_layer: usize,
    flops_per_product: f64,
}

pub(crate) fn with_products<T>(
    spec: &RankSpec,
    gpu: &RankGpu,
    training: &Training,
    link: &Link,
    run: impl FnOnce(&mut dyn Products) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (precision, per_layer) = (training.precision, training.products as usize);
    let bench = GemmBench::new(GpuContext::open(gpu)?, gpu, precision, spec.seed)?;
    let known = reference::establish(&bench)?;
    // The host waits for the collective meanwhile, so a whole layer has to be in flight at once.
    let queue = Queue::with_slots(&bench, &known, per_layer)?;
    let burner = Burner { queue, link, precision, right: 0, planted_caught: 0 };
    let mut products = GpuProducts { burner, per_layer, flops_per_product: bench.shape.flops() };
    // The first products have the planted errors.
    products.finish()?;
    run(&mut products)
}

impl Products for GpuProducts<'_> {
    fn flops_per_layer(&self) -> f64 {
        self.per_layer as f64 * self.flops_per_product
    }

    fn start(&mut self) -> Result<(), Fault> {
        self.burner.queue.resume(self.per_layer)
    }

    fn finish(&mut self) -> Result<Duration, Fault> {
        let mut time = Duration::ZERO;
        while let Some(judged) = self.burner.next(false)? {
            time += judged.time;
        }
        Ok(time)
    }
}
