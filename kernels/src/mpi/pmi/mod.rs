//! The ranks of MPICH's family find each other through PMI-1.
//!
//! A launcher usually serves it. Here the trial's first rank does, so these libraries need neither their launcher
//! nor ssh. Each rank connects to it over TCP, gives the attempt's random token, and hands the connection to its
//! library as `PMI_FD`.

mod protocol;
mod server;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankMpi, RankSpec};
use serde::{Deserialize, Serialize};

pub(super) use self::server::Server;
use super::software_error;
use crate::environment::Variable;
use crate::link::Link;

/// One of the first rank's addresses gets this long to answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The server admits its callers one after the other, and there may be thousands.
const ADMITTED_WITHIN: Duration = Duration::from_secs(30);
/// With these, a library would look for the process manager of the batch job around us.
const OF_OTHER_LAUNCHERS: [&str; 6] =
    ["PMI_PORT", "MPIR_CVAR_PMI_VERSION", "PMI_VERSION", "PMIX_NAMESPACE", "I_MPI_PMI_LIBRARY", "I_MPI_PMI"];

/// The first rank's offer says how to reach it.
#[derive(Serialize, Deserialize)]
struct Invitation {
    addresses: Vec<SocketAddr>,
    token: [u8; 16],
}

/// A caller sends these bytes first: the token, its rank, and the first rank of its node.
type Greeting = [u8; 24];

/// This holds the descriptor that the library will use. Its number has to be in the environment before any thread
/// starts, which is before the first rank's address is known.
pub(super) struct Client(OwnedFd);

impl Client {
    pub(super) fn reserve() -> io::Result<Self> {
        Ok(Self(std::fs::File::open("/dev/null")?.into()))
    }

    pub(super) fn variables(&self, spec: &RankSpec, mpi: &RankMpi) -> Vec<Variable> {
        let numbers = [
            ("PMI_FD", self.0.as_raw_fd() as u32),
            ("PMI_RANK", spec.rank),
            ("PMI_SIZE", spec.rank_count),
            ("MPI_LOCALRANKID", spec.rank - mpi.first_rank),
            ("MPI_LOCALNRANKS", mpi.ranks_on_node),
        ];
        let set = numbers.map(|(name, number)| (name, Some(number.to_string())));
        set.into_iter().chain(OF_OTHER_LAUNCHERS.map(|name| (name, None))).collect()
    }

    /// Connects to the first rank. That rank starts the server first, and returns it.
    pub(super) fn connect(
        &mut self,
        spec: &RankSpec,
        mpi: &RankMpi,
        link: &Link,
    ) -> Result<Option<Server>, Fault> {
        let (mut server, mut offer) = (None, String::new());
        if spec.rank == 0 {
            let (started, invitation) = Server::start(spec.rail.as_ref(), spec.rank_count)
                .map_err(|cause| software_error(format!("cannot listen for the other ranks: {cause}")))?;
            (server, offer) = (Some(started), serde_json::to_string(&invitation).unwrap_or_default());
        }
        let first = link.rendezvous(offer).first();
        let invitation: Invitation = first
            .and_then(|offer| serde_json::from_str(&offer.data).ok())
            .ok_or_else(|| software_error("the first rank gave no address"))?;
        let stream =
            link.waiting_for_peers(|| dial(&invitation, spec.rank, mpi.first_rank)).map_err(|why| {
                // The ranks of an RDMA rail meet over another network, so a failure there says nothing of the rail.
                let is_on_the_rail = spec.rail.as_ref().is_some_and(|rail| rail.address.is_some());
                let kind = if is_on_the_rail { FaultKind::Disconnected } else { FaultKind::Error };
                Fault::new(kind, format!("cannot reach the first rank over IP: {why}"))
            })?;
        rustix::io::dup2(&stream, &mut self.0).map_err(|cause| software_error(format!("PMI_FD: {cause}")))?;
        Ok(server)
    }
}

/// Tries each address in turn. The error has the reason for each.
fn dial(invitation: &Invitation, rank: u32, first_rank: u32) -> Result<TcpStream, String> {
    let greeting = [&invitation.token[..], &rank.to_be_bytes(), &first_rank.to_be_bytes()].concat();
    let greet = |address| {
        let mut stream = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.write_all(&greeting)?;
        // Only the server answers, and not another program that has the same address on a private network.
        stream.set_read_timeout(Some(ADMITTED_WITHIN))?;
        stream.read_exact(&mut [0])?;
        stream.set_read_timeout(None)?;
        Ok::<_, io::Error>(stream)
    };
    let mut reasons = Vec::new();
    for address in &invitation.addresses {
        match greet(address) {
            Ok(stream) => return Ok(stream),
            Err(cause) => reasons.push(format!("{address}: {cause}")),
        }
    }
    Err(reasons.join("; "))
}
