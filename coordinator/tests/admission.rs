//! Who gets a session, over real mutual TLS on loopback.
#![allow(clippy::unwrap_used)]

use fleetramp_coordinator::hub::Hub;
use fleetramp_coordinator::server::Server;
use fleetramp_proto::channel::{self, root_cause};
use fleetramp_proto::tls::{Credentials, ThrowAway};
use fleetramp_proto::v1;
use fleetramp_proto::v1::worker_service_client::WorkerServiceClient;
use tonic::transport::Endpoint;

/// The coordinator's first message, or why there was none.
async fn greet(
    channel: Result<tonic::transport::Channel, tonic::transport::Error>,
    name: &str,
) -> Result<v1::ToWorker, String> {
    let inventory = Some(v1::Inventory { name: name.into(), ..Default::default() });
    let hello = v1::Greeting { hello: Some(v1::Hello { inventory, held: Vec::new() }) };
    let messages =
        tokio_stream::once(v1::ToCoordinator { kind: Some(v1::to_coordinator::Kind::Hello(hello)) });
    let mut client = WorkerServiceClient::new(channel.map_err(|error| root_cause(&error))?);
    let mut answers = client.session(messages).await.map_err(|status| root_cause(&status))?.into_inner();
    answers.message().await.map_err(|status| root_cause(&status))?.ok_or("closed".into())
}

#[tokio::test]
async fn only_the_runs_own_workers_get_in() {
    let (run, other_run) = (ThrowAway::generate().unwrap(), ThrowAway::generate().unwrap());
    let hub = Hub::new(Default::default());
    let roster = ["n1".parse().unwrap(), "n2".parse().unwrap()];
    let server =
        Server::start(&hub, Some("127.0.0.1:0".parse().unwrap()), &run.coordinator, &roster).unwrap();
    let address = server.addresses()[0].to_string();
    let dial = async |credentials: &Credentials, name| {
        greet(channel::connect(&address, credentials).await, name).await
    };

    let welcome = dial(&run.worker, "n1").await.unwrap();
    assert!(matches!(welcome.kind, Some(v1::to_worker::Kind::Ping(_))));

    assert_eq!(dial(&run.worker, "n3").await.unwrap_err(), "n3 is not one of this run's nodes");
    hub.gone(&roster[1], "dropped".into());
    assert_eq!(dial(&run.worker, "n2").await.unwrap_err(), "the run goes on without n2");

    let trusting_stranger = Credentials { ca: run.worker.ca.clone(), ..other_run.worker.clone() };
    assert!(dial(&trusting_stranger, "n1").await.is_err());
    assert!(dial(&run.coordinator, "n1").await.is_err(), "a server's certificate is no client's");
    assert!(dial(&other_run.worker, "n1").await.unwrap_err().contains("invalid peer certificate"));
    let plain_text = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await;
    assert!(greet(plain_text, "n1").await.is_err());
}
