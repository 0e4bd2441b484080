//! `--max-power`, around any strategy. A round that would pass the limit is not started, and one that has
//! passed it ends the run.

use std::time::Duration;

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::inventory::Inventory;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::RunResult;
use fleetramp_model::round::Round;
use fleetramp_model::units::show_watts;

use super::forecast::PowerForecast;
use crate::run::{RunInfo, Strategy};

pub(crate) struct PowerCap {
    inner: Box<dyn Strategy>,
    limit_w: f64,
    forecast: PowerForecast,
    /// This says why the cap has stopped the run.
    stop: Option<Finding>,
}

impl PowerCap {
    pub(crate) fn new(inner: Box<dyn Strategy>, limit_w: f64, roster: &[Inventory]) -> Self {
        Self { inner, limit_w, forecast: PowerForecast::new(roster), stop: None }
    }

    /// Returns the failure of a run whose nodes have drawn more than the limit.
    fn overdrawn(&self, during: &str, drawn_w: f64) -> Finding {
        let (drawn, limit) = (show_watts(drawn_w), show_watts(self.limit_w));
        let message = format!(
            "The nodes drew about {drawn} during {during}, over --max-power of {limit}, and the load was \
             stopped."
        );
        Finding::new(Status::Fail, Code::MaxPower, &message, Vec::new())
    }

    /// Returns the reason not to start the next round, if it is predicted to pass the limit.
    fn refuse_next_round(&self) -> Option<Finding> {
        let round = self.inner.next()?;
        let predicted_w = self.forecast.predict_w(round).filter(|&watts| watts > self.limit_w)?;
        let message = format!(
            "The nodes would draw about {} during {}, over --max-power of {}, so that was not started. \
             --max-parallel and --node-counts load fewer at once.",
            show_watts(predicted_w),
            round.label,
            show_watts(self.limit_w)
        );
        Some(Finding::new(Status::Inconclusive, Code::MaxPower, &message, Vec::new()))
    }
}

impl Strategy for PowerCap {
    fn next(&self) -> Option<&Round> {
        if self.stop.is_some() { None } else { self.inner.next() }
    }

    /// Passes the outcome on, and then stops the run if this round was over the limit or the next one would
    /// be.
    fn observe(&mut self, outcome: &RoundOutcome) {
        let Some(round) = self.inner.next() else { return };
        let (power, label) = (self.forecast.power_of(round, outcome), round.label.clone());
        if !outcome.cancelled {
            self.forecast.learn(&power);
        }
        self.inner.observe(outcome);
        self.stop = match outcome
            .over_limit_w
            .or(self.forecast.drawn_w(&power).filter(|&watts| watts > self.limit_w))
        {
            Some(drawn_w) => Some(self.overdrawn(&label, drawn_w)),
            None => self.refuse_next_round(),
        };
    }

    fn rounds(&self) -> u32 {
        self.inner.rounds()
    }

    fn milestones(&self) -> usize {
        self.inner.milestones()
    }

    fn nodes_still_in(&self) -> Vec<&Inventory> {
        self.inner.nodes_still_in()
    }

    fn time_left(&self) -> Duration {
        if self.stop.is_some() { Duration::ZERO } else { self.inner.time_left() }
    }

    fn conclude(&self, run: &RunInfo, why_stopped: &str) -> RunResult {
        let Some(stop) = &self.stop else { return self.inner.conclude(run, why_stopped) };
        let mut result = self.inner.conclude(run, "it reached --max-power");
        result.findings.insert(0, stop.clone());
        result.settle_status();
        result
    }
}
