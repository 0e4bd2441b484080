//! The workers' service, which has one call: a stream in both directions for the life of a connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use fleetramp_model::protocol::{Hello, ToCoordinator};
use fleetramp_proto::channel::root_cause;
use fleetramp_proto::v1::to_coordinator::Kind;
use fleetramp_proto::v1::worker_service_server::SERVICE_NAME;
use fleetramp_proto::{Wire, revision, v1};
use futures_util::stream;
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::NamedService;
use tonic::{Request, Status};

use super::framing::{self, Incoming};
use crate::access::{Caller, Gate};
use crate::hub::{Connection, Hub, Outgoing};

const SESSION_PATH: &str = "/fleetramp.v1.WorkerService/Session";
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Workers {
    pub hub: Hub,
    pub gate: Arc<Gate>,
}

impl NamedService for Workers {
    const NAME: &'static str = SERVICE_NAME;
}

impl Service<http::Request<Body>> for Workers {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let workers = self.clone();
        Box::pin(async move { Ok(workers.session(request).await.unwrap_or_else(Status::into_http)) })
    }
}

impl Workers {
    async fn session(self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        if request.uri().path() != SESSION_PATH {
            return Err(Status::unimplemented("the workers' service has no such method"));
        }
        let request = Request::from_http(request);
        let caller = self.gate.identify(&request).inspect_err(log_refusal)?;
        let mut incoming = Incoming::new(request.into_inner());
        let first_burst = timeout(HELLO_TIMEOUT, incoming.next_burst()).await.unwrap_or(Ok(Vec::new()))?;
        let mut first_burst = first_burst.into_iter();
        let hello = self.admit(&caller, first_burst.next())?;
        let name = hello.inventory.name.clone();
        let warning = if hello.inventory.simulated { None } else { caller.warning() };
        if let Some(warning) = &warning {
            tracing::warn!("{warning}");
        }
        let (connection, outgoing) = self.hub.connect(hello, warning).inspect_err(log_refusal)?;
        // The reports that a worker has spooled may come in the same burst as its greeting.
        let mut passed_on = self.pass_on(&caller, &connection, first_burst);
        tokio::spawn(async move {
            while let Ok(true) = passed_on {
                passed_on = match incoming.next_burst().await {
                    Ok(burst) if burst.is_empty() => Ok(false),
                    Ok(burst) => self.pass_on(&caller, &connection, burst),
                    Err(status) => Err(status),
                };
            }
            if let Err(status) = passed_on {
                tracing::debug!("{name}: {}", root_cause(&status));
            }
            self.hub.disconnect(&connection);
        });
        Ok(framing::respond(stream::unfold(outgoing, all_that_is_ready)))
    }

    /// Checks that the first message is the greeting of a worker that may join.
    fn admit(&self, caller: &Caller, first: Option<v1::ToCoordinator>) -> Result<Box<Hello>, Status> {
        let Some(Kind::Hello(v1::Greeting { hello: Some(hello) })) = first.and_then(|first| first.kind)
        else {
            return Err(Status::unavailable("a worker must begin with a greeting"));
        };
        let version = hello.inventory.as_ref().map_or("", |inventory| &inventory.fleetramp_version);
        // The worker goes on dialling, so upgrading either side is enough.
        if let Err(reason) = revision::check_worker(hello.revision, version) {
            if caller.worker_name().is_none_or(|node| self.hub.note_refusal(node, &reason)) {
                tracing::warn!("refused {}: {reason}", caller.name());
            }
            return Err(Status::failed_precondition(reason));
        }
        let hello =
            Box::<Hello>::from_wire(hello).map_err(|error| Status::invalid_argument(error.to_string()))?;
        self.gate.admit_worker(caller, &hello.inventory).inspect_err(log_refusal)?;
        Ok(hello)
    }

    /// Gives the messages to the hub, and returns whether the connection is to go on.
    fn pass_on(
        &self,
        caller: &Caller,
        connection: &Connection,
        burst: impl IntoIterator<Item = v1::ToCoordinator>,
    ) -> Result<bool, Status> {
        self.gate.check_standing(caller)?;
        for message in burst {
            let message = ToCoordinator::from_wire(message)
                .map_err(|error| Status::invalid_argument(error.to_string()))?;
            if matches!(message, ToCoordinator::Hello { .. }) || !self.hub.receive(connection, message) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Waits for a message to the worker, and returns it with all that are queued behind it.
async fn all_that_is_ready(
    mut outbox: Receiver<Outgoing>,
) -> Option<(Vec<v1::ToWorker>, Receiver<Outgoing>)> {
    let mut burst = outbox.recv().await?;
    while let Ok(more) = outbox.try_recv() {
        burst.extend(more);
    }
    Some((burst.to_wire(), outbox))
}

fn log_refusal(refusal: &Status) {
    tracing::info!("refused a worker: {}", refusal.message());
}
