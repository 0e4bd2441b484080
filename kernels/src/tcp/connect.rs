//! Connecting a trial's ranks. A listener lasts one attempt and requires its random token.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::protocol::Offer;
use socket2::{Domain, Socket, Type};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a caller has to give its token. A port scanner holds the listener up no longer.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);
const BACKLOG: i32 = 4096;

/// A rank's streams by distance around the ring: `to[d]` leads to rank + d, and `from[d]` comes
/// from rank − d. Each carries data one way.
pub(crate) struct Streams {
    pub to: BTreeMap<usize, TcpStream>,
    pub from: BTreeMap<usize, TcpStream>,
}

impl Streams {
    /// The congestion control that the connections really have. A route can override a socket's.
    pub(crate) fn algorithms(&self) -> BTreeSet<String> {
        let names =
            self.to.values().filter_map(|stream| socket2::SockRef::from(stream).tcp_congestion().ok());
        names.map(|name| String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned()).collect()
    }
}

pub(crate) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    interface: Option<String>,
    token: u128,
    /// Sockets that were given their congestion control beforehand.
    prepared: Vec<Socket>,
}

impl Listener {
    /// Listens on the rail, or on loopback without one.
    pub(crate) fn open(rail: Option<&Rail>) -> Result<Self, Fault> {
        let error = |detail: String| Fault::new(FaultKind::Error, detail);
        let ip = match rail {
            Some(rail) => rail.address.ok_or_else(|| error(format!("{} has no IP address", rail.name)))?,
            None => IpAddr::from(Ipv4Addr::LOCALHOST),
        };
        let open = || -> io::Result<Self> {
            let socket = bound_socket(ip)?;
            socket.listen(BACKLOG)?;
            let socket = TcpListener::from(socket);
            let mut token = [0; 16];
            getrandom::fill(&mut token)?;
            let interface = rail.map(|rail| rail.name.clone());
            Ok(Self {
                address: socket.local_addr()?,
                socket,
                interface,
                token: u128::from_le_bytes(token),
                prepared: Vec::new(),
            })
        };
        open().map_err(|cause| error(format!("cannot listen on {ip}: {cause}")))
    }

    /// Makes the sockets to send on now, while the rank may still have the right to any algorithm.
    pub(crate) fn prepare(&mut self, algorithm: &str, sockets: usize) -> Result<(), Fault> {
        let socket = |_| {
            let socket = bound_socket(self.address.ip())?;
            socket.set_tcp_congestion(algorithm.as_bytes()).map(|()| socket)
        };
        let prepared = (0..sockets).map(socket).collect::<io::Result<_>>();
        self.prepared = prepared
            .map_err(|cause| Fault::new(FaultKind::Error, format!("cannot use {algorithm}: {cause}")))?;
        Ok(())
    }

    pub(crate) fn offer(&self) -> String {
        format!("{} {:x}", self.address, self.token)
    }

    /// Every rank dials first and accepts afterwards, which the backlog makes safe.
    pub(crate) fn connect(
        mut self,
        rank: usize,
        ranks: usize,
        offers: &[Offer],
        distances: &BTreeSet<usize>,
    ) -> Result<Streams, Fault> {
        let disconnected = |detail: String| Fault::new(FaultKind::Disconnected, detail);
        let mut streams = Streams { to: BTreeMap::new(), from: BTreeMap::new() };
        for &distance in distances {
            let peer = ((rank + distance) % ranks) as u32;
            let (address, token) = offers
                .binary_search_by_key(&peer, |offer| offer.rank)
                .ok()
                .and_then(|place| parse_offer(&offers[place].data))
                .ok_or_else(|| Fault::new(FaultKind::Error, format!("rank {peer} gave no address")))?;
            let stream = self
                .dial(address, token, distance)
                .map_err(|cause| disconnected(format!("cannot reach rank {peer} at {address}: {cause}")))?;
            streams.to.insert(distance, stream);
        }
        while streams.from.len() < distances.len() {
            let (stream, _) =
                self.socket.accept().map_err(|cause| disconnected(format!("accept: {cause}")))?;
            if let Ok(Some(distance)) = self.admit(&stream)
                && distances.contains(&distance)
            {
                streams.from.entry(distance).or_insert(stream);
            }
        }
        Ok(streams)
    }

    fn dial(&mut self, address: SocketAddr, token: u128, distance: usize) -> io::Result<TcpStream> {
        let socket = self.prepared.pop().map_or_else(|| bound_socket(self.address.ip()), Ok)?;
        if let Some(interface) = &self.interface
            && address.ip() != self.address.ip()
        {
            // With several NICs in one subnet, the address alone does not choose the NIC. Kernels
            // before 5.7 let only root do this; the routing table then decides.
            let _ = socket.bind_device(Some(interface.as_bytes()));
        }
        socket.connect_timeout(&address.into(), CONNECT_TIMEOUT)?;
        let mut stream = TcpStream::from(socket);
        stream.set_nodelay(true)?;
        stream.write_all(&[&token.to_le_bytes()[..], &(distance as u32).to_le_bytes()].concat())?;
        stream.set_nonblocking(true)?;
        Ok(stream)
    }

    /// Returns the caller's distance, if it knows the token.
    fn admit(&self, mut stream: &TcpStream) -> io::Result<Option<usize>> {
        let (mut token, mut distance) = ([0; 16], [0; 4]);
        stream.set_read_timeout(Some(TOKEN_TIMEOUT))?;
        stream.read_exact(&mut token)?;
        stream.read_exact(&mut distance)?;
        stream.set_nonblocking(true)?;
        Ok((u128::from_le_bytes(token) == self.token).then_some(u32::from_le_bytes(distance) as usize))
    }
}

fn bound_socket(ip: IpAddr) -> io::Result<Socket> {
    let address = SocketAddr::new(ip, 0);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

fn parse_offer(data: &str) -> Option<(SocketAddr, u128)> {
    let (address, token) = data.split_once(' ')?;
    Some((address.parse().ok()?, u128::from_str_radix(token, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_without_the_token_is_not_taken_for_a_rank() {
        let mut listener = Listener::open(None).unwrap();
        let _stranger = listener.dial(listener.address, listener.token ^ 1, 1).unwrap();
        let offers = [Offer { rank: 0, data: listener.offer() }];
        let streams = listener.connect(0, 1, &offers, &[1].into()).unwrap();
        assert_eq!(streams.from[&1].peer_addr().unwrap(), streams.to[&1].local_addr().unwrap());
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["10.0.0.1:4000 ab12", "[fd00::1]:9 f"], 2000, |text| _ = parse_offer(text));
    }
}
