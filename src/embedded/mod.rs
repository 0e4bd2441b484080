//! The embedded mode: a coordinator inside this process, and workers that exit with the run.

mod cluster;
pub mod stop;
pub mod worker;

use std::path::Path;

use anyhow::{Context, Result};
use fleetramp_coordinator::run::Run;
use fleetramp_coordinator::store::Store;
use fleetramp_model::finding::Status;
use fleetramp_model::units::show_duration;

pub use self::cluster::{Cluster, Listening, recipe};
use self::stop::Stop;
use crate::exit::Ended;
use crate::folder::Folder;
use crate::output;
use crate::progress::Progress;

/// What a result that is written in mid-run gives as the reason for being incomplete.
const UNFINISHED: &str = "it is still running, or its coordinator was killed";

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    // The coordinator often shares its machine with the ranks, so it takes few threads.
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .context("cannot start threads")
}

pub fn open_store(folder: &Path) -> Result<Store> {
    Store::open(folder).with_context(|| format!("cannot open the run in {}", folder.display()))
}

/// A run that is stored, with its workers up.
pub struct Session {
    pub run: Run,
    pub store: Store,
    pub folder: Folder,
    pub cluster: Cluster,
}

impl Session {
    /// Drives the run to its end or its stop, stops the workers, and reports.
    pub async fn finish(self, stop: &mut Stop, json: bool) -> Ended {
        let Self { mut run, mut store, folder, cluster } = self;
        if stop.time_left().is_some_and(|left| left < run.ramp().time_left()) {
            let needed = show_duration(run.ramp().time_left());
            output::note(&format!(
                "warning: the ramp needs about {needed}, so the deadline will cut it short"
            ));
        }
        // The store is what counts until the end, so a failure to write these does not stop the run.
        let _ = folder.write_result(&run.result(UNFINISHED));
        let (progress, mut steps_done) = (Progress::start(run.ramp()), run.ramp().steps_done());
        let driven = run.drive(cluster.hub(), &mut store, stop.reason(), |run, outcome| {
            let _ = folder.write_logs(run.ramp().rounds() - 1, outcome);
            if steps_done != run.ramp().steps_done() {
                steps_done = run.ramp().steps_done();
                let _ = folder.write_result(&run.result(UNFINISHED));
            }
            if !outcome.cancelled {
                progress.update(run.ramp());
            }
        });
        let why_stopped = driven.await.unwrap_or_else(|error| Some(format!("its store failed ({error})")));
        drop(progress);
        cluster.stop().await;
        report(&run, &folder, &why_stopped.unwrap_or_default(), json)
    }
}

/// Writes the folder and prints the result. Trouble with either never hides a `fail`.
pub fn report(run: &Run, folder: &Folder, why_stopped: &str, json: bool) -> Ended {
    let result = run.result(why_stopped);
    let written = folder.write_result(&result);
    let printed = output::result(&result, json);
    let path = folder.0.display().to_string();
    if written.is_ok() {
        output::note(&format!("Report: {path}/report.md"));
    }
    if !result.complete {
        output::note(&format!("To go on: fleetramp resume {}", shlex::try_quote(&path).unwrap_or_default()));
    }
    match written.and(printed) {
        Err(error) if result.overall_status == Status::Fail => output::note(&format!("error: {error:#}")),
        other => other?,
    }
    Ok(result.overall_status)
}
