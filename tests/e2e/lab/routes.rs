//! The topology and the routes that a real OpenSM makes of a simulated tree of three tiers, and its switches' ports.

use std::process::Command;

use fleetramp_formats::topology::{self, routes};
use fleetramp_model::inventory::{Port, Rail, RailKind};
use fleetramp_model::topology::{Hop, SwitchGraph, Topology};
use fleetramp_model::workload::{PortAddress, PortQuery, Workload};

use crate::harness::{PROGRAM, Scratch};
use crate::processes::wait_for;
use crate::rank::LoneRank;

const IBSIM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/ibsim.sh");

/// It has three pods of two leaves with two hosts each. Each pod has two spines, and there are four cores.
struct Tree {
    scratch: Scratch,
    environment: [String; 2],
}

impl Tree {
    fn up(engine: &str) -> Self {
        let scratch = Scratch::for_load();
        // This level of logging makes OpenSM dump its tables.
        scratch.write("site", format!("routing_engine {engine}\nlog_flags 0x43\n"));
        let environment = [super::own_name("ib"), format!("STATE={}", scratch.path("subnet").display())];
        let tree = Self { scratch, environment };
        let mut up = tree.command(&["up"]);
        assert!(
            up.arg(tree.scratch.path("site"))
                .envs([("PODS", "3"), ("LEAVES", "2"), ("HOSTS", "2")])
                .status()
                .unwrap()
                .success()
        );
        assert!(tree.scratch.read("subnet/opensm.log").contains(&format!("{engine} tables configured")));
        tree
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("env");
        command.args(&self.environment).arg(IBSIM).args(words);
        command
    }

    fn ask(&self, words: &str) -> String {
        let output = self.command(&["exec"]).args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = self.command(&["down"]).status();
    }
}

fn tables(topology: &Topology, text: &str) -> Vec<Vec<u16>> {
    let mut topology = topology.clone();
    routes::read(text.as_bytes()).unwrap().add_to(&mut topology).unwrap();
    topology.switches.into_iter().map(|switch| switch.out_ports).collect()
}

fn our_paths_are_those_of_ibtracert(engine: &str) {
    let tree = Tree::up(engine);
    let mut topology = topology::read(&tree.ask("ibnetdiscover")).unwrap();
    let of_ports = topology::read(&tree.ask("ibnetdiscover -p")).unwrap();
    assert_eq!((&of_ports.switches, &of_ports.switch_cables), (&topology.switches, &topology.switch_cables));

    let dump = tree.ask("dump_fts");
    let of_each: String = topology
        .switches
        .iter()
        .map(|switch| tree.ask(&format!("ibroute {}", switch.lid.unwrap())))
        .collect();
    let dumps = ["opensm-lfts.dump", "opensm.fdbs"].map(|name| tree.scratch.read(&format!("subnet/{name}")));
    for other in [of_each, tree.ask("dump_fts -n")].iter().chain(&dumps) {
        assert_eq!(tables(&topology, other), tables(&topology, &dump), "{other}");
    }

    routes::read(dump.as_bytes()).unwrap().add_to(&mut topology).unwrap();
    let graph = SwitchGraph::new(&topology.leaves, topology.switches, topology.switch_cables);
    let in_tier = |tier| graph.switch_ids().filter(|&id| graph.tier(id) == Some(tier)).count();
    assert_eq!(([0, 1, 2].map(in_tier), graph.pods().len(), graph.cable_ids().len()), ([6, 6, 4], 3, 24));
    let ports = topology.leaves.iter().flat_map(|leaf| {
        leaf.cables.iter().map(|cable| (graph.find(&leaf.name).unwrap(), cable.lid.unwrap()))
    });
    let ports: Vec<_> = ports.collect();
    for (&(from, from_lid), &(to, lid)) in
        ports.iter().flat_map(|from| ports.iter().map(move |to| (from, to)))
    {
        let hop_in_words = |hop: Hop| {
            let [out, into] = [hop, hop.reversed()].map(|hop| graph.out_port(hop).unwrap());
            format!(
                "[{out}] -> switch port {{{}}}[{into}]",
                graph.switch(graph.to(hop)).guid.as_ref().unwrap()
            )
        };
        let ours: Vec<_> = graph.route(from, to, lid).unwrap().into_iter().map(hop_in_words).collect();
        let trace = tree.ask(&format!("ibtracert {from_lid} {lid}"));
        // Its first hop is from the adapter to the leaf.
        let theirs: Vec<_> = trace
            .lines()
            .filter(|line| line.contains("-> switch"))
            .skip(1)
            .filter_map(|line| line.split(" lid ").next())
            .collect();
        assert_eq!(ours, theirs, "{trace}");
    }
}

#[test]
#[ignore = "needs root"]
fn under_ftree_our_paths_are_those_of_ibtracert() {
    our_paths_are_those_of_ibtracert("ftree");
}

#[test]
#[ignore = "needs root"]
fn under_minhop_our_paths_are_those_of_ibtracert() {
    our_paths_are_those_of_ibtracert("minhop");
}

#[test]
#[ignore = "needs root"]
fn a_rank_reads_a_switch_ports_errors_and_width_and_clears_nothing() {
    let tree = Tree::up("ftree");
    let topology = topology::read(&tree.ask("ibnetdiscover")).unwrap();
    let lid = topology.switches.iter().find(|switch| switch.name == "spine1").unwrap().lid.unwrap();
    let has_the_errors = || tree.ask(&format!("perfquery {lid} 2")).contains("..77\n");
    assert!(
        tree.command(&["console", "PerformanceSet \"spine1\"[2] PortCounters.SymbolErrorCounter=77"])
            .status()
            .unwrap()
            .success()
    );
    wait_for("the errors", || has_the_errors().then_some(()));

    let address = PortAddress { lid, port: 2 };
    let rail = Rail {
        name: "ibsim0:1".into(),
        kind: RailKind::Rdma,
        address: None,
        rate_bits_per_s: None,
        port: Port::default(),
    };
    let query = Workload::PortQuery(PortQuery { ports: vec![address] });
    let end = LoneRank::prepare(tree.command(&["exec", PROGRAM]), query, Some(rail))
        .run(fleetramp_kernels::clock::now());
    let reading = |name: &str| end.port_counters().unwrap().get(&(address.prefix() + name)).copied();
    assert_eq!(
        ["symbol_error", "link_downed", "link_width"].map(reading),
        [Some(77), Some(0), Some(4)],
        "{end:?}"
    );
    assert!(has_the_errors());
}
