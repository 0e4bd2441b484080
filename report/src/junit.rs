//! A result as JUnit XML, for CI servers: one case for the run, and one for each node.
//!
//! `inconclusive` is an error and not a skip, which a server would show as green.

use std::collections::HashMap;

use fleetramp_model::finding::{Finding, Status};
use fleetramp_model::result::RunResult;
use fleetramp_model::text::{one_line, shortened};
use maud::{Markup, html};

use crate::{details, tables};

/// A finding that names every node would otherwise be repeated in full for each.
const MOST_OF_A_NODES_MESSAGE: usize = 400;

struct Case<'a> {
    name: &'a str,
    class: &'static str,
    status: Status,
    summary: Option<String>,
    findings: Vec<&'a Finding>,
}

pub fn render(result: &RunResult) -> String {
    let mut by_node: HashMap<_, Vec<_>> = HashMap::new();
    for finding in &result.findings {
        for node in &finding.nodes {
            by_node.entry(node).or_default().push(finding);
        }
    }
    let run = Case {
        name: result.kind.word(),
        class: "fleetramp.run",
        status: result.overall_status,
        summary: Some(details::verdict_sentence(result)),
        findings: result.findings.iter().collect(),
    };
    // A node that --require or --allow-missing let go does not hold a good run against itself.
    let excused: HashMap<_, _> =
        result.coverage.skipped.iter().map(|node| (node.name.as_str(), &node.reason)).collect();
    let excuse = |case: &Case| {
        excused.get(case.name).filter(|_| case.summary.is_none() && result.overall_status <= Status::Warn)
    };
    let nodes = result.nodes.iter().map(|node| Case {
        name: node.name.as_str(),
        class: "fleetramp.nodes",
        status: if result.plan.strict && node.status == Status::Warn { Status::Fail } else { node.status },
        summary: None,
        findings: by_node.remove(&node.name).unwrap_or_default(),
    });
    let cases: Vec<_> = [run].into_iter().chain(nodes).collect();
    let having = |status| cases.iter().filter(|case| case.status == status && excuse(case).is_none()).count();
    let (failures, errors) = (having(Status::Fail), having(Status::Inconclusive));
    let skipped = cases.iter().filter_map(excuse).count();
    let time = format!("{:.3}", result.timeline.last().map_or(0.0, |last| last.start_s + last.duration_s));
    let name = format!("fleetramp {}{}", result.kind, if result.simulated { " (simulated)" } else { "" });
    let properties = [
        ("ramp_run_id", Some(result.ramp_run_id.to_string())),
        ("overall_status", Some(result.overall_status.to_string())),
        ("scalability_score", result.scalability_score.map(|score| format!("{score:.1}"))),
        ("simulated", Some(result.simulated.to_string())),
    ];
    let document = html! {
        testsuites name="fleetramp" tests=(cases.len()) failures=(failures) errors=(errors) time=(time) { "\n"
            testsuite name=(name) tests=(cases.len()) failures=(failures) errors=(errors) skipped=(skipped) time=(time)
                timestamp=(one_line(&result.run_at_utc).trim_end_matches('Z')) { "\n"
                properties {
                    @for (name, value) in properties { @if let Some(value) = value { property name=(name) value=(value) {} } }
                } "\n"
                @for case in &cases {
                    testcase name=(case.name) classname=(case.class) {
                        @match excuse(case) {
                            Some(reason) => skipped message=(one_line(reason)) {},
                            None => (case.outcome()),
                        }
                    } "\n"
                }
            } "\n"
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", document.into_string())
}

impl Case<'_> {
    fn outcome(&self) -> Markup {
        let most = if self.summary.is_some() { usize::MAX } else { MOST_OF_A_NODES_MESSAGE };
        let told = |finding: &Finding| shortened(&one_line(&finding.message), most);
        let line = |finding: &&Finding| {
            format!("{} [{}] {}\n", tables::weight(finding), finding.code, told(finding))
        };
        let lines: String = self.findings.iter().map(line).collect();
        let worst = self.findings.first();
        let code = worst.map_or(self.status.word(), |finding| finding.code.word());
        let message = self.summary.as_deref().map(one_line).or(worst.map(|finding| told(finding)));
        let message = message.unwrap_or_else(|| "It was not measured in full.".into());
        html! {
            @match self.status {
                Status::Fail => failure type=(code) message=(message) { (lines) },
                Status::Inconclusive => error type=(code) message=(message) { (lines) },
                Status::Pass | Status::Warn => @if !lines.is_empty() { system-out { (lines) } },
            }
        }
    }
}
