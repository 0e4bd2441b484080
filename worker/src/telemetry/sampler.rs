//! The process that reads a node's GPUs for its worker. NVML can hang on a failing GPU, and keeps the
//! driver from being unloaded, so it stays out of the worker itself.
//!
//! It writes one JSON value a line. A line on its input asks for a full reading of every GPU at once,
//! and the end of its input ends it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fleetramp_gpu::nvml::kernel_log::{Entry, KernelLog};
use fleetramp_gpu::nvml::sensors::{Reading, Sensors};
use fleetramp_gpu::nvml::xids::Events;
use fleetramp_gpu::nvml::{self, Nvml};
use fleetramp_kernels::clock::now;
use fleetramp_model::condition::{Age, LoggedError};
use fleetramp_model::time::Moment;
use serde::{Deserialize, Serialize};

use super::resets::Starts;
use crate::inventory::tree::Tree;

const PERIOD: Duration = Duration::from_millis(100);
const STATE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ChildMessage {
    /// The reading was begun after `asked` lines of input, and ended at `at`.
    Reading {
        at: Moment,
        asked: u64,
        reading: Box<Reading>,
    },
    Xid(u32),
    Logged(LoggedError),
    /// Some faults will go unseen, for this reason.
    Blind(String),
}

/// `gpus` are each `UUID/BUS_ID`. What is said of one is paired with its position.
pub fn run(nvml_path: &Path, gpus: &[String]) -> io::Result<()> {
    let nvml = nvml::open(nvml_path).map_err(|error| io::Error::other(format!("NVML: {error}")))?;
    let bus_ids: Vec<_> = gpus.iter().filter_map(|gpu| gpu.split('/').nth(1)).collect();
    let (nvml, asked, log) = (&nvml, &AtomicU64::new(0), KernelLog::open());
    // This comes before the first reading, so that no report can lack it.
    say_earlier_errors(&bus_ids);
    thread::scope(|scope| {
        let mut readers = Vec::new();
        for (gpu, name) in gpus.iter().enumerate() {
            match Events::register(nvml, name) {
                Ok(events) => {
                    scope.spawn(move || {
                        loop {
                            say(gpu, ChildMessage::Xid(events.wait()));
                        }
                    });
                }
                Err(error) if log.is_none() => {
                    say(gpu, ChildMessage::Blind(format!("its Xid events cannot be read ({error})")))
                }
                Err(_) => {}
            }
            readers.push(scope.spawn(move || read(nvml, gpu, name, asked)));
        }
        if let Some(mut log) = log {
            scope.spawn(move || {
                while let Some(entry) = log.next_error(&bus_ids) {
                    say_logged(entry, Age::New, bus_ids.len());
                }
            });
        }
        for _ in io::stdin().lock().lines().map_while(Result::ok) {
            asked.fetch_add(1, Relaxed);
            for reader in &readers {
                reader.thread().unpark();
            }
        }
        std::process::exit(0)
    })
}

/// Reports what the kernel's log has from before now. A log can hold thousands of one error, and only the
/// latest of each is dated.
fn say_earlier_errors(bus_ids: &[&str]) {
    let Some(mut log) = KernelLog::open_history() else { return };
    let mut latest = BTreeMap::new();
    while let Some(entry) = log.next_error(bus_ids) {
        latest.insert((entry.gpu, entry.number, entry.is_called_fatal), entry);
    }
    let tree = Tree::at("/");
    let starts = LazyCell::new(|| Starts::find(&tree));
    for entry in latest.into_values() {
        let age = starts.age(&tree, entry.gpu.map(|gpu| bus_ids[gpu]), entry.since_boot);
        say_logged(entry, age, bus_ids.len());
    }
}

/// An NVSwitch's error is said of every GPU, since a trial may have any of them.
fn say_logged(entry: Entry, age: Age, gpu_count: usize) {
    let Entry { gpu, number, is_called_fatal, .. } = entry;
    let error = LoggedError { is_of_a_switch: gpu.is_none(), number, is_called_fatal, age };
    for gpu in gpu.map_or(0..gpu_count, |gpu| gpu..gpu + 1) {
        say(gpu, ChildMessage::Logged(error));
    }
}

fn read(nvml: &Nvml, gpu: usize, name: &str, asked: &AtomicU64) {
    let mut sensors = match Sensors::open(nvml, name) {
        Ok(sensors) => sensors,
        Err(error) => return say(gpu, ChildMessage::Blind(format!("NVML cannot open it ({error})"))),
    };
    let mut last_full: Option<(u64, Instant)> = None;
    loop {
        let asked = asked.load(Relaxed);
        let is_full =
            last_full.is_none_or(|(answered, when)| answered != asked || when.elapsed() >= STATE_PERIOD);
        if is_full {
            last_full = Some((asked, Instant::now()));
        }
        let lost = || Reading { lost: true, ..Reading::default() };
        let reading = Box::new(sensors.as_mut().map_or_else(lost, |sensors| sensors.read(is_full)));
        say(gpu, ChildMessage::Reading { at: now(), asked, reading });
        thread::park_timeout(PERIOD);
    }
}

fn say(gpu: usize, message: ChildMessage) {
    if fleetramp_process::print_json_line(&(gpu, message)).is_err() {
        std::process::exit(0);
    }
}
