//! A second run of the one or two pairs that a screen's reference rests on.
//!
//! If their figures were freaks, every other port would be a suspect with no healthy partner to clear it.

use fleetramp_model::round::Trial;

use super::PairScreen;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::schedule::{GroupResults, RoundQueue, Sharing};

#[derive(Debug)]
pub(super) struct BestPairsAgain {
    screen: PairScreen,
    results: Vec<GroupResults>,
    trials: Vec<Trial>,
}

impl BestPairsAgain {
    /// Takes a screen's results, and those of its trials that are to run again.
    pub(super) fn new(screen: PairScreen, results: Vec<GroupResults>, trials: Vec<Trial>) -> Self {
        Self { screen, results, trials }
    }
}

impl Task for BestPairsAgain {
    /// Each trial runs as it did in the screen, with the pair's other rails beside it.
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let chosen =
            self.results.iter().filter(|group| group.iter().any(|pair| self.trials.contains(&pair.trial)));
        let groups = chosen.map(|group| group.iter().map(|pair| pair.trial.clone()).collect()).collect();
        let window = self.screen.window(&state.fleet);
        RoundQueue::of(&state.fleet, "the fastest pairs again", window, Sharing::OtherNodes, groups)
    }

    /// The lower of a pair's two figures stands.
    fn finish(mut self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        for again in
            done.into_results().into_iter().flatten().filter(|pair| self.trials.contains(&pair.trial))
        {
            let first = self.results.iter_mut().flatten().find(|first| first.trial == again.trial);
            if let Some(first) = first
                && again.figure().zip(first.figure()).is_some_and(|(again, first)| again < first)
            {
                *first = again;
            }
        }
        self.screen.conclude(&self.results, state)
    }
}
