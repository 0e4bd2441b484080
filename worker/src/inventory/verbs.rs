//! Which of a node's RDMA ports our own traffic can use.

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_verbs::{Library, memlock};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// Marks the ports that libibverbs can drive, and says why if there are RDMA ports and it can drive none. No
/// device is opened.
pub(super) fn mark_ports(rails: &mut [Rail]) -> Result<(), String> {
    let mut ports: Vec<_> = rails.iter_mut().filter(|rail| rail.kind == RailKind::Rdma).collect();
    if ports.is_empty() {
        return Ok(());
    }
    let devices = Library::load().and_then(Library::device_names).map_err(|fault| fault.detail)?;
    for rail in &mut ports {
        rail.port.has_verbs = devices.iter().any(|device| rail.name.split(':').next() == Some(device));
    }
    if ports.iter().any(|rail| rail.port.has_verbs) {
        return Ok(());
    }
    Err("libibverbs has no driver for its ports, or they have no reliable connections, as with EFA and Slingshot".into())
}

/// Raises the limit on locked memory as far as it goes, since a rank may lack the right to, and returns what is
/// left of it. The ranks of every backend inherit it. The kernel does not hold a process with `CAP_IPC_LOCK` to the
/// limit, so such a process has none.
pub(super) fn raise_memlock() -> Option<u64> {
    memlock::adjust(None);
    let is_exempt = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
    getrlimit(Resource::Memlock).current.filter(|_| !is_exempt)
}
