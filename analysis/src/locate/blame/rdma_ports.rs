//! Findings on an RDMA port that its loopback or its latency has not cleared.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::CulpritKind;

use super::summary::RetestSummary;
use crate::evidence::Findings;

pub(super) fn report(findings: &mut Findings, name: String, node: &NodeName, summary: &RetestSummary) {
    let code = summary.slow_device_code;
    let advice = if code == Code::SlowGpudirect {
        " The port is as fast as its peers in the host's memory, so look at the PCIe path between it and its GPU, \
         and at ACS."
    } else {
        ""
    };
    let message = format!("{name} {}.{advice}", summary.what);
    if summary.ruling.is_confirmed() && (summary.failure.is_some() || summary.can_fail_for_speed) {
        findings.blame(summary.culprit(CulpritKind::Rail, name, node, code, &message));
    } else {
        findings.note(Status::Warn, code, &message, vec![node.clone()]);
    }
}
