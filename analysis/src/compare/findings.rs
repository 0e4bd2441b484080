//! What the later run found and blamed that the earlier one did not.

use std::collections::{BTreeSet, HashMap, HashSet};

use fleetramp_model::comparison::{StatusChange, Trend};
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, RunResult};

use super::blame::only_in;
use super::changes::Changes;

/// Lists the new findings and culprits. Each new culprit and each new failure is a regression, even in a
/// fleet that had failed already. A new warning is not, since a large healthy fleet has some in every run.
pub(super) fn compare(before: &RunResult, after: &RunResult, changes: &mut Changes) {
    changes.new_culprits = only_in(after, before).cloned().collect();
    changes.new_findings = new_findings(before, after, &changes.new_culprits);

    // A node that has come to fail is among the statuses already, and so is a run that has.
    let had_not_failed: HashSet<_> =
        before.nodes.iter().filter(|node| node.status != Status::Fail).map(|node| &node.name).collect();
    let mut listed = HashSet::new();
    for culprit in &changes.new_culprits {
        let is_in_its_nodes_status =
            culprit.kind.is_inside_a_node() && culprit.nodes.iter().all(|node| had_not_failed.contains(node));
        if !is_in_its_nodes_status && listed.insert((culprit.kind, &culprit.name)) {
            changes.statuses.push(regression(format!("{} {}", culprit.kind, culprit.name), "not blamed"));
        }
    }
    if before.overall_status == Status::Fail {
        let blaming: HashSet<_> =
            after.culprits.iter().map(|culprit| (culprit.code, &culprit.nodes)).collect();
        let failures = changes.new_findings.iter().filter(|finding| {
            finding.status == Status::Fail && !blaming.contains(&(finding.code, &finding.nodes))
        });
        let codes: BTreeSet<_> = failures.map(|finding| finding.code).collect();
        changes
            .statuses
            .extend(codes.into_iter().map(|code| regression(code.to_string(), "no such failure")));
    }
}

fn regression(name: String, before: &str) -> StatusChange {
    StatusChange { name, before: before.into(), after: Status::Fail.to_string(), trend: Trend::Worse }
}

/// A finding is new if it holds its code against some node, or against the run, more gravely than any finding
/// of the earlier run did. So is the evidence against a new culprit, whatever its node had before.
fn new_findings(before: &RunResult, after: &RunResult, new_culprits: &[Culprit]) -> Vec<Finding> {
    let mut known: HashMap<_, Status> = HashMap::new();
    for finding in &before.findings {
        for subject in subjects(finding) {
            let status = known.entry(subject).or_insert(finding.status);
            *status = finding.status.max(*status);
        }
    }
    let new_evidence: HashSet<_> = new_culprits.iter().map(|culprit| &culprit.evidence).collect();
    let is_new = |finding: &&Finding| {
        let is_graver = |subject| finding.status > known.get(&subject).copied().unwrap_or(Status::Pass);
        subjects(finding).into_iter().any(is_graver) || new_evidence.contains(&finding.message)
    };
    after.findings.iter().filter(is_new).cloned().collect()
}

fn subjects(finding: &Finding) -> Vec<(Code, Option<&NodeName>)> {
    if finding.nodes.is_empty() {
        return vec![(finding.code, None)];
    }
    finding.nodes.iter().map(|node| (finding.code, Some(node))).collect()
}
