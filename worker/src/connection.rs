//! Dialling the coordinator, and dialling again when the connection breaks.

use std::time::Duration;

use fleetramp_model::protocol::{ToCoordinator, ToWorker};
use fleetramp_proto::channel::{self, CallError, MAX_MESSAGE_BYTES, Security};
use fleetramp_proto::v1::worker_service_client::WorkerServiceClient;
use fleetramp_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

/// The outbox has room for a full spool and more.
const OUTBOX: usize = 1024;
/// Each address gets this head start over the next.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// The longest wait is well within the time that the coordinator gives a worker to come back.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(4));

/// The worker gives up after being refused for this long. A worker that died with its connection open keeps
/// its name until the coordinator notices the silence.
const REFUSED_FOR: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Dial {
    /// Each is `HOST:PORT`, and the likeliest comes first. All lead to the same coordinator.
    pub addresses: Vec<String>,
    pub security: Security,
    /// With `None`, the worker dials for ever.
    pub patience: Option<Patience>,
}

/// These limits say how long the worker goes on dialling before it gives up.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    pub at_first: Duration,
    pub after_a_loss: Duration,
}

pub(crate) enum Event {
    /// Dropping the sender closes the connection.
    Connected(mpsc::Sender<ToCoordinator>),
    Message(Box<ToWorker>),
    Disconnected,
}

/// Returns only when it is refused or its patience has run out.
pub(crate) async fn keep_connected(dial: &Dial, events: mpsc::Sender<Event>) -> CallError {
    let after =
        |wait: fn(Patience) -> Duration| dial.patience.map(|patience| Instant::now() + wait(patience));
    let (mut backoff, mut give_up) = (BACKOFF.0, after(|patience| patience.at_first));
    let (mut last, mut since) = (None, Instant::now());
    loop {
        let mut heard = false;
        let error = match dial_any(dial).await {
            Ok(channel) => {
                let error = session(channel, dial, &events, &mut heard).await;
                let _ = events.send(Event::Disconnected).await;
                error
            }
            Err(error) => error,
        };
        if heard {
            (backoff, give_up) = (BACKOFF.0, after(|patience| patience.after_a_loss));
        }
        if heard || last.as_ref() != Some(&error) {
            tracing::info!("not connected: {error}");
            (last, since) = (Some(error.clone()), Instant::now());
        }
        let is_final = match &error {
            CallError::Refused(_) => true,
            CallError::Taken(_) => since.elapsed() >= REFUSED_FOR,
            CallError::Failed(_) => false,
        };
        if is_final || give_up.is_some_and(|at| Instant::now() >= at) {
            return error;
        }
        // Jitter keeps a fleet from coming back all at once.
        sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        backoff = (backoff * 2).min(BACKOFF.1);
    }
}

async fn dial_any(dial: &Dial) -> Result<Channel, CallError> {
    let mut dials = JoinSet::new();
    for (turn, address) in (0..).zip(dial.addresses.clone()) {
        let security = dial.security.clone();
        dials.spawn(async move {
            sleep(NEXT_ADDRESS_AFTER * turn).await;
            channel::connect(&address, &security)
                .await
                .map_err(|error| (address, CallError::new(&error, &security)))
        });
    }
    let mut reasons = Vec::new();
    while let Some(Ok(dialled)) = dials.join_next().await {
        match dialled {
            Ok(channel) => return Ok(channel),
            // Of several addresses, one may well lead to another program.
            Err((_, refusal @ CallError::Refused(_))) if dial.addresses.len() == 1 => return Err(refusal),
            Err((address, error)) => reasons.push(format!("{address}: {error}")),
        }
    }
    Err(CallError::Failed(reasons.join("; ")))
}

/// Returns why it ended.
async fn session(channel: Channel, dial: &Dial, events: &mpsc::Sender<Event>, heard: &mut bool) -> CallError {
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let _ = events.send(Event::Connected(outbox)).await;
    let mut client = WorkerServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let outgoing = ReceiverStream::new(outgoing).map(Wire::<v1::ToCoordinator>::to_wire);
    let mut incoming = match client.session(outgoing).await {
        Ok(response) => response.into_inner(),
        Err(status) => return CallError::new(&status, &dial.security),
    };
    tracing::info!("connected to the coordinator");
    loop {
        match incoming.message().await.map(|message| message.map(ToWorker::from_wire)) {
            Ok(Some(Ok(message))) => {
                *heard = true;
                let _ = events.send(Event::Message(Box::new(message))).await;
            }
            Ok(Some(Err(error))) => return CallError::Failed(error.to_string()),
            Ok(None) => return CallError::Failed("the coordinator closed the connection".into()),
            Err(status) => return CallError::new(&status, &dial.security),
        }
    }
}
