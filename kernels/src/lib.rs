//! What a rank runs: verified compute, and verified collectives.

pub mod clock;
pub mod compute;
pub mod link;
pub mod tcp;
pub mod traffic;

use std::io;
use std::os::unix::net::UnixStream;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::{Backend, Workload};

/// The whole life of a rank that its worker started directly.
pub fn run_rank(socket: UnixStream, rank: u32) -> io::Result<()> {
    link::Greeting::exchange(socket, rank)?.run(|spec, link| match &spec.workload {
        Workload::Compute(compute) => compute::measure(spec, compute.precision, link),
        Workload::Traffic(traffic) if traffic.backend == Backend::Tcp => {
            let mut mesh = tcp::Mesh::join(spec, traffic.collective, link)?;
            traffic::measure(spec, traffic, &mut mesh, link)
        }
        Workload::Traffic(traffic) => {
            Err(Fault::new(FaultKind::Error, format!("this program has no {} backend", traffic.backend)))
        }
    })
}
