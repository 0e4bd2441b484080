//! Made-up logs of single nodes, against the published figures of their GPUs.

use fleetramp_model::finding::{Code, Status};

use crate::harness::{Scratch, culprits, finding};
use crate::import::log;

/// An all-reduce of up to 1 GiB on the eight GPUs of one node.
fn node(host: usize, model: &str, busbw: f64) -> String {
    log([host; 4], busbw).replace("Some GPU", model)
}

const H100: &str = "NVIDIA H100 80GB HBM3";

#[test]
fn one_node_at_a_tenth_of_its_models_figure_fails() {
    let scratch = Scratch::new();
    for (logs, code, status, blamed) in [
        (node(1, H100, 43.0), 1, Status::Fail, vec!["n1"]),
        (node(1, H100, 366.0), 0, Status::Warn, vec![]),
        (node(1, H100, 430.0), 0, Status::Pass, vec![]),
        (node(1, "A100-SXM4-40GB", 226.0), 0, Status::Pass, vec![]),
        (node(1, H100, 43.0) + &node(2, H100, 460.0) + &node(3, H100, 465.0), 1, Status::Fail, vec!["n1"]),
        (node(1, H100, 43.0) + &node(2, H100, 44.0), 1, Status::Fail, vec![]),
        (log([1, 1, 1, 1, 2, 2, 2, 2], 43.0).replace("Some GPU", H100), 0, Status::Pass, vec![]),
    ] {
        scratch.write("all_reduce.log", &logs);
        let result = scratch.run("import nccl-tests --json all_reduce.log").result(code);
        assert_eq!((result.overall_status, culprits(&result)), (status, blamed), "{logs}");
        assert_eq!(result.findings.is_empty(), status == Status::Pass, "{:?}", result.findings);
        assert!(status != Status::Fail || !result.healthy_nodes.contains('1'));
    }
}

#[test]
fn an_unknown_model_has_no_reference_until_the_site_gives_one() {
    let scratch = Scratch::new();
    scratch.write("all_reduce.log", node(1, "NVIDIA X1", 43.0));
    let result = scratch.run("import nccl-tests --json all_reduce.log").result(0);
    assert!(finding(&result, Code::NoReference).message.contains("--figures"));

    let figure = "{ metric = 'busbw_bytes_per_s', collective = 'all_reduce', gpus = 8, size = '1G', value = '100GB/s' }";
    let file = format!("[[gpu]]\nmodels = ['X1']\nfigures = [{figure}]");
    let import = "import nccl-tests --json all_reduce.log --figures site.toml";
    scratch.write("site.toml", &file);
    assert_eq!(culprits(&scratch.run(import).result(1)), ["n1"]);
    scratch.write("site.toml", file.replace("GB/s", ""));
    scratch.run(import).assert_refused("site.toml: line 3");
}
