//! Slurm's trees and blocks, as `topology.conf`, `topology.yaml` and `scontrol show topology` give them.

use std::collections::HashMap;

use fleetramp_model::hostlist::{MAX_HOSTS, expand};
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::topology::{Block, Leaf, Switch, SwitchCable, Topology};
use serde::Deserialize;

use crate::LineError;
use crate::text::content_lines;

/// A rail-optimised fabric lists each node under several leaves.
const MAX_ENTRIES: usize = 16 * MAX_HOSTS;

#[derive(Default)]
struct Builder {
    topology: Topology,
    positions: HashMap<String, u32>,
    entries: usize,
}

impl Builder {
    fn expand(&mut self, list: &str) -> Result<Vec<NodeName>, String> {
        let names = expand(list).map_err(|error| format!("in {:?}, {error}", shortened(list, 60)))?;
        self.entries += names.len();
        if self.entries > MAX_ENTRIES {
            return Err(format!("the file lists more than {MAX_ENTRIES} nodes and switches"));
        }
        Ok(names)
    }

    fn position_of(&mut self, name: &str) -> u32 {
        let switches = &mut self.topology.switches;
        *self.positions.entry(name.into()).or_insert_with(|| {
            switches.push(Switch { name: name.into(), ..Switch::default() });
            switches.len() as u32 - 1
        })
    }

    /// `scontrol` lists all the nodes below a higher switch too, so only a switch without children is a leaf.
    fn add_switch(&mut self, name: &str, children: Option<&str>, nodes: Option<&str>) -> Result<(), String> {
        let name = one_line(name);
        let far = self.position_of(&name);
        if let Some(children) = children {
            for child in self.expand(children)? {
                let near = self.position_of(child.as_str());
                let cable = SwitchCable { near, far, near_port: None, far_port: None, rate: None };
                self.topology.switch_cables.push(cable);
            }
        } else if let Some(nodes) = nodes {
            let nodes = self.expand(nodes)?;
            self.topology.leaves.push(Leaf { name, nodes, cables: Vec::new() });
        }
        Ok(())
    }

    fn add_block(&mut self, name: &str, nodes: &str) -> Result<(), String> {
        let nodes = self.expand(nodes)?;
        self.topology.blocks.push(Block { name: one_line(name), nodes });
        Ok(())
    }

    /// Without a tree, the blocks are all that is known of which nodes are near each other, so they are the leaves.
    fn finish(mut self) -> Result<Topology, LineError> {
        if self.topology.leaves.is_empty() {
            let as_leaf = |block: &Block| Leaf {
                name: block.name.clone(),
                nodes: block.nodes.clone(),
                cables: Vec::new(),
            };
            self.topology.leaves = self.topology.blocks.iter().map(as_leaf).collect();
        }
        if self.topology.leaves.is_empty() {
            let problem =
                "no switch has nodes; expected a tree or blocks, such as SwitchName=leaf1 Nodes=gpu[1-32]";
            return Err(LineError { line: 1, problem: problem.into() });
        }
        Ok(self.topology)
    }
}

pub(super) fn read_conf(text: &str) -> Result<Topology, LineError> {
    let mut builder = Builder::default();
    for (line, content) in joined_lines(text) {
        add_line(&mut builder, &content).map_err(|problem| LineError { line, problem })?;
    }
    builder.finish()
}

fn add_line(builder: &mut Builder, content: &str) -> Result<(), String> {
    let (mut switch, mut block, mut children, mut nodes) = (None, None, None, None);
    for word in content.split_whitespace() {
        let (key, value) = word.split_once('=').unwrap_or(("", word));
        let value = Some(value.trim_matches('"'));
        match key.to_ascii_lowercase().as_str() {
            "switchname" => switch = value,
            "blockname" => block = value,
            "switches" => children = value,
            "nodes" => nodes = value,
            // It is several blocks together, each of which has a line of its own.
            "aggregatedblock" => return Ok(()),
            "linkspeed" | "level" | "blockindex" | "blocksize" | "blocksizes" => {}
            _ => {
                return Err(format!(
                    "{:?} is not part of Slurm's topology.conf; expected SwitchName=NAME Nodes=HOSTLIST, \
                     topology.yaml, or the output of ibnetdiscover",
                    shortened(word, 60)
                ));
            }
        }
    }
    match (switch, block, nodes) {
        (Some(name), ..) => builder.add_switch(name, children, nodes),
        (None, Some(name), Some(nodes)) => builder.add_block(name, nodes),
        (None, None, Some(_)) => Err("Nodes= needs a SwitchName= or BlockName= on its line".into()),
        (None, _, None) => Ok(()),
    }
}

/// Slurm continues a line that ends in a backslash, and allows spaces around `=`.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (number, content) in content_lines(text) {
        let content = content.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        match lines.last_mut() {
            Some((_, last)) if last.ends_with('\\') => {
                last.pop();
                last.push_str(&content);
            }
            _ => lines.push((number, content)),
        }
    }
    lines
}

/// One of the topologies of `topology.yaml`. Flat ones, rings and tori have neither a tree nor blocks.
#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
}

#[derive(Deserialize)]
struct Tree {
    switches: Vec<TreeSwitch>,
}

#[derive(Deserialize)]
struct TreeSwitch {
    switch: String,
    children: Option<String>,
    nodes: Option<String>,
}

#[derive(Deserialize)]
struct Blocks {
    blocks: Vec<NamedBlock>,
}

