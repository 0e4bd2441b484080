//! A check under its budget. The work is done by a child process, which reports what it has after every
//! step. So there is an answer in time even if that process or a driver call under it never returns.

pub(crate) mod child;
mod protocol;

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fleetramp_model::finding::Status;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::last_words;
use fleetramp_process::{JsonLines, ProcessGroup, own_program};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::{timeout, timeout_at};

use self::protocol::ChildMessage;
pub(crate) use self::protocol::Order;

pub(crate) const CHILD_COMMAND: &str = "check-node";
/// This process keeps this much of the budget for its own report.
const TO_REPORT: Duration = Duration::from_millis(150);
/// The child gets this much of the budget to stop its ranks.
const TO_STOP: Duration = Duration::from_millis(300);

pub(crate) async fn within(end: Instant, mut order: Order) -> Result<RunResult> {
    let end = end - TO_REPORT;
    order.time = end.saturating_duration_since(Instant::now()).saturating_sub(TO_STOP);
    let mut command = own_program(CHILD_COMMAND);
    // The child gets none of our pipes, which a batch system would wait on for as long as the child is stuck.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start the check")?;
    let mut errors = child.stderr.take().context("the check has no pipes")?;

    let mut latest = order.out_of_time("its own start");
    let followed = timeout_at(end.into(), follow(&mut child, &order, &mut latest)).await;
    if matches!(followed, Ok(Ok(Some(_)))) {
        let _ = timeout_at(end.into(), child.wait()).await;
    }
    if let Some(group) = ProcessGroup::led_by(&child) {
        group.signal(Signal::KILL);
    }
    match followed {
        Ok(Ok(Some(result))) => Ok(result),
        Err(_) => Ok(latest),
        Ok(_) if latest.overall_status == Status::Fail => Ok(latest),
        Ok(ended) => {
            let mut complaint = String::new();
            let _ = timeout(TO_REPORT / 3, errors.read_to_string(&mut complaint)).await;
            ended.context("the check's process")?;
            bail!("the check's process ended without a result: {}", last_words(&complaint))
        }
    }
}

/// Sends the order, and keeps `latest` up to date. It returns the final result, if the child gave one.
async fn follow(child: &mut Child, order: &Order, latest: &mut RunResult) -> Result<Option<RunResult>> {
    let mut input = child.stdin.take().context("the check has no pipes")?;
    input.write_all(&serde_json::to_vec(order)?).await?;
    drop(input);
    let mut messages = JsonLines::of(child)?;
    while let Some(message) = messages.next_message().await? {
        match message {
            ChildMessage::SoFar(result) => *latest = *result,
            ChildMessage::Done(result) => return Ok(Some(*result)),
        }
    }
    Ok(None)
}
