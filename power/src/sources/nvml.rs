//! The GPUs' own counters, in millijoules, which cards have from Volta on.

use fleetramp_gpu::library_path::LibraryPath;
use fleetramp_gpu::nvml::{self, Nvml};
use fleetramp_model::power::Scope;

use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

struct Gpus {
    nvml: Nvml,
    indices: Vec<u32>,
}

fn millijoules(nvml: &Nvml, index: u32) -> Option<u64> {
    nvml.device_by_index(index).ok()?.total_energy_consumption().ok()
}

pub(super) fn open(request: &Request) -> Opened {
    let found = LibraryPath::for_driver(&request.library_path)
        .find(&["libnvidia-ml.so.1"], |path| nvml::open(path).map_err(|error| error.to_string()));
    let (_, nvml) =
        found.map_err(|missing| if missing.is_absent() { "no NVML".into() } else { missing.to_string() })?;
    let indices: Vec<_> =
        (0..nvml.device_count().unwrap_or(0)).filter(|&index| millijoules(&nvml, index).is_some()).collect();
    let offers = indices.iter().map(|index| Offer::counter(format!("gpu{index}"), Scope::Gpu)).collect();
    if indices.is_empty() {
        Err("no GPU counts its energy".into())
    } else {
        Ok((Box::new(Gpus { nvml, indices }), offers))
    }
}

impl Meter for Gpus {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        let value = |milli: u64| Value::Counter { joules: milli as f64 / 1e3, wraps_at: None, clock_s: None };
        places.iter().map(|&place| millijoules(&self.nvml, self.indices[place]).map(value)).collect()
    }
}
