//! The tasks of a ramp. Each owns the state that it needs between its rounds and its results.

mod baseline;
mod best_pairs;
mod cables;
mod device_watch;
mod faster;
mod gpu_loads;
mod knee;
mod nvlink;
mod port_query;
mod ports;
mod published;
mod rail_findings;
mod retests;
mod screen;
mod screen_rounds;
mod search;
mod second_looks;
mod slow_devices;
mod soak;
mod step;
mod tiers;
mod watch;

pub(super) use self::baseline::BaselineCheck;
pub(super) use self::device_watch::DeviceWatch;
pub(super) use self::gpu_loads::GpuLoad;
pub(super) use self::knee::KneeCheck;
pub(super) use self::nvlink::{DomainCheck, NvlinkScreen};
pub(super) use self::port_query::SwitchPortQuery;
pub(super) use self::ports::{LatencyRun, LoopbackRun};
pub(super) use self::published::PublishedCheck;
pub(super) use self::screen::PairScreen;
pub(super) use self::screen_rounds::Purpose;
pub(super) use self::soak::SoakRun;
pub(super) use self::step::StepRun;
