//! In Kubernetes, a drain is a taint that keeps new pods off the node, with a condition that says why.
//!
//! A cordon has no owner, so lifting ours could lift an administrator's. A taint has a key, and ours is the only
//! one that we touch. The account needs to list and patch `nodes`, and to patch `nodes/status`.

mod api;

use fleetramp_model::name::NodeName;
use serde_json::{Value, json};

use self::api::{Api, Failure};
use crate::{BatchError, NodeState};

/// This is the key of the taint, and of the annotation that has its reason.
const KEY: &str = "fleetramp/unhealthy";
const CONDITION: &str = "FleetrampUnhealthy";
const NODES: &str = "/api/v1/nodes";
const NODES_IN_A_PAGE: &str = "250";
/// The kubelet and the controllers write to a node too.
const MOST_TRIES: usize = 5;

#[derive(Debug, Clone)]
pub struct Kubernetes(Api);

impl Kubernetes {
    /// Returns `None` outside a pod.
    pub fn of_this_pod() -> Option<Self> {
        Api::of_this_pod().map(Self)
    }

    /// Returns a list of the nodes with their names and labels, in the form of `kubectl get nodes -o json`.
    pub fn labelled_nodes(&self) -> Result<String, BatchError> {
        let labelled = |node: &Value| {
            Some(
                json!({"metadata": {"name": node["metadata"]["name"], "labels": node["metadata"]["labels"]}}),
            )
        };
        Ok(json!({"items": self.each_node(labelled)?}).to_string())
    }

    pub(crate) fn nodes(&self) -> Result<Vec<NodeState>, BatchError> {
        self.each_node(|node| {
            Some(NodeState {
                name: node["metadata"]["name"].as_str()?.parse().ok()?,
                is_drained: taints_of(node).any(is_ours),
                // A cordon is no obstacle, since nodes are cordoned in order to be tested.
                is_otherwise_out: false,
                reason: node["metadata"]["annotations"][KEY].as_str().unwrap_or_default().into(),
            })
        })
    }

    /// Marks the node with this reason, or clears it.
    pub(crate) fn mark(&self, node: &NodeName, reason: Option<&str>) -> Result<(), BatchError> {
        self.taint(node, reason)?;
        Ok(self.set_condition(node, reason)?)
    }

    /// Clears the condition of a node whose taint an administrator has taken off.
    pub fn follow_the_taint(&self, name: &NodeName) -> Result<(), BatchError> {
        let node = self.node(name)?;
        let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        let is_set =
            conditions.any(|condition| condition["type"] == CONDITION && condition["status"] == "True");
        if is_set && !taints_of(&node).any(is_ours) {
            self.set_condition(name, None)?;
        }
        Ok(())
    }

    /// It lists the one node, which spares the account the right to get nodes.
    fn node(&self, name: &NodeName) -> Result<Value, Failure> {
        Ok(self.0.get(NODES, &[("fieldSelector", &format!("metadata.name={name}"))])?["items"][0].clone())
    }

    fn set_condition(&self, node: &NodeName, reason: Option<&str>) -> Result<(), Failure> {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let (status, word) = if reason.is_some() { ("True", "CheckFailed") } else { ("False", "Cleared") };
        let condition = json!({
            "type": CONDITION, "status": status, "reason": word, "message": reason.unwrap_or_default(),
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        });
        self.0.patch(&format!("{NODES}/{node}/status"), &json!({"status": {"conditions": [condition]}}))
    }

    /// The whole list of taints is written, so the patch holds only if the node is still as it was read.
    fn taint(&self, name: &NodeName, reason: Option<&str>) -> Result<(), Failure> {
        for _ in 0..MOST_TRIES {
            let node = &self.node(name)?;
            let mut taints: Vec<_> = taints_of(node).filter(|taint| !is_ours(taint)).cloned().collect();
            taints.extend(reason.map(|_| json!({"key": KEY, "effect": "NoSchedule"})));
            let metadata =
                json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {KEY: reason}});
            match self
                .0
                .patch(&format!("{NODES}/{name}"), &json!({"metadata": metadata, "spec": {"taints": taints}}))
            {
                Err(Failure::Conflict) => {}
                ended => return ended,
            }
        }
        Err(Failure::Conflict)
    }

    /// Reads the nodes a page at a time, since those of a large cluster come to hundreds of megabytes.
    fn each_node<T>(&self, take: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>, BatchError> {
        let (mut taken, mut next) = (Vec::new(), String::new());
        loop {
            let page = self.0.get(NODES, &[("limit", NODES_IN_A_PAGE), ("continue", &next)])?;
            taken.extend(page["items"].as_array().into_iter().flatten().filter_map(&take));
            next = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            if next.is_empty() {
                return Ok(taken);
            }
        }
    }
}

fn taints_of(node: &Value) -> impl Iterator<Item = &Value> {
    node["spec"]["taints"].as_array().into_iter().flatten()
}

fn is_ours(taint: &Value) -> bool {
    taint["key"] == KEY
}
