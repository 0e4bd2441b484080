//! A lone node against a site's figures and against its baseline, and a GPU that is slow only once it is hot.

use fleetramp_model::finding::{Code, Status};

use super::{Nodes, ONE_ROUND};
use crate::harness::{culprits, finding};

const ALL_SLOW: &str = "export STANDIN_FAULTS=slow:0,slow:1,slow:2,slow:3";

#[test]
#[ignore = "needs the stand-ins"]
fn a_check_holds_a_lone_node_against_the_sites_figures_and_says_what_has_none() {
    let nodes = Nodes::with("");
    // The stand-ins' collectives give 1 GB/s.
    nodes.0.write(
        "figures.toml",
        "[[gpu]]\nmodels = ['Stand-in*']\nfigures = [\n\
         { metric = 'busbw_bytes_per_s', collective = 'all_reduce', gpus = 4, size = '1K', value = '10GB/s' },\n]",
    );
    let check = "TEST_HOST=n1; . ./gpus.sh; $0 check --json --name n1 --state state --budget 60s --figures figures.toml";
    let result = nodes.0.shell(check).result(1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1"], Code::BelowPublished));
    assert!(
        result.culprits[0].evidence.contains("10% of a healthy node's 10.0 GB/s"),
        "{:?}",
        result.culprits
    );
    assert!(finding(&result, Code::NoReference).message.contains("bf16 compute"));
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_baseline_still_fails_a_node_after_a_driver_patch_and_names_every_slow_gpu() {
    let nodes = Nodes::with("export STANDIN_DRIVER=580.95.05");
    nodes.ramp("n1", ONE_ROUND).wait().result(0);
    assert_eq!(nodes.0.run("baseline run --out baseline.toml").code, Some(0));

    nodes.set_up(&format!("{ALL_SLOW} STANDIN_DRIVER=580.160.01"));
    let result = nodes.ramp("n1", &format!("{ONE_ROUND} --baseline baseline.toml")).wait().result(1);
    assert_eq!(culprits(&result), ["n1"]);
    assert!(result.devices.iter().all(|device| device.status == Status::Fail));
    let message = &finding(&result, Code::BelowBaseline).message;
    for text in ["gpu0", "gpu1", "gpu2", "gpu3", "580.95.05 → 580.160.01"] {
        assert!(message.contains(text), "no {text} in {message}");
    }

    // A new branch of the driver is an excuse, unless the site says that it is none.
    nodes.set_up(&format!("{ALL_SLOW} STANDIN_DRIVER=590.44.01"));
    let flags = format!("{ONE_ROUND} --baseline baseline.toml --fail-on below_baseline");
    let result = nodes.ramp("n1", &flags).wait().result(1);
    assert_eq!(culprits(&result), ["n1/gpu0", "n1/gpu1", "n1/gpu2", "n1/gpu3"]);
}

#[test]
#[ignore = "needs the stand-ins"]
fn a_gpu_that_slows_only_after_seconds_of_load_is_retested_for_as_long() {
    let nodes = Nodes::with_faults("n1", "heat-soak:1");
    let result = nodes.ramp("n1", &format!("{ONE_ROUND} --soak 4s")).wait().result(1);
    assert_eq!((culprits(&result), result.culprits[0].code), (vec!["n1/gpu1"], Code::SlowDevice));
}
