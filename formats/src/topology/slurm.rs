//! Slurm's trees and blocks, as `topology.conf`, `topology.yaml` and `scontrol show topology` give them.

use std::collections::{HashMap, HashSet};

use fleetramp_model::hostlist::{MAX_HOSTS, expand};
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::topology::{Block, Leaf, Switch, SwitchCable, Topology};
use serde::Deserialize;

use crate::LineError;
use crate::text::content_lines;

/// A rail-optimised fabric lists each node under several leaves.
const MAX_ENTRIES: usize = 16 * MAX_HOSTS;
/// A file that includes itself would otherwise be read for ever.
const MOST_INCLUDES: usize = 200;

#[derive(Default)]
struct Builder {
    topology: Topology,
    positions: HashMap<String, u32>,
    entries: usize,
    includes: usize,
    /// These are the nodes that switches with children list, each with its switch.
    below_others: Vec<(String, Vec<NodeName>)>,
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
            if let Some(nodes) = nodes {
                let nodes = self.expand(nodes)?;
                self.below_others.push((name, nodes));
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
    fn finish(mut self, text: &str) -> Result<Topology, LineError> {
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
        let on_leaves: HashSet<_> = self.topology.leaves.iter().flat_map(|leaf| &leaf.nodes).collect();
        for (switch, nodes) in &self.below_others {
            if let Some(node) = nodes.iter().find(|node| !on_leaves.contains(node)) {
                let problem = format!(
                    "the switch {} has both switches and nodes, and {node} is under no leaf; list it under a \
                     switch that has only nodes",
                    shortened(switch, 60)
                );
                return Err(LineError { line: line_of(text, switch), problem });
            }
        }
        Ok(self.topology)
    }
}

/// Returns the first line that defines a switch or a block of this name.
fn line_of(text: &str, name: &str) -> usize {
    let defines = |line: &str| {
        let words = line.split(|c: char| c.is_whitespace() || "=:\"".contains(c));
        words.filter(|word| !["", "-"].contains(word)).nth(1) == Some(name)
    };
    content_lines(text).find(|(_, line)| defines(line)).map_or(1, |(number, _)| number)
}

type Included<'a> = &'a dyn Fn(&str) -> Result<String, String>;

pub(super) fn read_conf(text: &str, included: Included) -> Result<Topology, LineError> {
    let mut builder = Builder::default();
    add_file(&mut builder, text, included)?;
    builder.finish(text)
}

fn add_file(builder: &mut Builder, text: &str, included: Included) -> Result<(), LineError> {
    for (line, content) in joined_lines(text) {
        let added = match content.trim_start().split_once(char::is_whitespace) {
            Some((word, path)) if word.eq_ignore_ascii_case("include") => {
                add_included(builder, path.trim().trim_matches('"'), included)
            }
            _ => add_line(builder, &content),
        };
        added.map_err(|problem| LineError { line, problem })?;
    }
    Ok(())
}

fn add_included(builder: &mut Builder, path: &str, included: Included) -> Result<(), String> {
    builder.includes += 1;
    if builder.includes > MOST_INCLUDES {
        return Err(format!("more than {MOST_INCLUDES} files are included; does one include itself?"));
    }
    add_file(builder, &included(path)?, included).map_err(|error| {
        if builder.includes > MOST_INCLUDES {
            error.problem
        } else {
            format!("{}: {error}", shortened(path, 200))
        }
    })
}

/// Splits a line into its keys and values. Slurm allows spaces around `=`, and a value may be missing.
fn settings(content: &str) -> Vec<(String, String)> {
    let spaced = content.replace('=', " = ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let (mut settings, mut rest) = (Vec::new(), &words[..]);
    loop {
        let (key, value, taken) = match *rest {
            [] => return settings,
            [key, "="] | [key, "=", _, "=", ..] => (key, "", 2),
            [key, "=", value, ..] => (key, value, 3),
            [word, ..] => ("", word, 1),
        };
        settings.push((key.into(), value.trim_matches('"').into()));
        rest = &rest[taken..];
    }
}

/// Pasting may have joined several lines into one, so each name starts an entry of its own.
fn add_line(builder: &mut Builder, content: &str) -> Result<(), String> {
    let is_a_name = |(key, _): &(String, String)| {
        ["switchname", "blockname", "aggregatedblock"].iter().any(|name| key.eq_ignore_ascii_case(name))
    };
    let settings = settings(content);
    let has_several = settings.iter().filter(|setting| is_a_name(setting)).count() > 1;
    settings
        .chunk_by(|_, next| !(has_several && is_a_name(next)))
        .try_for_each(|entry| add_entry(builder, entry))
}

fn add_entry(builder: &mut Builder, settings: &[(String, String)]) -> Result<(), String> {
    let (mut switch, mut block, mut children, mut nodes) = (None, None, None, None);
    for (key, text) in settings {
        let value = Some(text.as_str()).filter(|text| !text.is_empty() && *text != "(null)");
        match key.to_ascii_lowercase().as_str() {
            "switchname" | "blockname" if value.is_none() => {
                return Err(format!("{key}= has no name; give it one"));
            }
            "switchname" => switch = value,
            "blockname" => block = value,
            "switches" => children = value.or(children),
            "nodes" => nodes = value,
            // It is several blocks together, each of which has a line of its own.
            "aggregatedblock" => return Ok(()),
            // A switch of a higher level is no leaf, even where the list of its children is missing.
            "level" if text != "0" => children = children.or(Some("")),
            "linkspeed" | "level" | "blockindex" | "blocksize" | "blocksizes" => {}
            _ => {
                return Err(format!(
                    "{:?} is not part of Slurm's topology.conf; expected SwitchName=NAME Nodes=HOSTLIST, \
                     topology.yaml, or the output of `scontrol show topology` or of ibnetdiscover",
                    shortened(if key.is_empty() { text } else { key }, 60)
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

/// Slurm continues a line that ends in a backslash.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (number, content) in content_lines(text) {
        match lines.last_mut() {
            Some((_, last)) if last.ends_with('\\') => {
                last.pop();
                last.push_str(content);
            }
            _ => lines.push((number, content.into())),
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
    let on_line_of = |name: &str, problem| LineError { line: line_of(text, name), problem };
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
    builder.finish(text)
}

#[cfg(test)]
mod tests {
    use fleetramp_model::hostlist::fold;
    use fleetramp_model::topology::SwitchGraph;

    use crate::topology::{read, read_with_includes};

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
    fn no_node_or_leaf_is_dropped_without_a_word() {
        let error = |text| read(text).unwrap_err().to_string();
        let both = error("SwitchName=l1 Nodes=a\nSwitchName=top Switches=l1 Nodes=a,b");
        assert!(both.starts_with("line 2: the switch top has both switches and nodes, and b is"), "{both}");
        assert_eq!(
            error("SwitchName=l1 Nodes=a\nSwitchName= Nodes=b"),
            "line 2: SwitchName= has no name; give it one"
        );
        assert_eq!(
            leaves("SwitchName=l1 Switches= Nodes=a\nSwitchName=l2 Nodes=b Switches=(null)"),
            ["l1 a", "l2 b"]
        );
    }

    #[test]
    fn a_pasted_listing_gives_its_leaves_and_no_others() {
        let pasted = "$ scontrol show topology\nSwitchName=l1 Level=0 Nodes=a SwitchName=l2 Level=0 Nodes=b\n\
                      SwitchName=top Level=1 Nodes=a,b";
        assert_eq!(leaves(pasted), ["l1 a", "l2 b"]);
    }

    #[test]
    fn included_files_are_read_in_place_and_a_loop_is_refused() {
        let included = |path: &str| {
            Ok(match path {
                "rack.conf" => "SwitchName=l2 Nodes=b".into(),
                "bad.conf" => "\nb".into(),
                other => format!("include {other}"),
            })
        };
        let with = |path| read_with_includes(&format!("SwitchName=l1 Nodes=a\nInclude {path}"), &included);
        assert_eq!(with("rack.conf"), read("SwitchName=l1 Nodes=a\nSwitchName=l2 Nodes=b"));
        assert!(with("bad.conf").unwrap_err().to_string().starts_with("line 2: bad.conf: line 2: "));
        assert!(with("loop.conf").unwrap_err().problem.ends_with("does one include itself?"));
    }

    #[test]
    fn another_kind_of_file_is_refused() {
        assert!(read("\ngpu1 slots=8").unwrap_err().to_string().starts_with("line 2: \"gpu1\" is not part"));
        assert!(read("# nothing").unwrap_err().problem.starts_with("no switch has nodes"));
        assert!(read("- topology: a\n  flat: true").unwrap_err().problem.starts_with("no switch has nodes"));
        assert_eq!(read("- topology: a\n  tree:\n    switches: 7").unwrap_err().line, 3);
    }
}
