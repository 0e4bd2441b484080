//! A rank's GPU, and the environment that the vendor's libraries must find.

use fleetramp_gpu::cuda::{Context, Driver, Stream};
use fleetramp_gpu::kernels::Kernels;
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::RankGpu;

/// A variable's value, or `None` to remove it.
pub type Variable = (&'static str, Option<String>);

#[derive(Clone, Copy)]
pub struct GpuContext {
    pub context: Context,
    pub kernels: Kernels,
    pub stream: Stream,
}

impl GpuContext {
    pub fn open(gpu: &RankGpu) -> Result<Self, Fault> {
        let context = Driver::load(gpu.libraries.cuda.path.as_ref())?.enter(&gpu.uuid)?;
        Ok(Self { context, kernels: Kernels::load(context)?, stream: context.stream()? })
    }
}

pub fn variables_for_compute(gpu: &RankGpu) -> Vec<Variable> {
    vec![
        // CUDA starts faster with one GPU to see, and a broken neighbour cannot keep it from starting.
        ("CUDA_VISIBLE_DEVICES", Some(gpu.uuid.clone())),
        ("CUDA_LAUNCH_BLOCKING", None),
        // Each of these would run one precision as another.
        ("NVIDIA_TF32_OVERRIDE", None),
        ("CUBLAS_EMULATE_SINGLE_PRECISION", None),
        ("CUBLAS_EMULATE_DOUBLE_PRECISION", None),
    ]
}

/// Call it before the process has a second thread.
pub fn set_variables(variables: Vec<Variable>) {
    for (name, value) in variables {
        #[allow(unsafe_code)]
        // SAFETY: no other thread exists yet.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}
