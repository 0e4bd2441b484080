//! Noticing within seconds that a TCP connection carries nothing, as behind a wrong MTU.
//!
//! A time-out cannot tell a dead path from a large job that is slow to set up. The kernel can: a peer that is
//! slow, busy or stopped still acknowledges what it is sent, so only a dead path has one segment sent again
//! and again. The kernel's table is read, and not the sockets, since those of MPI and NCCL are not ours.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fleetramp_model::outcome::{Fault, FaultKind};

/// The pause doubles from 200 ms, so the fifth try comes after about 6 s. `tcp_mtu_probing` has had its turn
/// by then.
const TRIES_ON_FEW_RANKS: u32 = 5;
/// Many ranks can crowd one connection out for a while, so they get about 25 s.
const TRIES_ON_MANY_RANKS: u32 = 7;
const MOST_OF_FEW_RANKS: u32 = 16;

const ESTABLISHED: &str = "01";

/// A connection whose oldest segment has been sent again this many times.
#[derive(Debug, PartialEq, Eq)]
struct Connection {
    peer: IpAddr,
    tries: u32,
    inode: u64,
}

/// Returns the fault, if one of this process's connections is dead.
pub(crate) fn find(rank_count: u32) -> Option<Fault> {
    let least_tries = if rank_count <= MOST_OF_FEW_RANKS { TRIES_ON_FEW_RANKS } else { TRIES_ON_MANY_RANKS };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
    let mut dead: Vec<_> = tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect();
    dead.retain(|connection| connection.tries >= least_tries);
    if dead.is_empty() {
        return None;
    }
    let own = own_sockets();
    let Connection { peer, tries, .. } = dead.iter().find(|connection| own.contains(&connection.inode))?;
    let detail = format!(
        "{peer} took the connection but acknowledged no data in {tries} tries; compare the MTU along the path"
    );
    Some(Fault::new(FaultKind::Disconnected, detail))
}

fn own_sockets() -> HashSet<u64> {
    let inode = |entry: fs::DirEntry| {
        let target = fs::read_link(entry.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().filter_map(inode).collect()
}

/// Reads one line of the table, which the kernel's `proc_net_tcp.rst` describes.
fn parse(line: &str) -> Option<Connection> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, _, peer, ESTABLISHED, _, _, tries, _, _, inode, ..] = fields[..] else { return None };
    Some(Connection {
        peer: parse_address(peer.split_once(':')?.0)?,
        tries: u32::from_str_radix(tries, 16).ok()?,
        inode: inode.parse().ok()?,
    })
}

/// The address is written as 32-bit words, each in the machine's own byte order.
fn parse_address(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for word in hex.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => Some(Ipv4Addr::from(short).into()),
        Err(_) => Some(Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    const STUCK: &str =
        "3: 01004D0A:9C41 03004D0A:B26F 01 000153B0:00000000 01:00000276 00000005 0 0 44201 2";

    #[test]
    #[cfg(target_endian = "little")]
    fn a_line_gives_the_peer_and_the_tries_unless_the_connection_is_still_being_made() {
        assert_eq!(parse(STUCK), Some(Connection { peer: [10, 77, 0, 3].into(), tries: 5, inode: 44201 }));
        assert_eq!(parse(&STUCK.replace(" 01 ", " 02 ")), None);
        assert_eq!(parse_address("00000000000000000000000001000000"), Some(Ipv6Addr::LOCALHOST.into()));
    }

    #[test]
    fn a_peer_that_reads_nothing_is_not_a_dead_path() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        stream.set_nonblocking(true).unwrap();
        while stream.write(&[0; 1 << 16]).is_ok() {}

        let (table, own) = (fs::read_to_string("/proc/net/tcp").unwrap(), own_sockets());
        let listed = table.lines().filter_map(parse).any(|connection| own.contains(&connection.inode));
        assert_eq!((listed, find(2)), (true, None));
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&[STUCK], 2000, |text| _ = parse(text));
    }
}
