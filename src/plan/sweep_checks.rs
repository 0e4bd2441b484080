//! Checks that a sweep's patterns, template and metrics fit together.

use anyhow::{Result, bail, ensure};
use fleetramp_model::knob::Knob;
use fleetramp_model::metric;
use fleetramp_model::sweep::{Pattern, SweepPlan};

pub(super) fn check_patterns(sweep: &SweepPlan) -> Result<()> {
    let times = |pattern| sweep.patterns().filter(|own| *own == pattern).count();
    if let Some(pattern) = sweep.patterns().find(|&pattern| times(pattern) > 1) {
        bail!("--pattern has {pattern} twice");
    }
    ensure!(
        times(Pattern::Collective) + times(Pattern::Alltoall) < 2,
        "a sweep measures one collective; give --pattern either collective or alltoall"
    );
    ensure!(
        sweep.script.is_none() || sweep.further_patterns.is_empty(),
        "a script runs in place of the patterns; drop --script or --pattern"
    );
    Ok(())
}

pub(super) fn check_template(sweep: &SweepPlan) -> Result<()> {
    let template = sweep.policy_template.as_deref();
    for axis in &sweep.axes {
        match (&axis.knob, template) {
            (Knob::Template(name), Some(text)) => ensure!(
                text.contains(&format!("{{{{{name}}}}}")),
                "the policy template has no {{{{{name}}}}}"
            ),
            (Knob::Template(_), None) => bail!("{} needs a --policy-template", axis.knob),
            (Knob::Opensm(_), Some(_)) => {
                bail!("{} is not for NVIDIA's OpenSM; put it into the policy template", axis.knob)
            }
            _ => {}
        }
    }
    let filled = sweep.settings(0).remove(&Knob::opensm(Knob::OPENSM_POLICY)).unwrap_or_default();
    if let Some((name, _)) = filled.split_once("{{").and_then(|(_, rest)| rest.split_once("}}")) {
        bail!(
            "the policy template has a place with no values; give --vary template:{}=VALUES",
            fleetramp_model::text::shortened(name, 60)
        );
    }
    ensure!(
        template.is_none() || sweep.axes.iter().any(|axis| axis.knob.is_of_opensm()),
        "the policy template has no {{{{NAME}}}} to vary"
    );
    Ok(())
}

/// A reader's metrics are known only once it has read something.
pub(super) fn check_metrics(sweep: &SweepPlan) -> Result<()> {
    let own = sweep.script.iter().flat_map(|script| script.patterns.keys()).map(String::as_str);
    if let Some(name) = sweep.objective.as_ref().and_then(|name| metric::resolve(name, own.clone())) {
        ensure!(
            sweep.goal.is_some() || name.ends_with("_s"),
            "is more or less of {name} better? Give --goal max or --goal min"
        );
    }
    let of_patterns = sweep.pattern_metrics();
    let known: Vec<_> = match &sweep.script {
        None => of_patterns.iter().map(String::as_str).collect(),
        Some(script) if script.reader.is_none() && !script.patterns.is_empty() => {
            script.patterns.keys().map(String::as_str).chain([metric::ENERGY, metric::POWER]).collect()
        }
        Some(_) => return Ok(()),
    };
    for name in sweep.objective.iter().chain(sweep.constraints.iter().map(|rule| &rule.metric)) {
        ensure!(
            metric::resolve(name, known.iter().copied()).is_some(),
            "this workload has no metric {name:?}; it has {}",
            known.join(", ")
        );
    }
    if let Some(name) = sweep.objective.as_ref().filter(|_| !sweep.further_patterns.is_empty()) {
        ensure!(
            metric::resolve(name, metric::of_pattern(sweep.pattern).into_iter()).is_some(),
            "the objective comes from the first pattern, and {} has no {name}; change the order of --pattern",
            sweep.pattern
        );
    }
    Ok(())
}
