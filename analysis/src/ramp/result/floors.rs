//! Holding every figure of a result to the user's floors.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::floor::Floor;
use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{NamedFigure, named_figures};
use fleetramp_model::metric::show;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::Goal;
use fleetramp_model::text::count;

use super::devices::id_of;
use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::judge::limits::{misses, unchecked};
use crate::judge::slips::is_far_under;

/// `result` is the result without the floors' findings.
pub(super) fn check(fleet: &Fleet, result: &RunResult, evidence: &mut Evidence) {
    let figures = named_figures(result);
    for floor in &fleet.plan.limits.floors {
        let has_the_model =
            |node: &&NodeName| fleet.inventory(node).devices.iter().any(|own| floor.holds_for(&own.model));
        let mut nodes: BTreeSet<_> = fleet.nodes().filter(has_the_model).collect();
        if nodes.is_empty() {
            let message = format!("--floor {floor} did not apply, since no node has that model.");
            evidence.findings.note_for_run(Status::Pass, Code::LimitUnchecked, &message);
            continue;
        }
        let held: Vec<_> =
            figures.iter().filter(|own| floor.is_about(&own.name) && floor.holds_for(own.model)).collect();
        if let Some(figure) = held.iter().find(|figure| !floor.suits(&figure.name)) {
            let why = format!("{} is not in that unit; give a plain number", figure.name);
            evidence.findings.add(unchecked(&format!("--floor {floor}"), &why));
            continue;
        }
        report_misses(floor, &held, evidence);
        note_a_slip(floor, &held, evidence);

        for figure in &held {
            match figure.node {
                Some(node) => _ = nodes.remove(node),
                None => nodes.clear(),
            }
        }
        nodes.retain(|node| !evidence.is_blamed_or_dropped_out(node));
        if !nodes.is_empty() && result.complete {
            let names: BTreeSet<_> = figures.iter().map(|figure| figure.name.as_str()).collect();
            let why = format!(
                "{} gave no such figure. The run has {}",
                fold(nodes),
                Vec::from_iter(names).join(", ")
            );
            evidence.findings.add(unchecked(&format!("--floor {floor}"), &why));
        }
    }
}

fn note_a_slip(floor: &Floor, held: &[&NamedFigure], evidence: &mut Evidence) {
    let is_far_off = |figure: &&NamedFigure| match figure.goal {
        Goal::Max => is_far_under(floor.value(), figure.value),
        Goal::Min => is_far_under(figure.value, floor.value()),
    };
    if let Some(first) = held.first().filter(|_| held.iter().all(is_far_off)) {
        let [given, own] = [floor.value(), first.value].map(|value| show(&first.name, value));
        let message =
            format!("--floor {floor} means {given}, and {} gave {own}. Does it lack its unit?", first.of);
        evidence.findings.note_for_run(Status::Pass, Code::LimitImplausible, &message);
    }
}

fn report_misses(floor: &Floor, held: &[&NamedFigure], evidence: &mut Evidence) {
    let signed = |figure: &NamedFigure| figure.goal.sign() * figure.value;
    let missed: Vec<_> =
        held.iter().filter(|figure| misses(signed(figure), figure.goal.sign() * floor.value())).collect();
    let Some(worst) = missed.iter().min_by(|a, b| signed(a).total_cmp(&signed(b))) else { return };
    let nodes: BTreeSet<_> = missed.iter().filter_map(|figure| figure.node).cloned().collect();
    let mut message = format!(
        "{} gave {} of {}, and missed --floor {floor}.",
        worst.of,
        worst.name,
        show(&worst.name, worst.value)
    );
    if missed.len() > 1 && !nodes.is_empty() {
        message += &format!(" In all, {} on {} missed it.", count(missed.len(), "figure"), fold(&nodes));
    }
    for device in missed.iter().filter_map(|figure| figure.device) {
        evidence.findings.mark_device(&id_of(device), Status::Fail, Code::BelowFloor);
    }
    evidence.findings.note(Status::Fail, Code::BelowFloor, &message, Vec::from_iter(nodes));
}
