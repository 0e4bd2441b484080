//! Which of a node's RDMA ports our own traffic can use.

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_verbs::{Library, memlock};

/// Marks the ports that libibverbs can drive, and says why if there are RDMA ports and it can drive none. No
/// device is opened.
///
/// On a node with such ports it also raises the memlock limit, since a rank may lack the right to. The ranks of
/// NCCL and MPI inherit that too.
pub(super) fn mark_ports(rails: &mut [Rail]) -> Result<(), String> {
    let mut ports: Vec<_> = rails.iter_mut().filter(|rail| rail.kind == RailKind::Rdma).collect();
    if ports.is_empty() {
        return Ok(());
    }
    memlock::adjust(None);
    let devices = Library::load().and_then(Library::device_names).map_err(|fault| fault.detail)?;
    for rail in &mut ports {
        rail.port.has_verbs = devices.iter().any(|device| rail.name.split(':').next() == Some(device));
    }
    if ports.iter().any(|rail| rail.port.has_verbs) {
        return Ok(());
    }
    Err("libibverbs has no driver for its ports, or they have no reliable connections, as with EFA".into())
}
