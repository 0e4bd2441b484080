//! The built-in backend: the six collectives over plain TCP, for nodes without MPI or NCCL.

mod connect;
mod relay;

use std::sync::Arc;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::workload::schedule::{Leg, Target, barrier_distances};
use fleetramp_model::workload::{Collective, Traffic};

use self::connect::{Listener, Streams};
use self::relay::Relay;
use crate::link::{Link, Measured};
use crate::traffic::Communicator;
use crate::traffic::host::allocate;

pub(crate) struct Mesh {
    rank: usize,
    ranks: usize,
    streams: Streams,
    /// The partial sums that a reduce-scatter passes on.
    partial: Vec<u32>,
    moved: Box<dyn Fn() + Send>,
}

pub(crate) fn listen(spec: &RankSpec, collective: Collective) -> Result<Listener, Fault> {
    let mut listener = Listener::open(spec.rail.as_ref())?;
    if let Some(algorithm) = &spec.tcp_algorithm {
        listener.prepare(algorithm, collective.tcp_distances(spec.rank_count as usize).len())?;
    }
    Ok(listener)
}

pub(crate) fn measure(
    spec: &RankSpec,
    traffic: &Traffic,
    listener: Listener,
    link: &Arc<Link>,
) -> Result<Measured, Fault> {
    let mut mesh = Mesh::join(spec, traffic.collective, listener, link)?;
    let algorithms = mesh.streams.algorithms();
    if let Some((wanted, found)) = spec
        .tcp_algorithm
        .as_ref()
        .and_then(|wanted| Some((wanted, algorithms.iter().find(|own| *own != wanted)?)))
    {
        return Err(Fault::new(FaultKind::Error, format!("{wanted} reads back as {found}")));
    }
    let mut measured = crate::traffic::measure(spec, traffic, &mut mesh, link)?;
    measured.end.set_transports(algorithms.iter().map(|name| format!("TCP/{name}")).collect());
    Ok(measured)
}

impl Mesh {
    fn join(
        spec: &RankSpec,
        collective: Collective,
        listener: Listener,
        link: &Arc<Link>,
    ) -> Result<Self, Fault> {
        let (rank, ranks) = (spec.rank as usize, spec.rank_count as usize);
        if ranks < 2 {
            return Err(Fault::new(FaultKind::Error, "a collective needs two ranks or more"));
        }
        let offers = link.rendezvous(listener.offer());
        let streams = link
            .waiting_for_peers(|| listener.connect(rank, ranks, offers, &collective.tcp_distances(ranks)))?;
        let link = link.clone();
        Ok(Self { rank, ranks, streams, partial: Vec::new(), moved: Box::new(move || link.made_progress()) })
    }

    fn relay(&self, distance: usize, relay: Relay) -> Result<(), Fault> {
        relay.run(&self.streams.to[&distance], &self.streams.from[&distance], &self.moved).map_err(|cause| {
            let (next, previous) =
                ((self.rank + distance) % self.ranks, (self.rank + self.ranks - distance) % self.ranks);
            Fault::new(
                FaultKind::Disconnected,
                format!("sending to rank {next} and receiving from {previous}: {cause}"),
            )
        })
    }

    fn exchange(&self, distance: usize, out: &[u32], into: &mut [u32]) -> Result<(), Fault> {
        let legs = [Leg { words: 0..into.len(), add: false, forward: false }];
        self.relay(distance, Relay { first: out, input: &[], buffer: into, legs: &legs })
    }
}

impl Communicator for Mesh {
    fn run(&mut self, collective: Collective, input: &mut [u32], output: &mut [u32]) -> Result<(), Fault> {
        let words = input.len().max(output.len());
        let schedule = collective.schedule(self.rank, self.ranks, words);
        let mut partial = std::mem::take(&mut self.partial);
        for relay in &schedule.relays {
            let buffer = match relay.target {
                Target::Output => &mut *output,
                Target::PartialSums => {
                    if partial.len() < words {
                        partial = allocate(words)?;
                    }
                    &mut partial
                }
            };
            self.relay(
                relay.distance,
                Relay { first: &input[relay.first.clone()], input, buffer, legs: &relay.legs },
            )?;
        }
        schedule.own_share.copy(input, &partial, output);
        self.partial = partial;
        Ok(())
    }

    /// The ranks agree by dissemination, in log₂ n steps. The value travels with its complement, since a
    /// corrupted time would otherwise become a figure.
    fn greatest(&mut self, mut value: u64) -> Result<u64, Fault> {
        for distance in barrier_distances(self.ranks) {
            let mut theirs = [0u64; 2];
            self.exchange(
                distance,
                bytemuck::cast_slice(&[value, !value]),
                bytemuck::cast_slice_mut(&mut theirs),
            )?;
            if theirs[0] != !theirs[1] {
                return Err(Fault::new(FaultKind::Wrong, "a barrier message arrived corrupted"));
            }
            value = value.max(theirs[0]);
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::protocol::Offer;

    use super::*;
    use crate::traffic::data::Layout;
    use crate::traffic::host::Buffers;

    fn on_every_rank(collective: Collective, ranks: usize, work: impl Fn(&mut Mesh) + Sync) {
        let listeners: Vec<_> = (0..ranks).map(|_| Listener::open(None).unwrap()).collect();
        let offers: Vec<_> =
            (0..).zip(&listeners).map(|(rank, at)| Offer { rank, data: at.offer() }).collect();
        std::thread::scope(|scope| {
            for (rank, listener) in listeners.into_iter().enumerate() {
                let (offers, work) = (&offers, &work);
                scope.spawn(move || {
                    let streams =
                        listener.connect(rank, ranks, offers, &collective.tcp_distances(ranks)).unwrap();
                    work(&mut Mesh { rank, ranks, streams, partial: Vec::new(), moved: Box::new(|| ()) });
                });
            }
        });
    }

    #[test]
    fn every_collective_gives_the_known_data_at_awkward_sizes() {
        for &collective in Collective::ALL {
            for ranks in [2, 3, 5, 8] {
                on_every_rank(collective, ranks, |mesh| {
                    // Fewer words than ranks, uneven chunks, and more than the sockets hold.
                    for size in [4, 1004, 12_000_004] {
                        let mut buffers =
                            Buffers::new(Layout::new(collective, size, mesh.rank, ranks, 3)).unwrap();
                        mesh.run(collective, &mut buffers.input, &mut buffers.output).unwrap();
                        assert_eq!(buffers.verify_and_spoil(), Ok(()), "{collective} of {size} on {ranks}");
                    }
                });
            }
        }
    }

    #[test]
    fn all_ranks_learn_the_greatest_value() {
        on_every_rank(Collective::AllReduce, 7, |mesh| {
            assert_eq!(mesh.greatest(if mesh.rank == 3 { 99 } else { mesh.rank as u64 }), Ok(99));
        });
    }

    #[test]
    fn a_peer_that_leaves_is_a_broken_link_not_a_hang() {
        on_every_rank(Collective::AllReduce, 2, |mesh| {
            if mesh.rank == 0 {
                assert_eq!(mesh.greatest(0).unwrap_err().kind, FaultKind::Disconnected);
            }
        });
    }
}
