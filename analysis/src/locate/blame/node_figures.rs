//! Findings on a node that a figure of its memory or of its script has not cleared.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Culprit, CulpritKind};

use super::summary::RetestSummary;
use crate::evidence::Findings;

pub(super) fn report(findings: &mut Findings, node: &NodeName, summary: &RetestSummary) {
    let code = summary.slow_device_code;
    let advice = if code == Code::SlowHostMemory && summary.failure.is_none() {
        " Look for a DIMM that is missing, disabled or slower than the others, and for other users of the memory."
    } else {
        ""
    };
    let message = format!("{node} {}.{advice}", summary.what);
    if !summary.ruling.is_confirmed() {
        return findings.note(Status::Warn, code, &message, vec![node.clone()]);
    }
    let culprit = summary.culprit(CulpritKind::Node, node.to_string(), node, code, &message);
    let has_failed_script = code == Code::SlowScript && summary.failure.is_some();
    findings.blame(if has_failed_script { Culprit { code: Code::ScriptFailed, ..culprit } } else { culprit });
}
