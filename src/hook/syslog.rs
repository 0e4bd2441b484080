//! A line to the local syslog. It never waits, and a log that is not there costs only the line.

use std::os::unix::net::UnixDatagram;

use fleetramp_model::text::shortened;

pub(crate) const ERROR: u8 = 3;
pub(crate) const WARNING: u8 = 4;
pub(crate) const INFO: u8 = 6;
const DAEMON: u8 = 3 << 3;
const SOCKET_VARIABLE: &str = "FLEETRAMP_SYSLOG";

pub(crate) fn send(priority: u8, line: &str) {
    let message =
        format!("<{}>fleetramp[{}]: {}", DAEMON | priority, std::process::id(), shortened(line, 1800));
    let path = std::env::var_os(SOCKET_VARIABLE).unwrap_or("/dev/log".into());
    let _ = UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true).and_then(|()| socket.send_to(message.as_bytes(), path))
    });
}
