//! A check under its budget. The work is done by a child process, which reports what it has after every
//! step. So there is an answer in time even if that process or a driver call under it never returns.

pub mod child;

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fleetramp_analysis::check::without_a_look;
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::RunId;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::last_words;
use fleetramp_worker::node_check::Request;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::{timeout, timeout_at};

pub const CHILD_COMMAND: &str = "check-node";
/// Of the budget: for this process to report, and for the child to stop its ranks before that.
const TO_REPORT: Duration = Duration::from_millis(150);
const TO_STOP: Duration = Duration::from_millis(300);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: RunId,
    pub run_at_utc: String,
    pub plan: Plan,
    pub request: Request,
    /// How long load may run.
    pub time: Duration,
}

/// A line of the child's output.
#[derive(Serialize, Deserialize)]
enum ChildMessage {
    /// The result, if no more comes.
    SoFar(Box<RunResult>),
    Done(Box<RunResult>),
}

impl Order {
    fn info(&self) -> RunInfo {
        RunInfo::new(self.id.clone(), self.run_at_utc.clone())
    }

    fn out_of_time(&self, waiting_for: &str) -> RunResult {
        let (name, plan) = (&self.request.name, self.plan.clone());
        let message = format!("{name}: the check's budget ran out while it waited for {waiting_for}.");
        without_a_look(
            &self.info(),
            plan,
            Finding::new(Status::Inconclusive, Code::Interrupted, &message, vec![name.clone()]),
        )
    }
}

pub async fn within(end: Instant, mut order: Order) -> Result<RunResult> {
    let end = end - TO_REPORT;
    order.time = end.saturating_duration_since(Instant::now()).saturating_sub(TO_STOP);
    // It has none of our pipes, which a batch system would wait on for as long as it is stuck.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("fleetramp").arg(CHILD_COMMAND).process_group(0);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the check")?;
    let ((mut input, output), mut errors) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .zip(child.stderr.take())
        .context("the check has no pipes")?;

    let (mut latest, mut lines) = (order.out_of_time("its own start"), BufReader::new(output).lines());
    let followed = timeout_at(end.into(), async {
        input.write_all(&serde_json::to_vec(&order)?).await?;
        drop(input);
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                ChildMessage::SoFar(result) => latest = *result,
                ChildMessage::Done(result) => return Ok::<_, anyhow::Error>(Some(*result)),
            }
        }
        Ok(None)
    })
    .await;
    if matches!(followed, Ok(Ok(Some(_)))) {
        let _ = timeout_at(end.into(), child.wait()).await;
    }
    child
        .id()
        .and_then(|pid| Pid::from_raw(pid as i32))
        .into_iter()
        .for_each(|group| _ = kill_process_group(group, Signal::KILL));
    match followed {
        Ok(Ok(Some(result))) => Ok(result),
        Err(_) => Ok(latest),
        Ok(_) if latest.overall_status == Status::Fail => Ok(latest),
        Ok(ended) => {
            let mut said = String::new();
            let _ = timeout(TO_REPORT / 3, errors.read_to_string(&mut said)).await;
            ended.context("the check's process")?;
            bail!("the check's process ended without a result: {}", last_words(&said))
        }
    }
}
