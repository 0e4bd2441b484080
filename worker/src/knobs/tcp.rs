//! TCP's congestion control. Each rank sets it on its own sockets, so there is nothing to put back.

use std::fs;
use std::io::ErrorKind;

use socket2::{Domain, Socket, Type};

/// Sees that a rank of this worker could use the algorithm.
pub(super) fn check(algorithm: &str) -> Result<(), String> {
    // Root asking for one that is absent would have the kernel load a module, which would stay.
    let available = fs::read_to_string("/proc/sys/net/ipv4/tcp_available_congestion_control").ok();
    if let Some(available) = available.filter(|list| list.split_whitespace().all(|own| own != algorithm)) {
        return Err(format!(
            "the kernel has {}, and not {algorithm}; modprobe may load it",
            available.trim()
        ));
    }
    let set = Socket::new(Domain::IPV4, Type::STREAM, None)
        .and_then(|socket| socket.set_tcp_congestion(algorithm.as_bytes()));
    set.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => {
            format!("{algorithm} needs root, since it is not in net.ipv4.tcp_allowed_congestion_control")
        }
        _ => format!("{algorithm}: {error}"),
    })
}
