//! The process itself: its log, its limits and its threads.

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::exit::Failure;

/// A check's budget counts from this moment, which `main` takes first of all.
pub(crate) static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn set_up(is_service: bool) {
    let given = std::env::var("FLEETRAMP_LOG").ok().and_then(|level| level.parse().ok());
    let level = given.unwrap_or(if is_service { Level::INFO } else { Level::WARN });
    // The libraries have a line for each frame, which only `trace` wants.
    let levels = Targets::new().with_target("fleetramp", level).with_default(if level == Level::DEBUG {
        Level::INFO
    } else {
        level
    });
    let logs = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_target(false);
    if is_service {
        logs.finish().with(levels).init()
    } else {
        logs.without_time().finish().with(levels).init()
    }
    // Each worker takes up to four descriptors, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.maximum.min(Some(1 << 20)).max(files.current), ..files },
    );
    // A rank is started through /proc/self/exe, and would show in top as "exe".
    let _ = rustix::thread::set_name(c"fleetramp");
}

/// A coordinator often shares its machine with the ranks, so it takes few threads.
pub(crate) fn on_threads<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime =
        Builder::new_multi_thread().worker_threads(2).enable_all().build().context("cannot start threads")?;
    let ended = runtime.block_on(work);
    runtime.shutdown_background();
    ended
}

/// Runs the work on this thread alone. A worker needs that, since its children die with the thread that
/// started them.
pub(crate) fn on_this_thread<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    Builder::new_current_thread().enable_all().build().context("cannot start the event loop")?.block_on(work)
}

/// Tells systemd, where it started us, that the service is up.
pub(crate) fn announce_ready() {
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        tracing::warn!("cannot tell systemd that the service is ready: {error}");
    }
}
