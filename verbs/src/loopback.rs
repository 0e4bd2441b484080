//! A stream from one of a node's ports to itself or to another, with both ends in this process.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::Collective;

use crate::Result;
use crate::address::Protocol;
use crate::memory::{Buffers, Region};
use crate::mesh::{Mesh, Place, Transfer, Unconnected, first_cause};
use crate::port::Port;
use crate::queues::Shared;

/// It is a broadcast between two ranks, each on a thread of its own.
pub struct Loopback {
    ends: [(Mesh, Transfer); 2],
    ports: [Arc<Port>; 2],
    shared: Arc<Shared>,
}

impl Loopback {
    /// Each region is registered with the port beside it, and both have the same size.
    pub fn connect((from, source): (&Arc<Port>, Region), (to, target): (&Arc<Port>, Region)) -> Result<Self> {
        let (words, shared) = (source.word_count(), Arc::<Shared>::default());
        let end = |rank, port, buffers| {
            let place = Place { rank, ranks: 2, collective: Some(Collective::Broadcast), threads: 1 };
            Unconnected::sharing(port, place, buffers, Arc::clone(&shared))
        };
        let sender = end(0, from, Buffers { input: source, ..Buffers::on_host(from, 0, 0, 0)? })?;
        let receiver = end(1, to, Buffers { output: target, ..Buffers::on_host(to, 0, 0, 0)? })?;
        let offers = [sender.offer(), receiver.offer()];
        let ports = [from.clone(), to.clone()];
        let connect = |end: Unconnected| {
            let mesh = end
                .connect(|rank| Some(offers[rank].as_str()))
                .map_err(|fault| excuse_no_route(&ports, fault))?;
            mesh.plan(words).map(|transfer| (mesh, transfer))
        };
        Ok(Self { ends: [connect(sender)?, connect(receiver)?], ports, shared })
    }

    /// Sends the source this many times, and returns how long that took the sender.
    pub fn run(&mut self, repeats: usize, moved: &(dyn Fn() + Sync)) -> Result<Duration> {
        let [(sender, sent), (receiver, received)] = &mut self.ends;
        let results = std::thread::scope(|scope| {
            let receiving = scope.spawn(|| receiver.run(received, repeats, moved));
            let sending = sender.run(sent, repeats, moved);
            vec![sending, receiving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))]
        });
        match first_cause(results) {
            Ok(ends) => Ok(ends[0].1),
            Err(fault) if self.shared.has_met_peers.load(Relaxed) => Err(fault),
            Err(fault) => Err(excuse_no_route(&self.ports, fault)),
        }
    }

    pub fn target(&mut self) -> &mut Region {
        &mut self.ends[1].0.buffers.output
    }
}

/// Takes a failure from before the first packet got through. Where the site may never have meant there to be a
/// route, it says nothing of the hardware, and becomes an error.
fn excuse_no_route(ports: &[Arc<Port>; 2], fault: Fault) -> Fault {
    let is_one_port = Arc::ptr_eq(&ports[0], &ports[1]);
    let hint = match ports[0].address.protocol {
        _ if fault.kind != FaultKind::Disconnected => return fault,
        _ if ports.iter().any(|port| port.check_is_active().is_err()) => return fault,
        Protocol::RoceV2LinkLocal | Protocol::RoceV1 => ". The port has no routable IP address",
        Protocol::InfiniBand | Protocol::RoceV2OnIpv4 | Protocol::RoceV2OnIpv6 if is_one_port => {
            return fault;
        }
        Protocol::InfiniBand => "",
        Protocol::RoceV2OnIpv4 | Protocol::RoceV2OnIpv6 => {
            ". Between two RoCE ports of one host, Linux also needs a route out through the switch"
        }
    };
    Fault::new(FaultKind::Error, fault.detail + hint)
}
