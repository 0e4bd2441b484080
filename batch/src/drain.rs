//! The rules for taking a node out of service, and for putting it back.
//!
//! Many hooks may want to drain at once, and a batch system has no lock to offer them. So each drains
//! first and counts afterwards, and keeps its drain only once it has counted no more than the cap.
//! Whoever drained last sees all the others, so the cap holds.

use std::time::Duration;

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{one_line, shortened};
use tokio::time::sleep;

use crate::{BatchError, NodeState, System};

pub const PREFIX: &str = "fleetramp:";
const LEAST_CAP: usize = 2;
const LONGEST_REASON: usize = 200;
/// The drained nodes are counted this often, while others that went past the cap take their drains back.
const RECOUNTS: usize = 8;
const RECOUNT_AFTER: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Drained {
    Now,
    /// The node is drained already, with this reason, which is left as it is.
    Already(String),
    /// The node is out of service in another way, with this reason.
    LeftAlone(String),
    /// The cap allows only this many nodes to be out under our name.
    PastTheCap(usize),
}

/// Returns one line of ASCII, which every version of either system stores as it is.
pub fn reason(why: &str) -> String {
    let plain = |c: char| if c.is_ascii() && !"\"'\\`$".contains(c) { c } else { ' ' };
    let why = shortened(why, LONGEST_REASON).replace('…', "...").replace('×', "x").replace('→', "->");
    one_line(&format!("{PREFIX} {}", why.chars().map(plain).collect::<String>()))
}

/// A census has the nodes' states at one moment.
struct Census(Vec<NodeState>);

impl Census {
    fn of(&self, node: &NodeName) -> Result<&NodeState, BatchError> {
        let names: HostSet = self.0.iter().map(|state| state.name.clone()).collect();
        let found =
            names.position(node).and_then(|at| self.0.iter().find(|state| state.name == names.names()[at]));
        found.ok_or_else(|| BatchError(format!("the batch system has no node {node}")))
    }

    /// Returns the nodes that we drained. They are sorted, so that all who count agree on the order.
    fn ours(&self) -> Vec<&NodeName> {
        let is_ours = |state: &&NodeState| {
            (state.is_drained || state.is_otherwise_out) && state.reason.starts_with(PREFIX)
        };
        let mut ours: Vec<_> = self.0.iter().filter(is_ours).map(|state| &state.name).collect();
        ours.sort();
        ours
    }

    fn cap(&self, share_pct: f64) -> usize {
        LEAST_CAP.max((self.0.len() as f64 * share_pct / 100.0) as usize)
    }
}

/// `reason` comes from [`reason`].
pub async fn drain(
    system: &System,
    node: &NodeName,
    reason: &str,
    share_pct: f64,
) -> Result<Drained, BatchError> {
    let reason = system.as_kept(reason);
    let before = Census(system.nodes().await?);
    let (state, cap, earlier) = (before.of(node)?, before.cap(share_pct), before.ours());
    match state {
        NodeState { is_drained: true, reason, .. } => return Ok(Drained::Already(reason.clone())),
        NodeState { is_otherwise_out: true, reason, .. } => return Ok(Drained::LeftAlone(reason.clone())),
        _ if earlier.len() >= cap => return Ok(Drained::PastTheCap(cap)),
        _ => {}
    }
    // A call that timed out may still have taken effect.
    let written = system.drain(&state.name, reason).await;
    // It is taken back only straight after a count that shows it still ours.
    let mut failure = None;
    for recount in 1..=RECOUNTS {
        match system.nodes().await.map(Census) {
            Ok(now) => {
                let (own, ours) = (now.of(node)?, now.ours());
                let ahead =
                    ours.iter().filter(|other| earlier.contains(other) || **other < &own.name).count();
                if !ours.contains(&&own.name) {
                    written?;
                    return if own.is_drained {
                        Ok(Drained::Already(own.reason.clone()))
                    } else {
                        Err(BatchError("the drain did not take effect".into()))
                    };
                } else if ours.len() <= cap {
                    return Ok(Drained::Now);
                } else if own.reason != reason {
                    return Ok(Drained::Already(own.reason.clone()));
                } else if ahead >= cap || recount == RECOUNTS || failure.is_some() {
                    return system.undrain(&own.name).await.map(|()| Drained::PastTheCap(cap));
                }
            }
            Err(error) => failure = Some(error.0),
        }
        sleep(RECOUNT_AFTER).await;
    }
    Err(BatchError(format!(
        "it may be drained, and the count afterwards failed: {}",
        failure.unwrap_or_default()
    )))
}

/// Lifts a drain that still has exactly this reason of ours. Returns whether there was one.
pub async fn resume(system: &System, node: &NodeName, reason: &str) -> Result<bool, BatchError> {
    let census = Census(system.nodes().await?);
    let state = census.of(node)?;
    let is_ours = state.is_drained && state.reason == system.as_kept(reason) && reason.starts_with(PREFIX);
    if is_ours {
        system.undrain(&state.name).await?;
    }
    Ok(is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_one_short_line_of_plain_text() {
        assert_eq!(reason("2 × \"x\"\n$(y) 90 °C"), "fleetramp: 2 x x (y) 90 C");
        assert_eq!(reason(&"é".repeat(999)), "fleetramp: ...");
    }

    #[test]
    fn the_cap_is_a_share_of_the_cluster_and_at_least_two() {
        let node = NodeState {
            name: "n".parse().unwrap(),
            is_drained: false,
            is_otherwise_out: false,
            reason: String::new(),
        };
        assert_eq!([3, 59, 60, 1000].map(|count| Census(vec![node.clone(); count]).cap(5.0)), [2, 2, 3, 50]);
    }
}
