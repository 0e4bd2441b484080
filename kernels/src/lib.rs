//! What a rank runs: verified compute, and verified collectives.

mod burn;
pub mod clock;
mod compat;
pub mod compute;
mod counters;
mod dead_path;
mod environment;
mod gpu_context;
mod gpu_memory;
mod host_memory;
pub mod link;
pub mod mpi;
mod nccl;
mod port_query;
mod script;
mod slices;
pub mod tcp;
pub mod traffic;
mod training;
mod verbs;
mod watch;

use std::io;
use std::os::unix::net::UnixStream;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::workload::{Backend, Traffic, Workload};

/// Runs a rank from the handshake to the report.
///
/// Call it before the process has a second thread. A rank on a GPU has to set environment variables, and
/// otherwise reports an error in place of running.
pub fn run_rank(socket: UnixStream, rank: u32) -> io::Result<()> {
    let handshake = link::Handshake::exchange(socket, rank)?;
    let spec = handshake.spec.clone();
    match (&spec.workload, &spec.gpu) {
        (Workload::Compute(compute), None) => {
            handshake.run(|spec, link| compute::measure(spec, compute.precision, link))
        }
        (Workload::Compute(compute), Some(gpu)) => {
            let prepared = environment::set(environment::for_gpu_compute(gpu));
            handshake.run(|spec, link| prepared.and_then(|()| burn::measure(spec, gpu, compute, link)))
        }
        (Workload::Memory(_), _) => run_on_gpu(handshake, gpu_memory::inside::measure),
        (Workload::Copy(_), _) => run_on_gpu(handshake, gpu_memory::host::measure),
        (Workload::Peer(_), _) => run_on_gpu(handshake, gpu_memory::peer::measure),
        (Workload::Pulse(pulses), _) => {
            run_on_gpu(handshake, |spec, gpu, link| burn::pulse::measure(spec, gpu, pulses.precision, link))
        }
        (Workload::Traffic(traffic), _) => run_collective(handshake, &spec, traffic),
        (Workload::Training(training), gpu) => {
            // NCCL sets the GPUs that its ranks see afterwards.
            match gpu.as_ref().map_or(Ok(()), |gpu| environment::set(environment::for_gpu_compute(gpu))) {
                Ok(()) => run_collective(handshake, &spec, &training.traffic),
                Err(fault) => handshake.run(|_, _| Err(fault)),
            }
        }
        (Workload::HostMemory(_), _) => handshake.run(|spec, link| host_memory::measure(spec, link)),
        (Workload::Loopback(loopback), gpu) => {
            let prepared =
                gpu.as_ref().map_or(Ok(()), |gpu| environment::set(environment::for_gpu_compute(gpu)));
            handshake.run(|spec, link| {
                prepared?;
                verbs::on_port(spec, |rail, own| verbs::loopback::measure(spec, loopback, (rail, own), link))
            })
        }
        (Workload::Latency(_), _) => handshake.run(|spec, link| {
            verbs::on_port(spec, |rail, own| verbs::latency::measure(spec, (rail, own), link))
        }),
        (Workload::Watch(_), _) => handshake.run(|spec, link| Ok(watch::measure(spec, link))),
        (Workload::PortQuery(query), _) => {
            handshake.run(|spec, link| Ok(port_query::measure(spec, query, link)))
        }
        (Workload::Script(script), _) => handshake.run(|spec, link| script::measure(spec, script, link)),
    }
}

/// Runs a workload that only a GPU can.
fn run_on_gpu(
    handshake: link::Handshake,
    measure: impl FnOnce(&RankSpec, &RankGpu, &link::Link) -> Result<link::Measured, Fault>,
) -> io::Result<()> {
    let Some(gpu) = handshake.spec.gpu.clone() else {
        let detail = format!("{} needs a GPU, and this rank has none", handshake.spec.workload.label());
        return handshake.run(|_, _| Err(Fault::new(FaultKind::Error, detail)));
    };
    let prepared = environment::set(environment::for_gpu_compute(&gpu));
    handshake.run(|spec, link| prepared.and_then(|()| measure(spec, &gpu, link)))
}

/// Runs one rank of a collective on its backend.
fn run_collective(handshake: link::Handshake, spec: &RankSpec, traffic: &Traffic) -> io::Result<()> {
    match (traffic.backend, &spec.gpu) {
        (Backend::Nccl, Some(gpu)) => {
            let log = nccl::Log::new()?;
            let prepared = environment::set(nccl::variables(spec, gpu, traffic, &log));
            handshake.run(|spec, link| prepared.and_then(|()| nccl::measure(spec, gpu, traffic, log, link)))
        }
        (Backend::Tcp, _) => {
            let listener = tcp::listen(spec, traffic.collective);
            spec.user.map_or(Ok(()), link::become_user)?;
            handshake.run(|spec, link| tcp::measure(spec, traffic, listener?, link))
        }
        (Backend::Verbs, _) => handshake.run(|spec, link| {
            verbs::on_port(spec, |rail, own| verbs::collective::measure(spec, traffic, (rail, own), link))
        }),
        (Backend::Mpi, _) => mpi::run(handshake, traffic),
        (Backend::Nccl, None) => handshake.run(|_, _| {
            Err(Fault::new(FaultKind::Error, format!("this rank cannot run {}", traffic.backend)))
        }),
    }
}
