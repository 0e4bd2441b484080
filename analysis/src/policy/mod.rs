//! The site's policy: `--fail-on` raises findings to failures, and `--ignore` lowers them to information.
//!
//! It is applied to a finished result, so that ramps, checks and imports follow it alike. The statuses of
//! nodes and devices, the culprits and the two host lists change with the findings. The only thing that a run
//! does differently is to keep testing a node whose fault is ignored, so that the fault hides no other.

mod comparison;
mod lower;
mod raise;
mod strategy;

use std::collections::BTreeSet;

use fleetramp_model::finding::{Finding, Status};
use fleetramp_model::hostlist::{expand, fold};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

pub use self::comparison::compare;
pub(crate) use self::strategy::UnderPolicy;
use crate::judge::slips;
pub use crate::judge::slips::in_plan as implausible_limits;

/// Completes a result: it notes the limits that look like slips, and applies the policy of the result's plan.
pub(crate) fn finish(result: &mut RunResult) {
    for finding in slips::findings(result) {
        if result.findings.iter().all(|known| !known.message.starts_with(&finding.message)) {
            result.findings.push(finding);
        }
    }
    // Nodes leave a run at their first failure. Only a run that ignored the code itself has kept them in.
    let were_culprits_kept_in = result.imported.is_empty() || result.is_of_logs();
    apply(result, were_culprits_kept_in);
}

fn apply(result: &mut RunResult, were_culprits_kept_in: bool) {
    lower::ignored_findings(result, were_culprits_kept_in);
    raise::chosen_findings(result);
    result.settle_status();
}

/// Gives the finding another status, and has it say which flag did so.
fn restate(finding: &mut Finding, status: Status, flag: &str) {
    let message = format!("{} It was {}, and is changed by {flag}.", finding.message, word(finding.status));
    *finding = Finding {
        status_before_policy: Some(finding.own_status()),
        ..Finding::new(status, finding.code, &message, std::mem::take(&mut finding.nodes))
    };
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Pass => "information",
        Status::Warn => "a warning",
        Status::Inconclusive => "inconclusive",
        Status::Fail => "a failure",
    }
}

/// Edits the list of healthy nodes, and makes the list of excluded ones again from the culprits.
fn update_host_lists(result: &mut RunResult, edit: impl FnOnce(&mut BTreeSet<NodeName>)) {
    let mut healthy = expand(&result.healthy_nodes).unwrap_or_default().into_iter().collect();
    edit(&mut healthy);
    result.healthy_nodes = fold(&healthy);
    result.exclude_nodes =
        fold(result.culprits.iter().flat_map(|culprit| &culprit.nodes).collect::<BTreeSet<_>>());
}
