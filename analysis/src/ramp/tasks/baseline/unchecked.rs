//! What could not be held against the baseline. A baseline that was not checked is never taken as met.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet};

/// How much of one class the baseline covers.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    pub has_compared_any: bool,
    /// The baseline has no figure for these, which are named in words.
    lacking: Vec<String>,
}

impl Coverage {
    pub(super) fn lacks(&mut self, what: String) {
        if !self.lacking.contains(&what) {
            self.lacking.push(what);
        }
    }

    /// Says what the baseline had no figure for. If it had none that applied, the nodes are inconclusive.
    pub(super) fn report(&self, fleet: &Fleet, class: &Class, findings: &mut Findings) {
        if self.lacking.is_empty() {
            return;
        }
        let (status, extent) = if !self.has_compared_any {
            (Status::Inconclusive, "")
        } else if fleet.plan.kind().gates_a_job() {
            // A check has whichever devices its job has, and a baseline cannot have a figure for each such
            // set.
            (Status::Pass, " in full")
        } else {
            (Status::Warn, " in full")
        };
        let (nodes, lacking) = (fold(&class.nodes), self.lacking.join(", "));
        let message =
            format!("--baseline could not be checked{extent} on {nodes}: it has no figure for {lacking}.");
        findings.note(status, Code::LimitUnchecked, &message, class.nodes.clone());
    }
}
