//! The search for slow cables and spines, where the routes are known.
//!
//! Each round pairs healthy ports so that no two flows share a direction of a cable. A fast flow then clears
//! every hop that it crosses, and a slow one has a slow part on its way. The search goes on until each hop that
//! the routes use is cleared, or belongs to the least set of parts that explains the slow flows.
//!
//! Wrong routes make flows collide, and send them over other cables than we think. Both give slow flows that no
//! part explains. Where those are more than noise would give, the routes are stale and no part is named.

mod endpoints;
mod explain;
mod flows;
mod planner;
mod report;

use fleetramp_model::measurement::Bottleneck;

use self::endpoints::Endpoints;
use self::explain::Explanation;
use self::flows::{FlowLog, Route};
use self::planner::Planner;
use super::{RailGroup, RailScreen};
use crate::fleet::Fleet;
use crate::judge::Scale;
use crate::trial_result::TrialResult;
use crate::trials::TrialGroup;

const MOST_ROUNDS: usize = 9;

#[derive(Debug)]
pub(crate) struct CableSearch {
    group: RailGroup,
    endpoints: Endpoints,
    bottleneck: Bottleneck,
    log: FlowLog,
    explanation: Explanation,
    planned: Vec<Route>,
    rounds: usize,
    rng: fastrand::Rng,
}

impl CableSearch {
    /// Returns `None` if the screen found no healthy port that the routes know.
    pub(crate) fn new(fleet: &Fleet, group: &RailGroup, screens: &[RailScreen]) -> Option<Self> {
        let mut rng = fastrand::Rng::with_seed(fleet.plan.seed);
        let threshold = screens.iter().find_map(|screen| screen.threshold)?;
        let endpoints = Endpoints::of(fleet, group, screens, &mut rng)?;
        let scale: Scale = threshold.scale(fleet.switches.cable_ids().len());
        Some(Self {
            group: group.clone(),
            endpoints,
            bottleneck: threshold.bottleneck(),
            log: FlowLog::new(&fleet.switches, scale),
            explanation: Explanation::default(),
            planned: Vec::new(),
            rounds: 0,
            rng,
        })
    }

    pub(crate) fn rounds_done(&self) -> usize {
        self.rounds
    }

    /// Returns the trials of the next round. There are none once nothing more can be learnt.
    pub(crate) fn start_round(
        &mut self,
        fleet: &Fleet,
        is_out: impl Fn(&fleetramp_model::name::NodeName) -> bool,
    ) -> TrialGroup {
        self.planned.clear();
        if self.rounds >= MOST_ROUNDS || self.explanation.are_routes_stale {
            return TrialGroup::new();
        }
        let planner = Planner::new(fleet, &self.endpoints, &self.log, &self.explanation, is_out);
        let mut trials = TrialGroup::new();
        for route in planner.plan(&mut self.rng) {
            let [near, far] = route.ends.map(|end| &self.endpoints[end]);
            if let Some(trial) = self.group.trial(fleet, [&near.node, &far.node], near.rail) {
                trials.push(trial);
                self.planned.push(route);
            }
        }
        trials
    }

    pub(crate) fn finish_round(&mut self, fleet: &Fleet, results: &[TrialResult]) {
        self.rounds += 1;
        let flows = std::mem::take(&mut self.planned).into_iter().zip(results);
        self.log.add_round(self.rounds, flows, &self.endpoints, self.bottleneck);
        self.explanation = Explanation::of(&fleet.switches, &self.log);
    }
}
