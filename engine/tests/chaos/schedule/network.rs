//! One way of a connection, which drops, repeats and delays.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use fleetramp_model::time::Moment;

use super::World;

/// The chances for each message.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weather {
    drop: f64,
    repeat: f64,
    delay: f64,
}

impl Weather {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let mut one_of = |chances: [f64; 3]| chances[rng.usize(..3)];
        Self {
            drop: one_of([0.0, 0.005, 0.05]),
            repeat: one_of([0.0, 0.02, 0.3]),
            delay: one_of([0.0, 0.02, 0.2]),
        }
    }
}

pub(super) struct Pipe<T> {
    /// In order, as TCP keeps them.
    messages: VecDeque<(Moment, T)>,
    /// A repeat comes a few messages after its original.
    echoes: Vec<(u8, T)>,
}

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self { messages: VecDeque::new(), echoes: Vec::new() }
    }
}

impl<T: Clone> Pipe<T> {
    /// It is neither lost nor repeated: without a greeting there is no connection.
    pub(super) fn open_with(&mut self, now: Moment, greeting: T) {
        self.messages.push_back((now, greeting));
    }

    pub(super) fn send(&mut self, world: &mut World, message: T) {
        let at = if world.rng.f64() < world.weather.delay {
            world.within(Duration::from_secs(5))
        } else {
            world.now
        };
        if world.rng.f64() < world.weather.drop {
            world.tally.dropped += 1;
        } else {
            self.echoes.extend(
                (world.rng.f64() < world.weather.repeat).then(|| (world.rng.u8(1..5), message.clone())),
            );
            self.messages.push_back((at, message));
        }
        for (after, _) in &mut self.echoes {
            *after -= 1;
        }
        for (_, echo) in self.echoes.extract_if(.., |(after, _)| *after == 0) {
            world.tally.repeated += 1;
            self.messages.push_back((at, echo));
        }
    }

    pub(super) fn arrived(&mut self, now: Moment) -> Option<T> {
        self.messages.pop_front_if(|(at, _)| *at <= now).map(|(_, message)| message)
    }
}
