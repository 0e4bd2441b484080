//! One arm's round: who takes part, what is set, and what runs.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_model::hostlist::fold;
use fleetramp_model::knob::Knob;
use fleetramp_model::name::NodeName;
use fleetramp_model::round::{KnobSetting, Rank, Role, Round, Trial};
use fleetramp_model::sweep::Pattern;
use fleetramp_model::text::{count, one_line, shortened};
use fleetramp_model::workload::{Script, Workload};

use super::arm::Arm;
use super::patterns::{PatternBuilder, least_nodes};
use super::state::SweepState;
use crate::fleet::RailId;
use crate::schedule::empty_round;

const MOST_CHARACTERS_OF_VALUES: usize = 40;

/// Returns the nodes of the next round in leaf order, or the reason why there can be no round. A script may
/// use any node. Our own traffic needs like nodes, so it runs on those of the largest class that have the
/// rails for it.
pub(super) fn choose_members(state: &SweepState) -> Result<Vec<NodeName>, String> {
    let fleet = &state.fleet;
    if let Some(host) = &state.plan.sm_host
        && (fleet.find(host).is_none() || state.evidence.attendance.has_dropped_out(host))
    {
        return Err(format!("{host}, the subnet manager's host, is not there"));
    }
    let (mut nodes, least): (Vec<_>, _) = match (&state.plan.script, fleet.classes.first()) {
        (None, Some(class)) => {
            if let Err(why) = &class.collective {
                return Err(format!("no traffic can run, because {why}"));
            }
            if let Err(why) = &class.training
                && state.plan.patterns().any(|pattern| pattern == Pattern::Training)
            {
                return Err(format!("training cannot run, because {why}"));
            }
            let has_rails = |node: &&NodeName| {
                [RailId::FIRST, class.main_rail()].iter().all(|&rail| fleet.rail(node, rail).is_some())
            };
            let least = state.plan.patterns().map(least_nodes).fold(0, usize::max);
            (class.nodes.iter().filter(has_rails).cloned().collect(), least)
        }
        (Some(_), _) | (None, None) => (fleet.nodes().cloned().collect(), 1),
    };
    nodes.retain(|node| !state.is_out(node));
    nodes.truncate(state.stages.current().node_count);
    if nodes.len() < least {
        return Err(format!(
            "it needs {} with a link to each other, and has {}",
            count(least, "node"),
            nodes.len()
        ));
    }
    Ok(nodes)
}

/// Builds the round that samples this arm. A script runs as one rank on the first member, and starts its own
/// processes on the others.
pub(super) fn build(state: &SweepState, arm: Arm) -> Round {
    let (fleet, plan) = (&state.fleet, &state.plan);
    let mut round = empty_round(fleet, &label(state, arm), fleet.plan.phases.steady);
    round.settle = plan.settle;
    round.knobs = knob_settings(state, arm);
    if let Some(script) = &plan.script {
        round.timing.warm_up = Duration::ZERO;
        round.timing.window = plan.script_timeout;
        let workload = Workload::Script(Script { nodes: fold(&state.members), ..script.clone() });
        let rank = Rank { node: state.members[0].clone(), device: None, rail: None };
        round.trials = vec![Trial { workload, role: Role::Measured, ranks: vec![rank] }];
    } else if let Some(class) = fleet.classes.first()
        && let Some(traffic) = class.traffic()
    {
        round.trials = PatternBuilder { fleet, class, traffic }.trials(
            state.pattern(),
            &state.members,
            state.is_quiet_round_next(),
        );
    }
    round
}

/// Labels the round, as in "trial 7 of 40 (arm2: bbr)". It gives only the values that differ from arm to arm.
fn label(state: &SweepState, arm: Arm) -> String {
    let mut what = arm.id();
    let values = state.values(arm).into_iter().zip(&state.plan.axes);
    let varied: Vec<_> =
        values.filter(|(_, axis)| axis.values.len() > 1).map(|((_, value), _)| value).collect();
    if !varied.is_empty() {
        what += &format!(": {}", shortened(&one_line(&varied.join(" ")), MOST_CHARACTERS_OF_VALUES));
    }
    if !state.plan.further_patterns.is_empty() {
        what += &format!(", {}", state.pattern());
    }
    if state.is_quiet_round_next() {
        what += ", quiet";
    }
    let done = state.trials_done as usize;
    format!("trial {} of {} ({what})", done + 1, done + state.stages.trials_left())
}

/// Returns the arm's settings, and those of `--set` that the arm does not override. A setting of OpenSM is
/// made on the subnet manager's host, and any other on every member. The control only asks OpenSM to run as
/// it was found.
fn knob_settings(state: &SweepState, arm: Arm) -> Vec<KnobSetting> {
    let plan = &state.plan;
    let of_arm: BTreeMap<Knob, String> = match arm {
        Arm::Numbered(_) => plan.settings_of(state.values(arm)),
        Arm::Control if plan.sm_host.is_some() => {
            [(Knob::opensm(Knob::OPENSM_AS_FOUND), String::new())].into()
        }
        Arm::Control => BTreeMap::new(),
    };
    let fixed = state.fleet.plan.settings.iter().filter(|(knob, _)| !of_arm.contains_key(knob));
    let mut settings = Vec::new();
    for (knob, value) in fixed.chain(&of_arm) {
        let nodes = if knob.is_of_opensm() { plan.sm_host.as_slice() } else { &state.members };
        for node in nodes {
            settings.push(KnobSetting {
                node: node.clone(),
                knob: knob.clone(),
                value: value.clone(),
                read_back: plan.read_back,
            });
        }
    }
    settings
}
