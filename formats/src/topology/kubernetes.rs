//! The labels in `kubectl get nodes -o json` can describe a tree of switches.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::name::NodeName;
use fleetramp_model::text::one_line;
use fleetramp_model::topology::{Leaf, Switch, SwitchCable, Topology};
use serde::Deserialize;

use crate::LineError;

/// Each scheme has its labels from the leaf upwards, and a cluster may lack some of them. They are our own,
/// Topograph's present and earlier ones, those of EKS and those of GKE.
const SCHEMES: [(&str, &[&str]); 5] = [
    ("fleetramp/", &["leaf", "spine", "core"]),
    ("fabric.topograph.run/tier-", &["0", "1", "2", "3"]),
    ("network.topology.nvidia.com/", &["leaf", "block", "spine", "core", "datacenter"]),
    ("topology.k8s.aws/network-node-layer-", &["4", "3", "2", "1"]),
    ("cloud.google.com/gce-topology-", &["subblock", "block"]),
];

#[derive(Deserialize)]
struct NodeList {
    items: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: NodeName,
    labels: Option<BTreeMap<String, String>>,
}

impl Node {
    /// Returns its switches from the leaf upwards, each with its label's place in the scheme.
    fn switches(&self, (prefix, tiers): (&str, &[&str])) -> Vec<(usize, String)> {
        let value = |tier| {
            self.metadata.labels.as_ref()?.get(&format!("{prefix}{tier}")).filter(|value| !value.is_empty())
        };
        tiers.iter().enumerate().filter_map(|(place, tier)| Some((place, one_line(value(tier)?)))).collect()
    }
}

pub(super) fn is_its_output(text: &str) -> bool {
    text.trim_start().starts_with('{') && text.contains("\"items\"")
}

pub(super) fn read(text: &str) -> Result<Topology, LineError> {
    let problem = "no node has a label that names its switch, such as fleetramp/leaf or Topograph's";
    read_if_labelled(text)?.ok_or_else(|| LineError { line: 1, problem: problem.into() })
}

/// Returns `None` if no node has a label of a known scheme.
pub fn read_if_labelled(text: &str) -> Result<Option<Topology>, LineError> {
    let NodeList { items: nodes } = serde_json::from_str(text).map_err(|error| LineError {
        line: error.line(),
        problem: format!("it is no list of nodes: {error}"),
    })?;
    let Some(scheme) =
        SCHEMES.into_iter().find(|&scheme| nodes.iter().any(|node| !node.switches(scheme).is_empty()))
    else {
        return Ok(None);
    };
    let (mut topology, mut positions) = (Topology::default(), BTreeMap::new());
    let (mut leaves, mut cables) = (BTreeMap::<u32, Vec<NodeName>>::new(), BTreeSet::new());
    let mut names = BTreeSet::new();
    for node in &nodes {
        let mut path = Vec::new();
        for (place, value) in node.switches(scheme) {
            path.push(*positions.entry((place, value.clone())).or_insert_with(|| {
                // Two tiers may both have a switch called 1.
                let name =
                    if names.insert(value.clone()) { value } else { format!("{}-{value}", scheme.1[place]) };
                topology.switches.push(Switch { name, ..Switch::default() });
                topology.switches.len() as u32 - 1
            }));
        }
        if let Some(&leaf) = path.first() {
            leaves.entry(leaf).or_default().push(node.metadata.name.clone());
        }
        cables.extend(path.windows(2).map(|ends| (ends[0], ends[1])));
    }
    for (leaf, nodes) in leaves {
        topology.leaves.push(Leaf {
            name: topology.switches[leaf as usize].name.clone(),
            nodes,
            cables: Vec::new(),
        });
    }
    let cable = |(near, far)| SwitchCable { near, far, near_port: None, far_port: None, rate: None };
    topology.switch_cables = cables.into_iter().map(cable).collect();
    Ok(Some(topology))
}

#[cfg(test)]
mod tests {
    use fleetramp_model::hostlist::fold;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_deepest_layer_is_the_leaf_and_a_node_without_labels_is_left_out() {
        let node = |name: &str, leaf: &str| {
            let labels = json!({"topology.k8s.aws/network-node-layer-3": leaf, "topology.k8s.aws/network-node-layer-2": "a"});
            json!({"metadata": {"name": name, "labels": labels}})
        };
        let items =
            [node("n1", "a"), node("n2", "b"), node("n3", "a"), json!({"metadata": {"name": "head"}})];
        let topology = super::super::read(&json!({"kind": "List", "items": items}).to_string()).unwrap();
        let leaves: Vec<_> =
            topology.leaves.iter().map(|leaf| format!("{} {}", leaf.name, fold(&leaf.nodes))).collect();
        assert_eq!(
            (leaves, topology.switches.len(), topology.switch_cables.len()),
            (vec!["a n[1,3]".into(), "b n2".into()], 3, 2)
        );
        assert!(
            read(r#"{"items": [{"metadata": {"name": "n1"}}]}"#)
                .unwrap_err()
                .problem
                .contains("no node has a label")
        );
    }
}
