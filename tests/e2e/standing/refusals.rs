//! Each refusal, with the words that its user sees.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fleetramp_model::fleet_status::CertRole;
use fleetramp_proto::authority::Authority;
use jiff::{SignedDuration, Timestamp};

use super::Site;
use crate::harness::Scratch;

#[test]
fn a_certificate_that_is_missing_expired_or_from_another_authority() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    scratch.run(&format!("runs --coordinator {}", site.address)).assert_refused("no certificate was given");
    let plain = scratch.run(&format!("runs --coordinator {} --insecure", site.address));
    assert!(
        plain.code == Some(3) && plain.stderr.contains("if the coordinator wants a certificate"),
        "{plain:?}"
    );

    let authority =
        Authority::from_pem(&scratch.read("certs/ca.pem"), &scratch.read("certs/ca-key.pem")).unwrap();
    let expired = authority
        .issue(
            CertRole::Admin,
            Some(&"old".parse().unwrap()),
            Some(Timestamp::now() - SignedDuration::from_hours(1)),
        )
        .unwrap();
    for (name, text) in [("ca", expired.ca), ("cert", expired.certificate), ("key", expired.key)] {
        scratch.write(&format!("certs/old/{name}.pem"), text);
    }
    site.run_as("old", "runs").assert_refused("the certificate of old expired on");

    scratch.run("certs init certs/other");
    scratch.run("certs issue certs/other --role admin --name stranger");
    for command in ["runs", "worker --state stranger"] {
        site.run_as("other/stranger", command).assert_refused("from another CA");
    }
    fs::copy(scratch.path("certs/ca.pem"), scratch.path("certs/other/stranger/ca.pem")).unwrap();
    site.run_as("other/stranger", "runs").assert_refused("signed by another CA");
}

#[test]
fn a_revoked_certificate_even_on_an_open_connection() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let worker = site.worker("n1", "");
    assert_eq!(scratch.run("certs revoke certs --name n1,second").code, Some(0));
    worker.wait().assert_refused("is revoked");
    site.run_as("second", "runs").assert_refused("is revoked");

    scratch.run("certs issue certs --role admin --name second").assert_refused("--replace");
    scratch.run("certs issue certs --role admin --name second --replace --days 3");
    let renewed = site.run_as("second", "runs");
    assert!(
        renewed.code == Some(0) && renewed.stderr.contains("the certificate of second expires on"),
        "{renewed:?}"
    );
    let listed = scratch.run("certs list certs --json").json();
    let states: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["name"] == "second")
        .map(|entry| &entry["state"])
        .collect();
    assert_eq!(states, ["revoked", "valid"]);
}

#[test]
fn a_certificate_in_another_role_or_under_another_name() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    for (who, command, message) in [
        ("n1", "ramp --nodes n1", "n1 has the role worker, which may not start or cancel runs"),
        ("n1", "runs", "n1 has the role worker, which may not look"),
        ("n1", "worker --state n2 --name n2", "the certificate is for the node n1, and cannot be used as n2"),
        ("n1", "simulate --workers 1", "may not connect simulated workers"),
        ("guest", "ramp --nodes n1", "guest has the role viewer, which may not start or cancel runs"),
        ("guest", "cancel any", "guest has the role viewer"),
        ("first", "worker --state first", "first has the role admin, which may not connect as a worker"),
    ] {
        site.run_as(who, command).assert_refused(message);
    }
    scratch
        .run("coordinator --listen 127.0.0.1:0 --state other --tls certs/n1")
        .assert_refused("a coordinator's is needed");
    assert_eq!(site.run_as("guest", "runs --json").json(), serde_json::json!([]));
}

#[test]
fn plain_text_off_loopback() {
    let scratch = Scratch::new();
    // Were the guard to fail, this address would still be this machine.
    for command in [
        "coordinator --state s --listen",
        "worker --state s --coordinator",
        "ramp --coordinator",
        "simulate --workers 1 --coordinator",
    ] {
        scratch
            .run(&format!("{command} 0.0.0.0:1 --insecure"))
            .assert_refused("--insecure is only for a loopback address");
    }
    let address =
        scratch.start("coordinator --listen 127.0.0.1:0 --state s --insecure").wait_for_line("listening on ");
    assert_eq!(scratch.run(&format!("runs --coordinator {address} --insecure")).stdout, "No runs yet.\n");
}

#[test]
fn a_second_worker_of_one_name_and_a_second_owner_of_a_folder() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let _first = site.worker("n1", "");
    site.run_as("n2", "worker --state n1").assert_refused("another worker is using it");
    scratch
        .run("coordinator --listen 127.0.0.1:0 --state head --insecure")
        .assert_refused("another fleetramp is using it");
    site.run_as("n1", "worker --state twin").assert_refused("another worker named n1 is already connected");
    assert_eq!(site.run_as("guest", "nodes --json").json()[0]["eligible"], true);
}

#[test]
fn a_plan_that_goes_beyond_the_workers_own_list() {
    let scratch = Scratch::new();
    let site = Site::start(&scratch, "");
    let (listed, other) =
        (scratch.path("listed").display().to_string(), scratch.path("other").display().to_string());
    let _worker = site.worker(
        "n1",
        &format!("--variables UCX_TLS --files {listed} --getter tune=/bin/true --setter 'tune=/bin/true {{}}' --max-trial 1m"),
    );
    for (flags, message) in [
        (
            "--set env:LD_PRELOAD=x",
            "n1 cannot run this plan: the variable LD_PRELOAD is not among the worker's `variables`",
        ),
        (&format!("--set file:{other}=1 --allow-fabric-changes"), "other is not among the worker's `files`"),
        ("--set program:sh=1 --allow-fabric-changes", "`setter`"),
        (&format!("--set file:{listed}=1"), "confirm with --allow-fabric-changes"),
        ("--backend mpi", "`mpi_relay` is not set"),
        ("--profile burn-in", "is over the worker's `max_trial` of 60 s"),
        ("--worker-setup rsh", "is for workers that the run starts itself"),
    ] {
        site.run_as("first", &format!("ramp {flags}")).assert_refused(message);
    }
    site.run_as("n2", "worker --state n2 --variables NCCL_*").assert_refused("exact name");
}

#[test]
fn an_authority_is_never_overwritten_and_its_keys_are_private() {
    let scratch = Scratch::new();
    scratch.run("certs issue certs --role worker --name n1").assert_refused("fleetramp certs init certs");
    scratch.run("certs init certs");
    scratch.run("certs init certs").assert_refused("already has");
    scratch
        .run("certs issue certs --role worker --name ca.pem --replace")
        .assert_refused("the authority's own files");
    scratch.run("certs revoke certs --name n1").assert_refused("nothing was issued to n1");
    scratch.run("certs issue certs --role worker --name n1");
    scratch
        .run("certs issue certs --role admin --name n1 --replace")
        .assert_refused("give each role its own name");
    for key in ["certs/ca-key.pem", "certs/n1/key.pem"] {
        assert_eq!(fs::metadata(scratch.path(key)).unwrap().permissions().mode() & 0o077, 0, "{key}");
    }
}
