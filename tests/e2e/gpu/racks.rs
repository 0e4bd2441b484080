//! Stand-in nodes that have NVLink to each other. The stand-in NCCL refuses any trial that has multi-node NVLink on
//! while it is on a rail, or off while it is not.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{CulpritKind, RunResult, Stage};

use super::{Nodes, assert_near};
use crate::harness::{culprits, finding, named};

/// `setup` is for n3 alone.
fn rack(setup: &str) -> Nodes {
    Nodes::with(&format!("export STANDIN_GPUS=1 STANDIN_RACK=1\n[ $TEST_HOST != n3 ] || export {setup}"))
}

fn ramp(nodes: &Nodes, hosts: &str, code: i32) -> RunResult {
    nodes.ramp(hosts, "--only collective --interface lo --duration 50ms").wait().result(code)
}

#[test]
fn nccl_takes_nvlink_in_the_domain_stage_and_the_network_in_the_fleet_stage() {
    let result = ramp(&rack("UNUSED=1"), "n[1-3]", 0);
    for (stage, transport, busbw) in [(Stage::Domain, "P2P/MNNVL", 8e9), (Stage::Fleet, "NET/Socket", 1e9)] {
        let last = result.steps.iter().rfind(|step| step.stage == stage).unwrap();
        assert_eq!((last.node_count, &last.transports[..]), (3, &[transport.to_owned()][..]));
        assert_near(last.busbw_bytes_per_s, busbw);
    }
    assert!(
        result.findings.iter().all(|finding| finding.code != Code::NvlinkUntested),
        "{:#?}",
        result.findings
    );
}

#[test]
fn a_node_with_slow_nvlink_or_a_broken_imex_is_named() {
    for (fault, code) in [("slow-rack-nvlink", Code::SlowNvlink), ("no-imex", Code::ImexBroken)] {
        let result = ramp(&rack(&format!("STANDIN_FAULTS={fault}:0")), "n[1-3]", 1);
        let first = &result.culprits[0];
        assert_eq!((culprits(&result), first.kind, first.code), (vec!["n3"], CulpritKind::Nvlink, code));
        assert!(result.unresolved.is_empty() && result.healthy_nodes == "n[1-2]", "{:#?}", result.findings);
    }
}

#[test]
fn a_rack_in_which_no_pair_takes_nvlink_is_a_warning_and_blames_no_node() {
    for (fault, code) in [("no-imex", Code::ImexBroken), ("no-mnnvl", Code::NvlinkUntested)] {
        let nodes = Nodes::with(&format!("export STANDIN_GPUS=1 STANDIN_RACK=1 STANDIN_FAULTS={fault}:0"));
        let result = ramp(&nodes, "n[1-2]", 0);
        assert_eq!((finding(&result, code).status, culprits(&result)), (Status::Warn, vec![]));
        assert!(
            result.steps.iter().all(|step| step.stage != Stage::Domain || step.busbw_bytes_per_s.is_none())
        );
    }
}

#[test]
fn a_node_outside_its_racks_clique_is_named_and_one_of_another_rack_is_not() {
    let split = |nodes: &Nodes, flags: &str| {
        let result = nodes
            .ramp(
                "n[1-3]",
                &format!("--profile prolog --only collective --interface lo --duration 50ms {flags}"),
            )
            .wait()
            .result(0);
        result
            .findings
            .iter()
            .any(|finding| finding.code == Code::SplitClique)
            .then(|| named(&result, Code::SplitClique))
    };
    assert_eq!(split(&rack("STANDIN_CLIQUE=2"), "").as_deref(), Some("n3"));
    assert_eq!(split(&rack("STANDIN_RACK=2"), ""), None);
    let without_a_clique = rack("STANDIN_RACK=0");
    without_a_clique.0.write("blocks.conf", "BlockName=rack1 Nodes=n[1-3]");
    assert_eq!(split(&without_a_clique, "--topology blocks.conf").as_deref(), Some("n3"));
    let mixed = Nodes::with(
        "export STANDIN_GPUS=2 STANDIN_RACK=1\n[ $TEST_HOST != n3 ] || export STANDIN_FAULTS=other-clique:1",
    );
    assert_eq!(split(&mixed, "").as_deref(), Some("n3"));
}
