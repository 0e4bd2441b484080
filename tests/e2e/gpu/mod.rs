//! The program's real GPU code, against the stand-in libraries of `tests/nvidia`. No GPU is involved,
//! and the figures are the stand-ins' fixed ones.

mod check;
mod clocks;
mod comparing;
mod environment;
mod faults;
mod health;
mod healthy;
mod libraries;
mod products;
mod prolog;
mod racks;
mod references;
mod toolchain;
mod training;
mod wall_clock;
mod workloads;

use std::path::{Path, PathBuf};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::RunResult;

use crate::harness::{Running, Scratch};

/// One round of compute on all GPUs at once.
const ONE_ROUND: &str = "--profile prolog --only compute --duration 300ms";

pub(crate) fn built(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("nvidia").join(name);
    assert!(path.exists(), "run tests/nvidia/build first");
    path
}

/// Nodes n1, n2, … with four stand-in GPUs each.
pub(crate) struct Nodes(pub Scratch);

impl Nodes {
    /// `setup` is more shell text for each node.
    pub(crate) fn with(setup: &str) -> Self {
        let nodes = Self(Scratch::for_load());
        nodes.set_up(setup);
        nodes
    }

    fn with_faults(node: &str, faults: &str) -> Self {
        Self::with(&format!("[ $TEST_HOST != {node} ] || export STANDIN_FAULTS={faults}"))
    }

    pub(crate) fn set_up(&self, setup: &str) {
        let text = format!(
            "unset CUDA_VISIBLE_DEVICES\nexport STANDIN_STATE=$PWD/$TEST_HOST.gpus STANDIN_NODE=${{TEST_HOST#n}}\n\
             export FLEETRAMP_LIBRARY_PATH={}\n{setup}\n",
            built("stand-ins").display()
        );
        self.0.write("gpus.sh", text);
    }

    /// The run's folder is `run`.
    pub(crate) fn ramp(&self, nodes: &str, flags: &str) -> Running<'_> {
        let _ = std::fs::remove_dir_all(self.0.path("run"));
        self.0.start(&format!("ramp --json --out run --rsh 'sh rsh' --listen 127.0.0.1:0 --worker-setup gpus.sh --nodes {nodes} {flags}"))
    }

    /// Each GPU's locked clock, or 0, and how often a setting of it was changed.
    fn settings(&self, node: &str) -> Vec<(i32, i32)> {
        let bytes = std::fs::read(self.0.path(&format!("{node}.gpus"))).unwrap();
        let numbers: Vec<_> =
            bytes.chunks(4).map(|number| i32::from_ne_bytes(number.try_into().unwrap())).collect();
        numbers.chunks(5).take(4).map(|gpu| (gpu[2], gpu[3])).collect()
    }
}

/// Every device that has something held against it.
fn marked(result: &RunResult) -> Vec<(String, Status, Vec<Code>)> {
    let devices = result.devices.iter().filter(|device| !device.degradation_reasons.is_empty());
    devices.map(|device| (device.name(), device.status, device.degradation_reasons.clone())).collect()
}

#[track_caller]
pub(crate) fn assert_near(figure: Option<f64>, expected: f64) {
    assert!(
        figure.is_some_and(|figure| (figure / expected - 1.0).abs() < 1e-3),
        "{figure:?} is not {expected}"
    );
}
