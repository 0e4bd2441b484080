//! What a standing coordinator remembers of its nodes, and the routine runs that go by it.

use super::Site;
use crate::harness::{Scratch, culprits};

#[test]
fn a_gpu_that_failed_and_then_passed_leaves_a_trace_that_outlives_its_runs() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let failing = site.simulate(4, "--devices 2 --rails 1 --fault device:sim2/1:40%");
    for id in ["a", "b"] {
        let result = site.run_as("first", &format!("ramp --json --ramp-run-id {id}")).result(1);
        assert_eq!(culprits(&result), ["sim2/gpu1"]);
    }
    failing.signal(rustix::process::Signal::KILL);
    crate::processes::wait_for("the workers to go", || {
        let nodes = site.run_as("guest", "nodes --json").json();
        nodes.as_array()?.iter().all(|node| node["eligible"] != true).then_some(())
    });
    let _mended = site.simulate(4, "--devices 2 --rails 1");
    site.run_as("first", "ramp --json --ramp-run-id c").result(0);
    site.coordinator.signal(rustix::process::Signal::TERM);
    site.coordinator.wait();

    let mut site = Site::listen(&scratch, &site.address, "--keep-runs 1 --dashboard 127.0.0.1:0");
    let dashboard = site.dashboard();
    site.coordinator.wait_for_line("removed the old run a");
    let node = site.run_as("guest", "history sim2 --json").json()["nodes"][0].take();
    assert_eq!((node["run_count"].as_u64(), node["last_status"].as_str()), (Some(3), Some("pass")), "{node}");
    assert_eq!([&node["flags"][0]["kind"], &node["flags"][0]["part"]], ["repeat_offender", "sim2/gpu1"]);

    let page = |path: &str| {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        agent.get(format!("{dashboard}{path}")).call().unwrap().body_mut().read_to_string().unwrap()
    };
    for text in [page(""), page("nodes/sim2"), site.run_as("guest", "nodes").stdout] {
        assert!(text.contains("sim2/gpu1 failed in 2 of 3 runs"), "{text}");
    }
    assert!(page("nodes/sim2").contains("Days before the latest run"));
    let series =
        r#"fleetramp_part_flag{kind="repeat_offender",node="sim2",part="sim2/gpu1",simulated="true"} 1"#;
    assert!(page("metrics").contains(series));
    let records = site.run_as("guest", "nodes --history sim[1-2] --json").json();
    assert_eq!([&records["sim1"][0]["ramp_run_id"], &records["sim2"][0]["ramp_run_id"]], ["c", "c"]);
}

#[test]
fn routine_runs_take_turns_over_the_idle_nodes_and_leave_a_busy_one_alone() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(6, "--real-time --devices 1 --rails 1");
    site.run_as("second", "ramp --detach --duration 1h --nodes sim2").json();
    let routine = format!(
        "ramp {}/etc/routine.toml --longest-untested 2 --profile prolog --duration 10ms --json",
        crate::deploy::DEPLOY
    );
    let chosen = [(); 3].map(|()| site.run_as("first", &routine).result(0).healthy_nodes);
    assert_eq!(chosen, ["sim[1,3]", "sim[4-5]", "sim[1,6]"]);
    site.run_as("first", "ramp --nodes sim2 --longest-untested 1")
        .assert_refused("none of the nodes is idle");
}

#[test]
fn a_standing_worker_runs_only_a_script_of_its_own_list() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    scratch.write_script("fio.sh", "echo rate: 5");
    scratch.shell("chmod 755 .");
    let listed = format!("--scripts fio={}", scratch.path("fio.sh").display());
    let _workers = (site.worker("n1", &listed), site.worker("n2", ""));
    let ramp = |nodes| {
        site.run_as(
            "first",
            &format!(
                "ramp --json --nodes {nodes} --workloads script --script fio --metric 'rate=rate: (.*)'"
            ),
        )
    };
    ramp("n1,n2").assert_refused("n2 cannot run this plan: the script fio is not among");
    assert_eq!(ramp("n1").result(0).nodes[0].figures["script/rate"], 5.0);
}
