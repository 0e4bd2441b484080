//! Choosing the strategy that carries a plan out.

use fleetramp_model::plan::Plan;
use fleetramp_model::roster::Roster;

use crate::passive::Passive;
use crate::policy::UnderPolicy;
use crate::power::cap::PowerCap;
use crate::ramp::Ramp;
pub use crate::run::{RunInfo, Strategy};
use crate::sweep::Sweep;

/// Returns the plan's strategy before its first round. Its results follow the site's policy.
pub fn of(plan: Plan, roster: Roster) -> Box<dyn Strategy> {
    Box::new(UnderPolicy(without_policy(plan, roster)))
}

/// Returns the plan's strategy, wrapped in the guard for `--max-power` if that is set.
pub(crate) fn without_policy(plan: Plan, roster: Roster) -> Box<dyn Strategy> {
    let cap = plan.max_power_w.map(|limit_w| (limit_w, roster.nodes.clone()));
    let strategy: Box<dyn Strategy> = match plan.sweep.clone() {
        Some(sweep) => Box::new(Sweep::new(plan, sweep, roster)),
        None if plan.is_passive() => Box::new(Passive::new(plan, roster)),
        None => Box::new(Ramp::new(plan, roster)),
    };
    match cap {
        Some((limit_w, nodes)) => Box::new(PowerCap::new(strategy, limit_w, &nodes)),
        None => strategy,
    }
}
