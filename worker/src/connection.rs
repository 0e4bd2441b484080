//! Dialling the coordinator, and dialling again when the connection breaks.

use std::time::Duration;

use fleetramp_model::protocol::ToWorker;
use fleetramp_proto::channel::{self, MAX_MESSAGE_BYTES, root_cause};
use fleetramp_proto::tls::Credentials;
use fleetramp_proto::v1::worker_service_client::WorkerServiceClient;
use fleetramp_proto::{Wire, v1};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::Patience;

/// Room for a full spool and more.
const OUTBOX: usize = 1024;
/// The head start of each address over the next.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// The longest wait is well within the time that the coordinator gives a worker to come back.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(4));

pub enum Event {
    /// Dropping the sender closes the connection.
    Connected(mpsc::Sender<v1::ToCoordinator>),
    Message(Box<ToWorker>),
    Disconnected,
}

/// Returns only when its patience has run out, with the last reason.
pub async fn keep_connected(
    addresses: &[String],
    credentials: &Credentials,
    patience: Patience,
    events: mpsc::Sender<Event>,
) -> String {
    let (mut backoff, mut give_up) = (BACKOFF.0, Instant::now() + patience.at_first);
    loop {
        let reason = match dial_any(addresses, credentials).await {
            Ok(channel) => {
                let mut heard = false;
                let reason = session(channel, &events, &mut heard).await;
                let _ = events.send(Event::Disconnected).await;
                if heard {
                    (backoff, give_up) = (BACKOFF.0, Instant::now() + patience.after_a_loss);
                }
                reason
            }
            Err(reason) => reason,
        };
        tracing::debug!("not connected: {reason}");
        if Instant::now() >= give_up {
            return reason;
        }
        // Jitter keeps a fleet from coming back all at once.
        sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        backoff = (backoff * 2).min(BACKOFF.1);
    }
}

async fn dial_any(addresses: &[String], credentials: &Credentials) -> Result<Channel, String> {
    let mut dials = JoinSet::new();
    for (turn, address) in (0..).zip(addresses.to_vec()) {
        let credentials = credentials.clone();
        dials.spawn(async move {
            sleep(NEXT_ADDRESS_AFTER * turn).await;
            channel::connect(&address, &credentials)
                .await
                .map_err(|error| format!("{address}: {}", root_cause(&error)))
        });
    }
    let mut reasons = Vec::new();
    while let Some(Ok(dialled)) = dials.join_next().await {
        match dialled {
            Ok(channel) => return Ok(channel),
            Err(reason) => reasons.push(reason),
        }
    }
    Err(reasons.join("; "))
}

/// Returns why it ended.
async fn session(channel: Channel, events: &mpsc::Sender<Event>, heard: &mut bool) -> String {
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let _ = events.send(Event::Connected(outbox)).await;
    let mut client = WorkerServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let mut incoming = match client.session(ReceiverStream::new(outgoing)).await {
        Ok(response) => response.into_inner(),
        Err(status) => return root_cause(&status),
    };
    loop {
        match incoming.message().await.map(|message| message.map(ToWorker::from_wire)) {
            Ok(Some(Ok(message))) => {
                *heard = true;
                let _ = events.send(Event::Message(Box::new(message))).await;
            }
            Ok(Some(Err(error))) => return error.to_string(),
            Ok(None) => return "the coordinator closed the connection".into(),
            Err(status) => return root_cause(&status),
        }
    }
}
