//! Comparing the arms of two sweeps.

use std::collections::BTreeMap;

use fleetramp_model::comparison::{Scope, StatusChange, Trend};
use fleetramp_model::ranking::{Arm, ArmStatus, SweepResult};

use super::changes::{BeforeAndAfter, Changes};
use crate::judge::change::LeastChange;

/// Compares each arm that both sweeps have, by whether it was dropped and by its objective. Arms are matched
/// by their settings, since their numbers depend on the grid.
pub(super) fn compare(before: &SweepResult, after: &SweepResult, changes: &mut Changes) {
    let Some(objective) = &before.objective else { return };
    let later: BTreeMap<_, _> = after.ranking.arms.iter().map(|arm| (label(arm), arm)).collect();
    for old in &before.ranking.arms {
        let name = label(old);
        let Some(new) = later.get(&name) else { continue };
        if was_dropped(old) != was_dropped(new) {
            let trend = if was_dropped(new) { Trend::Worse } else { Trend::Better };
            changes.statuses.push(StatusChange {
                name: name.clone(),
                before: old.status.to_string(),
                after: new.status.to_string(),
                trend,
            });
        }
        let (Some((then, then_half_width)), Some((now, now_half_width))) =
            (mean_and_half_width(old, objective), mean_and_half_width(new, objective))
        else {
            continue;
        };
        if then == 0.0 && now.abs() > now_half_width {
            // A count that was zero has no change in percent, so it is listed as a change of status.
            let trend = if now * before.goal.sign() > 0.0 { Trend::Better } else { Trend::Worse };
            changes.statuses.push(StatusChange {
                name,
                before: format!("{objective} 0"),
                after: format!("{now:.3}"),
                trend,
            });
        } else {
            let figure = BeforeAndAfter { before: then, after: now, goal: before.goal };
            let least = LeastChange::of_an_arm(then, [then_half_width, now_half_width]);
            changes.figures.extend(figure.as_change(Scope::Arm, &name, objective, least));
        }
    }
}

fn label(arm: &Arm) -> String {
    if arm.is_control {
        arm.id.clone()
    } else {
        arm.knobs.iter().map(|(knob, value)| format!("{knob}={value}")).collect::<Vec<_>>().join(" ")
    }
}

fn was_dropped(arm: &Arm) -> bool {
    matches!(arm.status, ArmStatus::Disqualified | ArmStatus::Failed | ArmStatus::NotApplied)
}

/// Returns the mean objective of an arm that reached the finals, and half the width of its confidence
/// interval.
fn mean_and_half_width(arm: &Arm, objective: &str) -> Option<(f64, f64)> {
    if arm.status > ArmStatus::MissedConstraint {
        return None;
    }
    let figure = arm.metrics.get(objective)?;
    Some((figure.mean, (figure.ci_high? - figure.ci_low?) / 2.0))
}
