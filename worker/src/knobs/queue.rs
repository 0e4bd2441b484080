//! Knob work in order, and off the worker's loop, which has pings to answer meanwhile.

use std::collections::VecDeque;
use std::pin::Pin;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::protocol::RoundId;
use fleetramp_model::round::KnobSetting;

use super::{Knobs, NotApplied};

/// A piece of work has ended, with an error if there was one.
pub(crate) enum Done {
    Applied(RoundId, Option<NotApplied>),
    Restored(RoundId, Option<String>),
    /// Nobody waits for this work.
    Quietly,
}

pub(crate) enum Work {
    Apply(RoundId, Vec<KnobSetting>),
    Restore(RoundId),
    /// A restore that has failed is tried once more. Someone may have done it by hand.
    Retry,
    /// The node has changed.
    Learn(Box<Inventory>),
}

type Working = Pin<Box<dyn Future<Output = (Option<Knobs>, Done)> + Send>>;

pub(crate) struct KnobQueue {
    /// The knobs are lent to `working` while there is work.
    knobs: Option<Knobs>,
    waiting: VecDeque<Work>,
    working: Option<Working>,
}

impl KnobQueue {
    pub(crate) fn new(knobs: Option<Knobs>) -> Self {
        Self { knobs, waiting: VecDeque::new(), working: None }
    }

    pub(crate) fn push(&mut self, work: Work) {
        self.waiting.push_back(work);
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.working.is_some() || !self.waiting.is_empty()
    }

    pub(crate) fn needs_retry(&self) -> bool {
        !self.is_busy()
            && self.knobs.as_ref().is_some_and(|knobs| knobs.state.borrow().left_changed.is_some())
    }

    /// Dropping this future loses nothing: the work goes on at the next call.
    pub(crate) async fn next_done(&mut self) -> Done {
        if self.working.is_none() {
            self.working =
                self.waiting.pop_front().map(|work| Box::pin(carry_out(self.knobs.take(), work)) as Working);
        }
        let Some(working) = &mut self.working else { return std::future::pending().await };
        let (knobs, done) = working.await;
        (self.knobs, self.working) = (knobs, None);
        done
    }
}

async fn carry_out(mut knobs: Option<Knobs>, work: Work) -> (Option<Knobs>, Done) {
    let done = match (&mut knobs, work) {
        (Some(knobs), Work::Apply(round, settings)) => {
            Done::Applied(round, knobs.apply(settings).await.err())
        }
        (Some(knobs), Work::Restore(round)) => Done::Restored(round, knobs.restore().await.err()),
        (Some(knobs), Work::Retry) => {
            let _ = knobs.restore().await;
            Done::Quietly
        }
        (None, Work::Apply(round, _)) => Done::Applied(round, None),
        (None, Work::Restore(round)) => Done::Restored(round, None),
        (Some(knobs), Work::Learn(inventory)) => {
            knobs.learn_gpus(&inventory);
            Done::Quietly
        }
        (None, Work::Retry | Work::Learn(_)) => Done::Quietly,
    };
    (knobs, done)
}
