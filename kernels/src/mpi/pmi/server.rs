//! Threads of the first rank admit the other ranks and answer their libraries.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fleetramp_model::inventory::Rail;
use socket2::{Domain, Socket, Type};

use super::protocol::Store;
use super::{Greeting, Invitation};

/// A caller has this long to give the token. A port scanner holds the listener up no longer.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);
const BACKLOG: i32 = 4096;
/// There is a thread for each rank, and none needs much.
const STACK_BYTES: usize = 128 << 10;

pub(crate) struct Server(JoinHandle<io::Result<()>>);

impl Server {
    pub(super) fn start(rail: Option<&Rail>, rank_count: u32) -> io::Result<(Self, Invitation)> {
        let (bound, reachable) = addresses(rail)?;
        let bound = SocketAddr::from((bound, 0));
        let socket = Socket::new(Domain::for_address(bound), Type::STREAM, None)?;
        socket.bind(&bound.into())?;
        socket.listen(BACKLOG)?;
        let listener = TcpListener::from(socket);
        let (port, mut token) = (listener.local_addr()?.port(), [0; 16]);
        getrandom::fill(&mut token)?;
        let thread =
            thread::Builder::new().name("pmi".into()).spawn(move || serve(listener, token, rank_count))?;
        let addresses = reachable.into_iter().map(|address| (address, port).into()).collect();
        Ok((Self(thread), Invitation { addresses, token }))
    }

    /// The other ranks still send requests to the server as they leave MPI.
    pub(crate) fn wait_for_the_last_rank(self) {
        let _ = self.0.join();
    }
}

/// Returns the address to listen on, and those at which the others can try it. An RDMA port has no address, so
/// then they are all of the node's.
fn addresses(rail: Option<&Rail>) -> io::Result<(IpAddr, Vec<IpAddr>)> {
    if let Some(address) = rail.map_or(Some(Ipv4Addr::LOCALHOST.into()), |rail| rail.address) {
        return Ok((address, vec![address]));
    }
    let mut interfaces = if_addrs::get_if_addrs()?;
    interfaces.retain(|interface| !interface.is_link_local() && !interface.is_loopback());
    let (v4, v6): (Vec<_>, Vec<_>) =
        interfaces.iter().map(|interface| interface.ip()).partition(IpAddr::is_ipv4);
    Ok(if v4.is_empty() { (Ipv6Addr::UNSPECIFIED.into(), v6) } else { (Ipv4Addr::UNSPECIFIED.into(), v4) })
}

fn serve(listener: TcpListener, token: [u8; 16], rank_count: u32) -> io::Result<()> {
    let mut callers = std::collections::BTreeMap::new();
    while callers.len() < rank_count as usize {
        let (mut stream, _) = listener.accept()?;
        if let Ok(Some((rank, first_rank))) = admit(&mut stream, &token)
            && rank < rank_count
        {
            callers.insert(rank, (first_rank, stream));
        }
    }
    drop(listener);
    let first_ranks: Vec<_> = callers.values().map(|(first_rank, _)| *first_rank).collect();
    let (store, mut threads) = (Arc::new(Store::new(&first_ranks)), Vec::new());
    for (_, stream) in callers.into_values() {
        let store = store.clone();
        threads.push(thread::Builder::new().stack_size(STACK_BYTES).spawn(move || answer(&stream, &store))?);
    }
    // Our own library may send its last request only as the process exits, so it is not waited for.
    for thread in threads.into_iter().skip(1) {
        let _ = thread.join();
    }
    Ok(())
}

/// Returns the caller's rank and the first rank of its node, if it has the token.
fn admit(stream: &mut TcpStream, token: &[u8]) -> io::Result<Option<(u32, u32)>> {
    let mut greeting = Greeting::default();
    stream.set_read_timeout(Some(TOKEN_TIMEOUT))?;
    stream.read_exact(&mut greeting)?;
    let Some(([rank, first_rank], _)) = greeting.strip_prefix(token).map(<[u8]>::as_chunks) else {
        return Ok(None);
    };
    stream.set_read_timeout(None)?;
    stream.set_nodelay(true)?;
    stream.write_all(&[1])?;
    Ok(Some((u32::from_be_bytes(*rank), u32::from_be_bytes(*first_rank))))
}

fn answer(mut stream: &TcpStream, store: &Store) -> io::Result<()> {
    for request in BufReader::new(stream).lines() {
        let request = request?;
        let Some(reply) = store.reply(&request) else {
            // Closing the connection makes the library give up.
            eprintln!("fleetramp: MPI ends after the request: {request}");
            break;
        };
        stream.write_all(format!("cmd={reply}\n").as_bytes())?;
        if reply.starts_with("finalize_ack") {
            break;
        }
    }
    Ok(())
}
