//! What machines see of a coordinator: HTTP, metrics, and gRPC through a stock client.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::Site;
use crate::harness::Scratch;

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring");

/// `trusted` is a PEM certificate.
fn agent(trusted: Option<&str>) -> ureq::Agent {
    let roots = Vec::from_iter(trusted.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap()));
    #[allow(deprecated, reason = "ring is the one provider that is built in")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.root_certs(RootCerts::new_with_certs(&roots)).build();
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).tls_config(tls).build().into()
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_the_rules_and_grafanas_queries() {
    let scratch = Scratch::for_load();
    let mut site = Site::start(&scratch, "--dashboard 127.0.0.1:0");
    let address = site.dashboard() + "metrics";
    let _fleet = site.simulate(6, "--devices 2 --rails 1 --fault node:sim3:30% --seed 1");
    let score = site
        .run_as("first", "ramp --json --duration 10ms --progress-timeout 1m")
        .result(1)
        .scalability_score
        .unwrap();
    // It loads nothing, and so does not clear the node.
    site.run_as("first", "locate --json --passive --duration 10ms").result(0);

    let metrics = agent(None).get(&address).call().unwrap().body_mut().read_to_string().unwrap();
    scratch.write("metrics", &metrics);
    let checked = scratch.shell("promtool check metrics < metrics");
    assert_eq!((checked.code, checked.stderr + &checked.stdout), (Some(0), String::new()));
    for line in [
        "fleetramp_node_status{node=\"sim3\",simulated=\"true\",status=\"fail\"} 1",
        "fleetramp_node_status{node=\"sim4\",simulated=\"true\",status=\"pass\"} 1",
        "fleetramp_workers{simulated=\"true\",state=\"idle\"} 6",
        &format!(
            "fleetramp_last_run_scalability_ratio{{kind=\"ramp\",simulated=\"true\"}} {}",
            score / 100.0
        ),
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line}: {metrics}");
    }

    let forget = |who| site.run_as(who, "nodes --json --forget-failures sim[2-4]");
    assert_ne!(forget("guest").code, Some(0));
    assert_eq!(forget("first").json(), json!({"forgotten": ["sim3"]}));
    let after = agent(None).get(&address).call().unwrap().body_mut().read_to_string().unwrap();
    assert!(
        !after.contains("node_status{node=\"sim3") && after.contains("node_status{node=\"sim4"),
        "{after}"
    );

    let grafana: Value =
        serde_json::from_str(&std::fs::read_to_string(format!("{MONITORING}/grafana.json")).unwrap())
            .unwrap();
    let queries = grafana["panels"].as_array().unwrap().iter().map(
        |panel| json!({"record": format!("panel:{}", panel["id"]), "expr": panel["targets"][0]["expr"]}),
    );
    scratch.write(
        "panels.yml",
        json!({"groups": [{"name": "panels", "rules": queries.collect::<Vec<_>>()}]}).to_string(),
    );
    let checked = scratch.shell(&format!("promtool check rules panels.yml {MONITORING}/rules.yml && promtool check config --syntax-only {MONITORING}/prometheus.yml"));
    assert_eq!(checked.code, Some(0), "{checked:?}");
    let used = scratch.shell(&format!("grep -oh 'fleetramp_[a-z_]*' {MONITORING}/*")).stdout;
    let absent: BTreeSet<_> =
        used.lines().filter(|name| !metrics.contains(&format!("# TYPE {name} "))).collect();
    assert_eq!(
        absent,
        [
            "fleetramp_fabric_fault",
            "fleetramp_node_setting_in_doubt",
            "fleetramp_worker_certificate_expiring"
        ]
        .into()
    );
}

