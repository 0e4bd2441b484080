//! The worker's end of a rank's socket.

use std::sync::Arc;

use fleetramp_model::pipe::{FromRank, RankSpec, ToRank};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::watch;

use super::events::{Event, Events};

const LONGEST_LINE: u64 = 1 << 20;

/// All the sockets of an attempt share these.
#[derive(Clone)]
pub(super) struct Pipes {
    pub specs: Arc<[RankSpec]>,
    pub told: watch::Receiver<Vec<ToRank>>,
    pub events: Events,
}

impl Pipes {
    /// Passes messages both ways until the rank's process is gone. Returns its rank, if it gave one
    /// of this node's.
    pub(super) async fn serve(&self, socket: UnixStream, on_hello: impl FnOnce(u32)) -> Option<u32> {
        let (reader, writer) = socket.into_split();
        let mut reader = BufReader::new(reader);
        let FromRank::Hello { rank } = read_json(&mut reader).await? else { return None };
        let spec = self.specs.iter().find(|spec| spec.rank == rank)?;
        on_hello(rank);
        self.events.send(Event::Message { rank, message: FromRank::Hello { rank } }).await;

        // A task of its own, since a stopped rank reads nothing.
        let telling = tokio::spawn(tell(writer, ToRank::Spec(Box::new(spec.clone())), self.told.clone()));
        while let Some(message) = read_json(&mut reader).await {
            self.events.send(Event::Message { rank, message }).await;
        }
        telling.abort();
        Some(rank)
    }
}

async fn tell(
    mut writer: OwnedWriteHalf,
    spec: ToRank,
    mut told: watch::Receiver<Vec<ToRank>>,
) -> Option<()> {
    let mut message = spec;
    for index in 0.. {
        let mut line = serde_json::to_vec(&message).ok()?;
        line.push(b'\n');
        writer.write_all(&line).await.ok()?;
        message = told.wait_for(|told| told.len() > index).await.ok()?[index].clone();
    }
    None
}

/// Returns the next line's value, or `None` at the end and for a line that is not one.
pub(crate) async fn read_json<T: DeserializeOwned>(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<T> {
    let mut line = Vec::new();
    reader.take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
    serde_json::from_slice(&line).ok()
}
