//! Who gets in, over real mutual TLS on loopback. The clients here skip the checks that the command
//! line makes first, so the refusals are the coordinator's own.
#![allow(clippy::unwrap_used)]

use fleetramp_coordinator::access::{Gate, Revocations};
use fleetramp_coordinator::hub::Hub;
use fleetramp_coordinator::server::Server;
use fleetramp_coordinator::service::Coordinator;
use fleetramp_coordinator::store::Store;
use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::plan::{Plan, Profile};
use fleetramp_proto::authority::Authority;
use fleetramp_proto::channel::{self, Security, root_cause};
use fleetramp_proto::revision::REVISION;
use fleetramp_proto::tls::{COORDINATOR_NAME, Credentials};
use fleetramp_proto::v1::history_service_client::HistoryServiceClient;
use fleetramp_proto::v1::run_service_client::RunServiceClient;
use fleetramp_proto::v1::worker_service_client::WorkerServiceClient;
use fleetramp_proto::{Wire, v1};
use jiff::{SignedDuration, Timestamp};
use tonic::Code;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

struct Site {
    authority: Authority,
    hub: Hub,
    server: Server,
    _state: tempfile::TempDir,
}

impl Site {
    /// An embedded run's coordinator if it has a roster, and otherwise a standing one.
    fn start(roster: Option<&[&str]>) -> Self {
        let (authority, hub, state) =
            (Authority::generate().unwrap(), Hub::new(Default::default()), tempfile::tempdir().unwrap());
        std::fs::write(state.path().join("revoked"), "").unwrap();
        let gate = match roster {
            Some(names) => Gate::Roster(names.iter().map(|name| name.parse().unwrap()).collect()),
            None => Gate::Standing(Revocations::open(state.path().join("revoked")).unwrap()),
        };
        let standing = roster
            .is_none()
            .then(|| Coordinator::start(hub.clone(), Store::open(state.path()).unwrap()).unwrap());
        let security = Security::Tls(authority.issue(CertRole::Coordinator, None, None).unwrap());
        let server =
            Server::start(&hub, Some("127.0.0.1:0".parse().unwrap()), &security, gate, standing).unwrap();
        Self { authority, hub, server, _state: state }
    }

    async fn dial(&self, credentials: Credentials) -> Channel {
        channel::connect(&self.server.address().to_string(), &Security::Tls(credentials)).await.unwrap()
    }

    async fn dial_as(&self, party: CertRole, name: Option<&str>) -> Channel {
        self.dial(self.authority.issue(party, name.map(|name| name.parse().unwrap()).as_ref(), None).unwrap())
            .await
    }
}

async fn greet(channel: Channel, name: &str, simulated: bool) -> Result<(), tonic::Status> {
    greet_as_of(REVISION, channel, v1::Inventory { name: name.into(), simulated, ..Default::default() }).await
}

async fn greet_as_of(revision: u32, channel: Channel, inventory: v1::Inventory) -> Result<(), tonic::Status> {
    let hello = v1::Greeting {
        hello: Some(v1::Hello { inventory: Some(inventory), revision, ..Default::default() }),
    };
    let messages =
        tokio_stream::once(v1::ToCoordinator { kind: Some(v1::to_coordinator::Kind::Hello(hello)) });
    WorkerServiceClient::new(channel).session(messages).await.map(drop)
}