#[derive(Deserialize)]
struct NamedBlock {
    block: String,
    nodes: Option<String>,
}

/// The file is a list, and each of its entries starts with the key `topology`.
pub(super) fn is_yaml(text: &str) -> bool {
    content_lines(text).any(|(_, line)| line.trim_start_matches(['-', ' ', '\t']).starts_with("topology:"))
}

/// Takes the default topology's tree and blocks. Where it lacks one of them, it takes the first that has it.
pub(super) fn read_yaml(text: &str) -> Result<Topology, LineError> {
    let mut all: Vec<Named> = serde_saphyr::from_str(text).map_err(|error| LineError {
        line: error.location().map_or(1, |location| location.line() as usize),
        problem: format!(
            "this is not Slurm's topology.yaml: {}",
            shortened(&one_line(&error.without_snippet().to_string()), 200)
        ),
    })?;
    all.sort_by_key(|named| !named.cluster_default);
    let on_line_of = |name: &str, problem| {
        let line = content_lines(text).find(|(_, line)| line.ends_with(name)).map_or(1, |(number, _)| number);
        LineError { line, problem }
    };
    let mut builder = Builder::default();
    for own in all.iter().find_map(|named| named.tree.as_ref()).iter().flat_map(|tree| &tree.switches) {
        let added = builder.add_switch(&own.switch, own.children.as_deref(), own.nodes.as_deref());
        added.map_err(|problem| on_line_of(&own.switch, problem))?;
    }
    for own in all.iter().find_map(|named| named.block.as_ref()).iter().flat_map(|all| &all.blocks) {
        if let Some(nodes) = &own.nodes {
            builder.add_block(&own.block, nodes).map_err(|problem| on_line_of(&own.block, problem))?;
        }
    }
    builder.finish()
}

#[cfg(test)]
mod tests {
    use fleetramp_model::hostlist::fold;
    use fleetramp_model::topology::SwitchGraph;

    use crate::topology::read;

    fn leaves(text: &str) -> Vec<String> {
        read(text).unwrap().leaves.iter().map(|leaf| format!("{} {}", leaf.name, fold(&leaf.nodes))).collect()
    }

    #[test]
    fn the_three_forms_of_a_tree_give_the_same_topology() {
        let conf = "SwitchName=top Switches=l[1-2]\nswitchname = l1 Nodes=a[1-2],b LinkSpeed=100 # east\n\
                    SwitchName=l2 \\\n  Nodes=b,c";
        let shown = "SwitchName=top Level=1 LinkSpeed=1 Nodes=a[1-2],b,c Switches=l[1-2]\n\
                     SwitchName=l1 Level=0 LinkSpeed=1 Nodes=a[1-2],b\nSwitchName=l2 Level=0 LinkSpeed=1 Nodes=b,c";
        let yaml = "---\n- topology: other\n  tree:\n    switches:\n      - switch: x\n        nodes: z\n\
                    - topology: main\n  cluster_default: true\n  tree:\n    switches:\n      - switch: top\n        \
                    children: l[1-2]\n      - switch: l1\n        nodes: a[1-2],b # east\n      - switch: l2\n        \
                    nodes: \"b,c\"\n- topology: any\n  flat: true\n";
        assert_eq!(leaves(conf), ["l1 a[1-2],b", "l2 b,c"]);
        assert_eq!([read(shown), read(yaml)], [read(conf), read(conf)]);
    }

    #[test]
    fn a_tree_of_three_levels_has_a_pod_for_each_middle_switch() {
        let text = "SwitchName=top Switches=east,west\nSwitchName=east Switches=l[1-2]\nSwitchName=west Switches=l3\n\
                    SwitchName=l1 Nodes=a\nSwitchName=l2 Nodes=b\nSwitchName=l3 Nodes=c";
        let topology = read(text).unwrap();
        let graph = SwitchGraph::new(&topology.leaves, topology.switches, topology.switch_cables);
        let pods: Vec<_> = graph.pods().iter().map(|pod| (pod.name.as_str(), pod.switches.len())).collect();
        assert_eq!((pods, graph.tier(graph.find("top").unwrap())), (vec![("east", 3), ("west", 2)], Some(2)));
    }

    #[test]
    fn blocks_stand_in_for_leaves_only_where_there_is_no_tree() {
        let shown = "BlockName=r1 BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=r2 BlockIndex=1 Nodes=n[3-4] BlockSize=2\n\
                     AggregatedBlock=r[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4";
        assert_eq!(leaves(shown), ["r1 n[1-2]", "r2 n[3-4]"]);
        let both = "- topology: a\n  block:\n    block_sizes: [2]\n    blocks:\n      - block: r1\n        nodes: n[1-2]\n\
                    - topology: b\n  tree:\n    switches:\n      - switch: l1\n        nodes: n[1-4]\n";
        assert_eq!((leaves(both), read(both).unwrap().blocks.len()), (vec!["l1 n[1-4]".into()], 1));
    }

    #[test]
    fn another_kind_of_file_is_refused() {
        assert!(read("\ngpu1 slots=8").unwrap_err().to_string().starts_with("line 2: \"gpu1\" is not part"));
        assert!(read("# nothing").unwrap_err().problem.starts_with("no switch has nodes"));
        assert!(read("- topology: a\n  flat: true").unwrap_err().problem.starts_with("no switch has nodes"));
        assert_eq!(read("- topology: a\n  tree:\n    switches: 7").unwrap_err().line, 3);
    }
}
