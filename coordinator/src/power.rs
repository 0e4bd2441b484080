//! Watching a run's heartbeats for `--max-power`.

use std::time::Duration;

use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::round::{Round, Trial};
use tokio::time::sleep;

use crate::hub::Hub;

pub(crate) const BLIND: &str = "--max-power cannot be kept without a reading of the nodes' power; `fleetramp power` there says why there is none";
const POLL: Duration = Duration::from_millis(250);
/// These polls span several heartbeats.
const POLLS_FOR_A_READING: usize = 24;

pub(crate) struct PowerCap<'a> {
    pub hub: &'a Hub,
    pub nodes: &'a [NodeName],
    pub watts: Option<f64>,
}

impl PowerCap<'_> {
    /// Says whether there is a reading by which to keep a power cap. A survey wakes the sensors of workers
    /// that have been waiting.
    pub(crate) async fn has_a_reading(&self, run: &RunId) -> bool {
        let has_one = || {
            self.watts.is_none()
                || self.hub.power_w(self.nodes, &self.nodes.iter().collect(), Default::default()).is_some()
        };
        if !has_one() {
            self.hub.survey(self.nodes.to_vec(), Some(run)).await;
        }
        for _ in 0..POLLS_FOR_A_READING {
            if has_one() {
                return true;
            }
            sleep(POLL).await;
        }
        has_one()
    }

    /// Waits until the cap is exceeded and returns the draw, or until the round's nodes have had no reading for a while.
    pub(crate) async fn exceeded(&self, round: &Round) -> Option<f64> {
        let Some(limit) = self.watts else { return std::future::pending().await };
        let (loaded, since, mut blind) =
            (round.trials.iter().flat_map(Trial::nodes).collect(), self.hub.now(), 0);
        while blind < POLLS_FOR_A_READING {
            match self.hub.power_w(self.nodes, &loaded, since) {
                Some(watts) if watts > limit => return Some(watts),
                Some(_) => blind = 0,
                None => blind += 1,
            }
            sleep(POLL).await;
        }
        None
    }
}
