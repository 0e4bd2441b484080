//! The environment variables that MPI and a GPU's libraries read when they start.

use std::{env, fs};

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::RankGpu;

/// A variable's name, and its value or `None` to remove it.
pub(crate) type Variable = (&'static str, Option<String>);

pub(crate) fn for_gpu_compute(gpu: &RankGpu) -> Vec<Variable> {
    let visible: Vec<_> = [&gpu.uuid].into_iter().chain(&gpu.partner_uuid).map(String::as_str).collect();
    vec![
        // CUDA starts faster with few GPUs to see, and a broken neighbour cannot keep it from starting.
        ("CUDA_VISIBLE_DEVICES", Some(visible.join(","))),
        ("CUDA_LAUNCH_BLOCKING", None),
        // Each of these would run one precision as another.
        ("NVIDIA_TF32_OVERRIDE", None),
        ("CUBLAS_EMULATE_SINGLE_PRECISION", None),
        ("CUBLAS_EMULATE_DOUBLE_PRECISION", None),
    ]
}

/// Changes this process's environment. It refuses when the process has a second thread, because C code
/// reads the environment without a lock.
pub(crate) fn set(variables: Vec<Variable>) -> Result<(), Fault> {
    let refusal =
        |why: String| Fault::new(FaultKind::Error, format!("a rank cannot set its environment: {why}"));
    let threads =
        fs::read_dir("/proc/self/task").map_err(|error| refusal(format!("/proc/self/task: {error}")))?;
    let threads = threads.count();
    if threads != 1 {
        return Err(refusal(format!("it has {threads} threads already; look for a library in LD_PRELOAD")));
    }
    for (name, value) in variables {
        #[allow(unsafe_code)]
        // SAFETY: this is the only thread, so no other exists that could read the environment or start one.
        unsafe {
            match value {
                Some(value) => env::set_var(name, value),
                None => env::remove_var(name),
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_a_second_thread_keeps_its_environment() {
        const NAME: &str = "FLEETRAMP_NEVER_SET";
        let on_second_thread = std::thread::spawn(|| set(vec![(NAME, Some("1".into()))]));
        let refusal = on_second_thread.join().unwrap().unwrap_err();
        assert_eq!((refusal.kind, env::var_os(NAME)), (FaultKind::Error, None));
    }
}
