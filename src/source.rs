//! A finished run's result, from a folder, a file or a coordinator.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use fleetramp_model::result::RunResult;
use fleetramp_report::acceptance::Checksum;

use crate::exit::Failure::{self, WrongInput};
use crate::remote::Remote;

pub(crate) const RESULT: &str = "result.json";
/// The result of 10,000 nodes in seven precisions is over 1 GiB.
const LIMIT: u64 = 4 << 30;

pub(crate) fn result_path(run: &Path) -> Result<PathBuf, Failure> {
    match run {
        _ if run.is_dir() => Ok(run.join(RESULT)),
        _ if run.exists() => Ok(run.into()),
        _ => Err(WrongInput(anyhow!("there is no {}; for a run's id, give --coordinator", run.display()))),
    }
}

pub(crate) fn load(run: &Path, remote: &Remote) -> Result<RunResult, Failure> {
    if remote.coordinator.is_none() || run.exists() {
        return read_result(&result_path(run)?).map_err(WrongInput);
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the event loop")?;
    let mut files = runtime.block_on(remote.client()?.fetch(&run.to_string_lossy(), &[]))?;
    Ok(parse_result(&files.remove(RESULT).unwrap_or_default(), "the coordinator's answer")?)
}

pub(crate) fn read_result(path: &Path) -> anyhow::Result<RunResult> {
    parse_file(&crate::input::read_bytes(path, LIMIT)?, path)
}

/// The file is read only once, since it may be a pipe.
pub(crate) fn read_result_and_checksum(path: &Path) -> anyhow::Result<(RunResult, Checksum)> {
    let bytes = crate::input::read_bytes(path, LIMIT)?;
    Ok((parse_file(&bytes, path)?, Checksum::of(&bytes)))
}

fn parse_file(bytes: &[u8], path: &Path) -> anyhow::Result<RunResult> {
    let source = path.display().to_string();
    parse_result(&fleetramp_formats::text::decode_borrowed(bytes).with_context(|| source.clone())?, &source)
}

/// `source` is where the text came from.
pub(crate) fn parse_result(text: &str, source: &str) -> anyhow::Result<RunResult> {
    RunResult::from_json(text).map_err(|unread| anyhow!("{source} {unread}"))
}
