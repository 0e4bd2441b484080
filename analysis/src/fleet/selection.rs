//! `--require` leaves out the nodes that do not match it.

use fleetramp_model::plan::Plan;
use fleetramp_model::roster::{Roster, Skipped};

/// Takes the nodes that do not meet `--require` out of the roster, and returns them. A node that cannot be
/// checked is not returned: it joins the roster's skipped nodes, and so counts as missing.
pub(super) fn remove_ineligible(plan: &Plan, roster: &mut Roster) -> Vec<Skipped> {
    let mut ineligible = Vec::new();
    let Some(requirement) = &plan.require else { return ineligible };
    for node in std::mem::take(&mut roster.nodes) {
        match requirement.check(node.hardware()) {
            Err(mismatch) if plan.idle_node() != Some(&node.name) => {
                let reason = format!("it does not meet --require ({})", mismatch.reasons.join("; "));
                let list = if mismatch.is_certain { &mut ineligible } else { &mut roster.skipped };
                list.push(Skipped { name: node.name, reason });
            }
            Ok(_) | Err(_) => roster.nodes.push(node),
        }
    }
    ineligible
}
