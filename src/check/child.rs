//! The child process of a check: its coordinator and its worker in one.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use fleetramp_analysis::check::{Check, result_without_inventory};
use fleetramp_analysis::strategy::Strategy;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::plan::{Level, Plan};
use fleetramp_model::workload::Backend;
use fleetramp_worker::node_check::{self, Prepared};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::protocol::{ChildMessage, Order};
use crate::exit::Ended;
use crate::process;

const OUT_OF_TIME: &str = "the check's budget ran out; --budget gives it more time";
/// This allows for two readings of the sensors, which it takes to see throttling.
const PASSIVE_WINDOW: Duration = Duration::from_millis(250);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(300);
const QUEUE: usize = 1024;

fn send(message: ChildMessage) {
    let _ = fleetramp_process::print_json_line(&message);
}

pub(crate) fn run() -> Ended {
    let order: Order =
        serde_json::from_reader(io::stdin().lock()).context("no order came on standard input")?;
    let program = std::env::current_exe().context("cannot find our own program")?;
    process::on_this_thread(async {
        let (info, end) = (order.info(), Instant::now() + order.time);
        let (mut check, prepared) = match confirmed_look(&order, &program).await {
            Ok(ready) => ready,
            Err(why) => {
                send(ChildMessage::Done(Box::new(result_without_inventory(&info, order.plan, why))));
                return Ok(Status::Pass);
            }
        };
        if check.next().is_some() {
            let so_far = |check: &dyn Strategy| {
                send(ChildMessage::SoFar(Box::new(check.conclude(&info, OUT_OF_TIME))))
            };
            so_far(&check);
            let ((to_worker, from_coordinator), (to_coordinator, from_worker)) =
                (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
            let (driven, ()) = tokio::join!(
                fleetramp_coordinator::in_process::drive(
                    &info.id,
                    &mut check,
                    (to_worker, from_worker),
                    sleep_until(end),
                    so_far
                ),
                node_check::serve(prepared.inventory.clone(), program, (to_coordinator, from_coordinator)),
            );
            driven.map_err(anyhow::Error::from)?;
        }
        send(ChildMessage::Done(Box::new(check.conclude(&info, OUT_OF_TIME))));
        Ok(Status::Pass)
    })
}

/// What fails a node before any load has to be seen twice.
async fn confirmed_look(order: &Order, program: &Path) -> Result<(Check, Prepared), Finding> {
    send(ChildMessage::SoFar(Box::new(order.out_of_time("old settings to be put back"))));
    let name = &order.request.name;
    let failures = fleetramp_worker::restore_left_knobs().await.failures;
    let left_changed = failures.iter().map(|failure| {
        Finding::new(Status::Warn, Code::KnobNotRestored, &format!("{name}: {failure}"), vec![name.clone()])
    });
    let look = async || {
        let prepared = node_check::prepare(&order.request, program, |stage| {
            send(ChildMessage::SoFar(Box::new(order.out_of_time(stage))))
        })
        .await?;
        let seen = prepared.seen.iter().cloned().chain(left_changed.clone()).collect();
        Ok((Check::new(fitted(&order.plan, &prepared), prepared.inventory.clone(), seen), prepared))
    };
    let first = look().await?;
    if !first.0.needs_a_second_look(&order.info()) {
        return Ok(first);
    }
    drop(first);
    sleep(LOOK_AGAIN_AFTER).await;
    look().await
}

fn fitted(plan: &Plan, Prepared { inventory, level, .. }: &Prepared) -> Plan {
    let mut plan = Plan { check: Some(*level), ..plan.clone() };
    match level {
        Level::Passive => (plan.phases.steady, plan.baseline) = (PASSIVE_WINDOW, None),
        Level::Active if inventory.loads_gpus() => {}
        // MPI would take longer to start than the whole check.
        Level::Active => plan.backend = Some(Backend::Tcp),
    }
    plan
}
