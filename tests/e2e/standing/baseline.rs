//! A search of a standing fleet against the baseline of an earlier search.

use fleetramp_model::finding::{Code, Status};

use super::Site;
use crate::harness::{Scratch, culprits, finding};

const FLEET: &str = "--rails 2 --devices 2 --leaf-size 4 --seed 1 --write-topology cables";
const SEARCH: &str = "locate --json --topology cables --duration 10ms --progress-timeout 1m";

#[test]
fn a_search_reports_that_every_uplink_is_slower_than_in_its_baseline() {
    let (last_week, today) = (Scratch::for_load(), Scratch::for_load());
    let site = Site::start(&last_week, "");
    let _fleet = site.simulate(16, FLEET);
    site.run_as("first", &format!("{SEARCH} --out run")).result(0);
    assert_eq!(last_week.run("baseline run --out baseline.toml").code, Some(0));
    let search = format!("{SEARCH} --baseline baseline.toml");
    assert_eq!(site.run_as("first", &search).result(0).overall_status, Status::Pass);

    today.write("baseline.toml", last_week.read("baseline.toml"));
    let site = Site::start(&today, "");
    let faults = "uplink:leaf1:25%,uplink:leaf2:25%,uplink:leaf3:25%,uplink:leaf4:25%";
    let _fleet = site.simulate(16, &format!("{FLEET} --fault {faults}"));
    let result = site.run_as("first", &search).result(1);
    let message = &finding(&result, Code::BelowBaseline).message;
    assert!(message.starts_with("The uplinks are slow all over, on rail0, rail1."), "{message}");
    assert!(culprits(&result).is_empty() && result.exclude_nodes.is_empty());
    site.run_as("first", "locate --passive --baseline baseline.toml").assert_refused("drop --baseline");
}
