//! The worker's end of a rank's socket.

use std::sync::Arc;

use fleetramp_model::outcome::{Fault, FaultKind};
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

/// This is what a rank said before its process went.
pub(super) struct Served {
    pub rank: u32,
    has_joined_mpi: bool,
}

impl Served {
    /// Explains the end of an MPI rank that gave no result. MPI ends all ranks when one fails, so that points at
    /// nobody. An end in MPI_Init is most often the library's set-up, which is no evidence against the hardware.
    pub(super) fn fault_on_mpi(&self) -> Fault {
        if self.has_joined_mpi {
            Fault::new(FaultKind::Disconnected, "an MPI rank ended without a result")
        } else {
            Fault::new(FaultKind::Error, "an MPI rank ended in MPI_Init")
        }
    }
}

impl Pipes {
    /// Passes messages both ways until the rank's process is gone. It returns `None` unless the rank
    /// was one of this node's.
    pub(super) async fn serve(&self, socket: UnixStream, on_hello: impl FnOnce(u32)) -> Option<Served> {
        let (reader, writer) = socket.into_split();
        let mut reader = BufReader::new(reader);
        let FromRank::Hello { rank } = read_json(&mut reader).await? else { return None };
        let spec = self.specs.iter().find(|spec| spec.rank == rank)?;
        on_hello(rank);
        self.events.send(Event::Message { rank, message: FromRank::Hello { rank } }).await;

        // A task of its own, since a stopped rank reads nothing.
        let telling = tokio::spawn(tell(writer, ToRank::Spec(Box::new(spec.clone())), self.told.clone()));
        let mut has_joined_mpi = false;
        while let Some(message) = read_json(&mut reader).await {
            has_joined_mpi |= message == FromRank::JoinedMpi;
            self.events.send(Event::Message { rank, message }).await;
        }
        telling.abort();
        Some(Served { rank, has_joined_mpi })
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
