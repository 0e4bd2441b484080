//! Both ends of the launch agent's call to its worker.

use std::io::{self, Write};
use std::path::Path;

use tokio::io::BufReader;
use tokio::net::UnixStream;

use crate::ranks::pipe::read_json;

/// mpirun knows the other nodes by these made-up names, so the user's names need not resolve.
const HOST_PREFIX: &str = "fleetramp-node-";

pub(super) fn host_name(position: usize) -> String {
    if position == 0 { "localhost".into() } else { format!("{HOST_PREFIX}{position}") }
}

/// Hands mpirun's request to the worker. `arguments` are a host and the words for it, as ssh would get them.
pub fn call_worker(socket: &Path, arguments: &[String]) -> io::Result<()> {
    let call = arguments
        .split_first()
        .and_then(|(host, words)| Some((host.strip_prefix(HOST_PREFIX)?.parse().ok()?, words)));
    let call: (u32, &[String]) =
        call.ok_or_else(|| io::Error::other("mpirun named a host that is not in the trial"))?;
    writeln!(std::os::unix::net::UnixStream::connect(socket)?, "{}", serde_json::to_string(&call)?)
}

/// Returns the node's position in the trial, and the words to run there.
pub(crate) async fn hear_agent(socket: UnixStream) -> Option<(u32, Vec<String>)> {
    read_json(&mut BufReader::new(socket)).await
}
