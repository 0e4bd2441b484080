//! The names that 0.1.0 gave to items which have since been renamed.
#![allow(deprecated)]

#[deprecated(note = "use `library_path`")]
pub mod search {
    pub use crate::library_path::{NotFound, PATH_VARIABLE};

    #[deprecated(note = "use `library_path::LibraryPath`")]
    pub type Search = crate::library_path::LibraryPath;
}

#[deprecated(note = "use `nvml_probe`")]
pub mod glance {
    use std::collections::BTreeMap;
    use std::path::PathBuf;

    use fleetramp_model::gpu::GpuLibraries;
    use serde::{Deserialize, Serialize};

    use crate::nvml_probe::{self, NvmlProbe};
    use crate::probe::Probe;

    /// This differs from [`NvmlProbe`] in that it lists the libraries that were not looked for as unknown.
    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
    pub struct Glance {
        pub probe: Probe,
        pub processes: BTreeMap<String, Vec<u32>>,
        pub lacks_library: bool,
    }

    pub fn run(first: &[PathBuf], before_the_driver: impl Fn()) -> Glance {
        let NvmlProbe { mut probe, nvml, processes, lacks_library, .. } =
            nvml_probe::run(first, before_the_driver);
        if !probe.gpus.is_empty() {
            probe.libraries = nvml.map(GpuLibraries::with_only_nvml);
        }
        Glance { probe, processes, lacks_library }
    }
}