/// The names of the RPCs that let the caller past the gate.
async fn admitted(channel: Channel) -> Vec<&'static str> {
    let (mut runs, run) = (RunServiceClient::new(channel.clone()), v1::RunRequest::default);
    let mut histories = HistoryServiceClient::new(channel.clone());
    let calls = [
        ("work", greet(channel.clone(), "n1", false).await),
        ("simulate", greet(channel, "n2", true).await),
        ("submit", runs.submit(v1::SubmitRequest::default()).await.map(drop)),
        ("cancel", runs.cancel(run()).await.map(drop)),
        ("forget", runs.forget_failures(v1::NodeNames::default()).await.map(drop)),
        ("nodes", runs.list_nodes(v1::ListNodesRequest {}).await.map(drop)),
        ("runs", runs.list_runs(v1::ListRunsRequest::default()).await.map(drop)),
        ("watch", runs.watch(run()).await.map(drop)),
        ("fetch", runs.fetch(v1::FetchRequest::default()).await.map(drop)),
        ("history", histories.list_node_histories(v1::ListNodeHistoriesRequest::default()).await.map(drop)),
    ];
    let got_past = |ended: &Result<(), tonic::Status>| {
        ended
            .as_ref()
            .err()
            .is_none_or(|status| matches!(status.code(), Code::InvalidArgument | Code::NotFound))
    };
    calls.into_iter().filter(|(_, ended)| got_past(ended)).map(|(name, _)| name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_role_gets_its_own_rpcs_and_no_others() {
    let site = Site::start(None);
    let of = async |party| admitted(site.dial_as(party, Some("n1")).await).await;
    assert_eq!(of(CertRole::Worker).await, ["work"]);
    assert_eq!(of(CertRole::Viewer).await, ["nodes", "runs", "watch", "fetch", "history"]);
    assert_eq!(
        of(CertRole::Admin).await,
        ["simulate", "submit", "cancel", "forget", "nodes", "runs", "watch", "fetch", "history"]
    );
    assert_eq!(of(CertRole::Coordinator).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_expired_or_foreign_certificate_gets_nothing() {
    let site = Site::start(None);
    let ca = site.authority.certificate_pem();
    let tls = ClientTlsConfig::new().domain_name(COORDINATOR_NAME).ca_certificate(Certificate::from_pem(ca));
    let bare = Endpoint::from_shared(format!("https://{}", site.server.address()))
        .unwrap()
        .tls_config(tls)
        .unwrap()
        .connect()
        .await
        .unwrap();
    assert!(
        root_cause(&greet(bare.clone(), "n1", false).await.unwrap_err()).starts_with("no client certificate")
    );

    let expired = site
        .authority
        .issue(CertRole::Admin, None, Some(Timestamp::now() - SignedDuration::from_hours(1)))
        .unwrap();
    let foreign = Credentials {
        ca: ca.into(),
        ..Authority::generate().unwrap().issue(CertRole::Admin, None, None).unwrap()
    };
    let plain = channel::connect(&site.server.address().to_string(), &Security::Insecure).await.unwrap();
    for channel in [bare, site.dial(expired).await, site.dial(foreign).await, plain] {
        assert_eq!(admitted(channel).await, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stock_clients_plan_is_checked_like_our_own() {
    let site = Site::start(None);
    let plan = Plan { max_parallel: Some(0), ..Plan::new(Profile::Quick, vec!["n1".parse().unwrap()], 1) };
    let request = v1::SubmitRequest { ramp_run_id: "r".into(), plan: plan.to_wire(), ..Default::default() };
    let refusal =
        RunServiceClient::new(site.dial_as(CertRole::Admin, None).await).submit(request).await.unwrap_err();
    assert_eq!(refusal.message(), "the plan's `max_parallel` is out of range");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_run_admits_only_its_own_nodes() {
    let site = Site::start(Some(&["n1", "n2"]));
    let channel = site.dial_as(CertRole::Worker, None).await;
    assert_eq!(admitted(channel.clone()).await, ["work"]);
    let refusal = async |name| greet(channel.clone(), name, false).await.unwrap_err().message().to_owned();
    assert_eq!(refusal("n3").await, "n3 is not one of this run's nodes");
    site.hub.gone(&"n2".parse().unwrap(), "dropped".into());
    assert_eq!(refusal("n2").await, "the run goes on without n2");
}

#[tokio::test(flavor = "multi_thread")]
async fn other_versions_work_together_or_say_why_not() {
    let site = Site::start(None);
    let (channel, name) = (site.dial_as(CertRole::Worker, Some("n1")).await, "n1".parse().unwrap());
    let inventory =
        v1::Inventory { name: "n1".into(), fleetramp_version: "7.0.0".into(), ..Default::default() };
    // It has a kind of device that this version cannot read.
    let later =
        v1::Inventory { devices: vec![v1::Device { kind: 99, ..Default::default() }], ..inventory.clone() };
    for (revision, remedy) in [(0, "upgrade the worker"), (REVISION + 1, "upgrade the coordinator first")] {
        let refusal = greet_as_of(revision, channel.clone(), later.clone()).await.unwrap_err();
        assert!(
            refusal.message().contains("fleetramp 7.0.0") && refusal.message().ends_with(remedy),
            "{refusal}"
        );
        assert_eq!(site.hub.why_refused(&name).as_deref(), Some(refusal.message()));
    }
    greet_as_of(REVISION, channel, inventory).await.unwrap();
    assert_eq!(site.hub.why_refused(&name), None);

    let mut runs = RunServiceClient::new(site.dial_as(CertRole::Admin, Some("ops")).await);
    let refusal =
        runs.submit(v1::SubmitRequest { revision: REVISION + 1, ..Default::default() }).await.unwrap_err();
    assert!(refusal.message().contains("might ignore part of the plan"), "{refusal}");
}
