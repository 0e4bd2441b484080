//! Copy rates in comparisons, baselines and the CSV.

use fleetramp_model::finding::Code;

use super::{Nodes, ONE_ROUND};
use crate::harness::finding;

#[test]
#[ignore = "needs tests/nvidia/build"]
fn host_links_that_all_narrowed_show_in_a_comparison_and_against_a_baseline() {
    let nodes = Nodes::with("");
    let scratch = &nodes.0;
    nodes.ramp("n1", ONE_ROUND).wait().result(0);
    scratch.write("healthy.json", scratch.read("run/result.json"));
    assert!(scratch.run("report run --format csv").stdout.contains(",host_to_device_bytes_per_s"));
    assert_eq!(scratch.run("baseline run --out baseline.toml").code, Some(0));

    nodes.set_up("export STANDIN_FAULTS=narrow:0,narrow:1,narrow:2,narrow:3");
    let result = nodes.ramp("n1", &format!("{ONE_ROUND} --baseline baseline.toml")).wait().result(0);
    let message = &finding(&result, Code::BelowBaseline).message;
    assert!(message.contains("host-to-device bandwidth") && message.contains("(50%)"), "{message}");

    let compared = scratch.run("compare healthy.json run --strict");
    assert_eq!(compared.code, Some(1), "{compared:?}");
    for text in ["n1/gpu[0-3]", "host_to_device", "-50.0%", "[pcie_narrowed]"] {
        assert!(compared.stdout.contains(text), "no {text} in {}", compared.stdout);
    }
}
