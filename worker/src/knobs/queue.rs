//! Knob work in order, and off the worker's loop, which has pings to answer meanwhile.

use std::collections::VecDeque;
use std::pin::Pin;

use fleetramp_model::protocol::RoundId;
use fleetramp_model::round::KnobSetting;

use super::Knobs;

/// With the error, if there was one.
pub enum Done {
    Applied(RoundId, Option<String>),
    Restored(RoundId, Option<String>),
}

type Working = Pin<Box<dyn Future<Output = (Option<Knobs>, Done)> + Send>>;

pub struct KnobQueue {
    /// Lent to `working` while there is one.
    knobs: Option<Knobs>,
    /// Settings to apply, or `None` to restore. The state machine asks for one of each at a time.
    waiting: VecDeque<(RoundId, Option<Vec<KnobSetting>>)>,
    working: Option<Working>,
}

impl KnobQueue {
    pub fn new(knobs: Option<Knobs>) -> Self {
        Self { knobs, waiting: VecDeque::new(), working: None }
    }

    pub fn apply(&mut self, round: RoundId, settings: Vec<KnobSetting>) {
        self.waiting.push_back((round, Some(settings)));
    }

    pub fn restore(&mut self, round: RoundId) {
        self.waiting.push_back((round, None));
    }

    pub fn is_busy(&self) -> bool {
        self.working.is_some() || !self.waiting.is_empty()
    }

    /// Dropping this future loses nothing: the work goes on at the next call.
    pub async fn next_done(&mut self) -> Done {
        if self.working.is_none() {
            self.working = self
                .waiting
                .pop_front()
                .map(|(round, settings)| Box::pin(work(self.knobs.take(), round, settings)) as Working);
        }
        let Some(working) = &mut self.working else { return std::future::pending().await };
        let (knobs, done) = working.await;
        (self.knobs, self.working) = (knobs, None);
        done
    }
}

async fn work(
    mut knobs: Option<Knobs>,
    round: RoundId,
    settings: Option<Vec<KnobSetting>>,
) -> (Option<Knobs>, Done) {
    let done = match (&mut knobs, settings) {
        (Some(knobs), Some(settings)) => Done::Applied(round, knobs.apply(settings).await.err()),
        (Some(knobs), None) => Done::Restored(round, knobs.restore().await.err()),
        (None, Some(_)) => Done::Applied(round, None),
        (None, None) => Done::Restored(round, None),
    };
    (knobs, done)
}
