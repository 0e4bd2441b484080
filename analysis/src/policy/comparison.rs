//! The site's policy in a comparison of two runs.

use std::collections::BTreeSet;

use fleetramp_model::comparison::{Comparison, StatusChange, Trend};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

use super::raise::is_as_designed;

/// Compares two runs as if neither had its `ignore` findings. The comparison fails, with or without `strict`,
/// if the later run has a `fail_on` finding where the earlier had none. Figures are compared as ever.
pub fn compare(mut runs: [RunResult; 2], strict: bool, fail_on: &[Code], ignore: &[Code]) -> Comparison {
    for run in runs.iter_mut().filter(|_| !ignore.is_empty()) {
        run.plan.ignore = ignore.to_vec();
        // A node that left its run has fewer figures, which the comparison deals with itself.
        super::lower::ignored_findings(run, true);
        run.settle_status();
    }
    let [before, after] = &runs;
    let mut comparison = crate::compare::compare(before, after, strict);
    for change in fail_on.iter().filter_map(|&code| newly_found(before, after, code)) {
        comparison.statuses.push(change);
        comparison.regressions += 1;
        comparison.overall_status = Status::Fail;
    }
    for (flag, codes) in [("--fail-on", fail_on), ("--ignore", ignore)] {
        if !codes.is_empty() {
            let words: Vec<_> = codes.iter().map(|code| code.word()).collect();
            comparison.notes.push(format!("The runs were compared under {flag} {}.", words.join(",")));
        }
    }
    comparison
}

fn newly_found(before: &RunResult, after: &RunResult, code: Code) -> Option<StatusChange> {
    let (then, now) = (places(before, code), places(after, code));
    let new: Vec<_> = now.difference(&then).collect();
    let nodes: Vec<_> = new.iter().copied().flatten().copied().collect();
    let name = if nodes.is_empty() { "the run".into() } else { fold(nodes) };
    (!new.is_empty()).then(|| StatusChange {
        name,
        before: format!("no {code}"),
        after: format!("{code}, which --fail-on fails"),
        trend: Trend::Worse,
    })
}

/// Returns the nodes that findings of this code name. `None` stands for a finding about the run as a whole.
fn places(run: &RunResult, code: Code) -> BTreeSet<Option<&NodeName>> {
    let mut places = BTreeSet::new();
    for finding in run.findings.iter().filter(|finding| finding.code == code && !is_as_designed(finding)) {
        if finding.nodes.is_empty() {
            places.insert(None);
        }
        places.extend(finding.nodes.iter().map(Some));
    }
    places
}
