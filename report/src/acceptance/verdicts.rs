//! Each criterion's row: its findings, and the verdict that follows from them.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Finding, Status};
use fleetramp_model::measurement::NamedFigure;
use fleetramp_model::result::RunResult;

use super::criterion::Criterion;
use super::measure::Measure;
use super::untested::leaves_a_gap;
use super::{built_in, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Fail,
    Inconclusive,
    Warn,
    Waived,
    NotTested,
    PartlyTested,
    Pass,
}

impl Verdict {
    pub(super) fn of_status(status: Status) -> Self {
        match status {
            Status::Pass => Self::Pass,
            Status::Warn => Self::Warn,
            Status::Inconclusive => Self::Inconclusive,
            Status::Fail => Self::Fail,
        }
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
            Self::Warn => "warn",
            Self::Waived => "waived",
            Self::NotTested => "not tested",
            Self::PartlyTested => "partly tested",
            Self::Pass => "pass",
        }
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::Fail => "There is evidence of a fault, or a limit was missed.",
            Self::Inconclusive => "The run tried, and could not decide.",
            Self::Warn => "Something deserves a look, and does not fail the run.",
            Self::Waived => "Something was found, and the site's policy set it aside.",
            Self::NotTested => "The run says nothing about it.",
            Self::PartlyTested => "No fault was found in the part that was measured.",
            Self::Pass => "It was measured, and met.",
        }
    }
}

pub(super) struct Row<'a> {
    pub criterion: Criterion,
    pub measure: Measure,
    pub findings: Vec<&'a Finding>,
    pub verdict: Verdict,
}

impl Row<'_> {
    pub(super) fn name(&self) -> String {
        let name = self.criterion.name();
        self.measure.subject.as_ref().map_or(name.into(), |subject| format!("{name}: {subject}"))
    }

    /// Says whether a finding has evidence of something, which shows that the criterion was put to some test.
    pub(super) fn has_evidence(&self) -> bool {
        self.findings.iter().any(|finding| finding.own_status() > Status::Pass && !leaves_a_gap(finding))
    }
}

/// Returns a row for each criterion that applies. Every finding is in one of them.
pub(super) fn rows<'a>(result: &'a RunResult, figures: &[NamedFigure]) -> Vec<Row<'a>> {
    let mut by_criterion: BTreeMap<_, Vec<&Finding>> = Criterion::ALL.map(|own| (own, Vec::new())).into();
    for finding in &result.findings {
        by_criterion.entry(Criterion::of(finding)).or_default().push(finding);
    }
    let mut rows = Vec::new();
    for (criterion, findings) in by_criterion {
        let mut measures = measures(criterion, result, figures);
        if measures.is_empty() {
            measures.push(Measure::new("The findings give the limit.", None));
        }
        // A finding that names none of a criterion's limits counts against all of them.
        let (named, unnamed): (Vec<&Finding>, Vec<&Finding>) =
            findings.into_iter().partition(|finding| measures.iter().any(|own| own.is_named_by(finding)));
        for measure in measures {
            let own = named.iter().filter(|finding| measure.is_named_by(finding));
            let findings: Vec<_> = own.chain(&unnamed).copied().collect();
            if measure.result.is_some() || measure.gap.is_some() || !findings.is_empty() {
                let verdict = verdict(result, &measure, &findings);
                rows.push(Row { criterion, measure, findings, verdict });
            }
        }
    }
    rows
}

fn verdict(result: &RunResult, measure: &Measure, findings: &[&Finding]) -> Verdict {
    let worst = findings.iter().map(|finding| finding.status).max().unwrap_or(Status::Pass);
    if worst == Status::Warn && result.plan.strict && result.overall_status == Status::Fail {
        Verdict::Fail
    } else if worst > Status::Pass {
        Verdict::of_status(worst)
    } else if findings.iter().any(|finding| finding.own_status() > Status::Pass) {
        Verdict::Waived
    } else if measure.result.is_none() {
        Verdict::NotTested
    } else if measure.gap.is_some() || !result.complete || findings.iter().any(|own| leaves_a_gap(own)) {
        Verdict::PartlyTested
    } else {
        Verdict::Pass
    }
}

fn measures(criterion: Criterion, result: &RunResult, figures: &[NamedFigure]) -> Vec<Measure> {
    match criterion {
        Criterion::Specification => Vec::from_iter(limits::specification(result)),
        Criterion::MinScore => Vec::from_iter(limits::min_score(result)),
        Criterion::MinBusbw => Vec::from_iter(limits::min_busbw(result)),
        Criterion::MinFlops => limits::min_flops(result),
        Criterion::Floor => limits::floors(result, figures),
        Criterion::Baseline => Vec::from_iter(limits::baseline(result)),
        Criterion::MaxPower => Vec::from_iter(limits::max_power(result)),
        Criterion::SoundLimits => {
            vec![Measure::new("Each limit can be checked, and is in the right unit.", None)]
        }
        Criterion::Script => Vec::from_iter(limits::script(result)),
        Criterion::EveryNode => vec![built_in::every_node(result)],
        Criterion::EveryTest => vec![built_in::every_test(result)],
        Criterion::RightResults => vec![built_in::right_results(result)],
        Criterion::NoCrash => vec![built_in::no_crash(result)],
        Criterion::NoSlowPart => vec![built_in::no_slow_part(result)],
        Criterion::Fabric => vec![built_in::fabric(result)],
        Criterion::NvlinkDomains => vec![built_in::nvlink_domains(result)],
        Criterion::GpuHealth => vec![built_in::gpu_health(result)],
        Criterion::NetworkHealth => vec![built_in::network_health(result)],
        Criterion::RatedSpeed => vec![built_in::rated_speed(result)],
        Criterion::PublishedSpeed => vec![built_in::published_speed(result)],
        Criterion::Scaling => vec![built_in::scaling(result)],
        Criterion::Soak => vec![built_in::soak(result)],
        Criterion::SteadySetup => vec![built_in::steady_setup(result)],
    }
}