#[test]
fn a_slow_uplink_stays_marked_after_a_ramp_of_its_own_leaf_and_a_restart() {
    let scratch = Scratch::for_load();
    let mut site = Site::start(&scratch, "--dashboard 127.0.0.1:0");
    let get = |top: &str, path: &str| {
        agent(None).get(format!("{top}{path}")).call().unwrap().body_mut().read_to_string().unwrap()
    };
    let (top, ramp) =
        (site.dashboard(), "ramp --json --duration 10ms --progress-timeout 1m --topology fabric");
    let shape = "--leaf-size 4 --devices 1 --rails 1 --seed 1 --write-topology fabric";
    let fleet = site.simulate(16, &format!("{shape} --fault uplink:leaf3:30%"));
    site.run_as("first", ramp).result(1);
    site.run_as("first", &format!("{ramp} --nodes sim[09-12]")).result(0);

    let mark = r#"fleetramp_fabric_fault{code="slow_uplink",kind="uplink",leaf="leaf3",simulated="true"} 1"#;
    let status = |node: &str, status: &str| {
        format!(r#"fleetramp_node_status{{node="{node}",simulated="true",status="{status}"}} 1"#)
    };
    let metrics = get(&top, "metrics");
    for line in [mark, &status("sim09", "warn"), &status("sim08", "pass")] {
        assert!(metrics.contains(line), "{line}: {metrics}");
    }
    let names_it = |path| get(&top, path).contains("The uplink of leaf3");
    assert_eq!(["", "nodes/sim09", "nodes/sim08"].map(names_it), [true, true, false]);

    fleet.signal(Signal::TERM);
    fleet.wait();
    site.coordinator.signal(Signal::TERM);
    site.coordinator.wait();
    let mut site = Site::listen(&scratch, "127.0.0.1:0", "--dashboard 127.0.0.1:0");
    let top = site.dashboard();
    assert!(get(&top, "metrics").contains(mark));
    let _mended = site.simulate(16, shape);
    site.run_as("first", ramp).result(0);
    let metrics = get(&top, "metrics");
    assert!(!metrics.contains("fabric_fault") && metrics.contains(&status("sim09", "pass")), "{metrics}");
}

#[test]
fn a_fault_of_the_fabric_is_forgotten_only_with_all_of_its_nodes() {
    let scratch = Scratch::for_load();
    let site = Site::start(&scratch, "");
    let shape = "--leaf-size 4 --devices 1 --rails 1 --seed 1 --write-topology fabric";
    let _fleet = site.simulate(16, &format!("{shape} --fault switch:leaf1:50%"));
    site.run_as("first", "locate --json --duration 10ms --progress-timeout 1m --topology fabric").result(1);
    let forget =
        |nodes: &str| site.run_as("first", &format!("nodes --json --forget-failures {nodes}")).json();
    assert_eq!(
        ["sim[01-03]", "sim[01-08]", "sim[01-08]"].map(|nodes| forget(nodes)["forgotten"].clone()),
        [json!([]), json!(["sim01", "sim02", "sim03", "sim04"]), json!([])]
    );
}

#[test]
#[ignore = "needs grpcurl"]
fn a_stock_client_lists_the_runs_through_reflection_and_health_needs_no_certificate() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _fleet = site.simulate(2, "--real-time");
    site.run_as("first", "ramp --detach --ramp-run-id weekly --duration 1h").json();
    let grpcurl = |flags: &str, words: &str| {
        let trust = "-cacert certs/guest/ca.pem -servername coordinator.fleetramp.invalid";
        scratch.shell(&format!("grpcurl {trust} {flags} {} {words}", site.address))
    };
    let viewer = "-cert certs/guest/cert.pem -key certs/guest/key.pem";
    assert!(
        grpcurl(viewer, "list")
            .stdout
            .contains("fleetramp.v1.RunService\nfleetramp.v1.WorkerService\ngrpc.health.v1.Health")
    );
    let run = grpcurl(viewer, "fleetramp.v1.RunService/ListRuns").json();
    assert_eq!([&run["rampRunId"], &run["kind"]], ["weekly", "RUN_KIND_RAMP"]);
    assert!(grpcurl("", "list").stderr.contains("no client certificate was given"));

    assert_eq!(
        grpcurl(&format!("{viewer} -protoset-out health"), "describe grpc.health.v1.Health").code,
        Some(0)
    );
    for service in ["", "fleetramp.v1.RunService"] {
        let answer = grpcurl(
            &format!("-protoset health -d '{}'", json!({"service": service})),
            "grpc.health.v1.Health/Check",
        );
        assert_eq!(answer.json()["status"], "SERVING");
    }
}

#[test]
fn the_dashboard_needs_tls_and_a_token_off_loopback_checks_the_host_and_changes_nothing() {
    let scratch = Scratch::new();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "head.example.org".into()]).unwrap();
    scratch.write("cert.pem", made.cert.pem());
    scratch.write("key.pem", made.signing_key.serialize_pem());
    scratch.write("other.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    scratch.write("token", "\u{feff}0123456789abcdef\r\n");
    scratch.write("short", "secret\n");
    let (tls, token) = ("--dashboard-cert cert.pem --dashboard-key key.pem", "--dashboard-token-file token");
    for (flags, refusal) in [
        (format!("--dashboard 0.0.0.0:0 {tls}"), "not a loopback address"),
        (format!("--dashboard 0.0.0.0:0 {token}"), "not a loopback address"),
        ("--dashboard 127.0.0.1:0 --dashboard-token-file short".into(), "one word of 16"),
        (
            "--dashboard 127.0.0.1:0 --dashboard-cert cert.pem --dashboard-key other.pem".into(),
            "not a certificate and its key",
        ),
        (token.into(), "need --dashboard"),
    ] {
        scratch
            .run(&format!("coordinator --listen 127.0.0.1:0 --state refused --insecure {flags}"))
            .assert_refused(refusal);
    }
    assert!(!scratch.path("refused").exists());

    let mut site =
        Site::start(&scratch, &format!("--dashboard 127.0.0.1:0 {tls} {token} --dashboard-host proxy"));
    let (top, agent) = (site.dashboard(), agent(Some(&made.cert.pem())));
    let status = |path: &str, host: &str, authorization: &str| {
        agent
            .get(format!("{top}{path}"))
            .header("Host", host)
            .header("Authorization", authorization)
            .call()
            .unwrap()
            .status()
            .as_u16()
    };
    let (bearer, password) = ("Bearer 0123456789abcdef", "Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==");
    for path in ["", "metrics", "live/queue", "runs/x/result.json", "nothing"] {
        assert_eq!(
            ["", "Bearer 0123456789abcdeg", "Basic bWU6"].map(|wrong| status(path, "localhost", wrong)),
            [401; 3],
            "{path}"
        );
    }
    assert_eq!(
        [
            status("metrics", "localhost:8080", bearer),
            status("", "[::1]:1", password),
            status("runs/x", "localhost", bearer)
        ],
        [200, 200, 404]
    );
    assert_eq!(
        ["HEAD.example.org:7421", "proxy", "other.example.org", "localhost.example.org"]
            .map(|host| status("", host, bearer)),
        [200, 200, 421, 421]
    );
    assert_eq!(
        agent.post(format!("{top}runs")).header("Authorization", bearer).send_empty().unwrap().status(),
        405
    );
}
