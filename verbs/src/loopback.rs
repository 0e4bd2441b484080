//! A stream from one of a node's ports to itself or to another, with both ends in this process.

use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::workload::Collective;

use crate::Result;
use crate::memory::{Buffers, Region};
use crate::mesh::{Mesh, Place, Transfer, Unconnected, first_cause};
use crate::port::Port;

/// It is a broadcast between two ranks, each on a thread of its own.
pub struct Loopback {
    ends: [(Mesh, Transfer); 2],
}

impl Loopback {
    /// Each region is registered with the port beside it, and both have the same size.
    pub fn connect((from, source): (&Arc<Port>, Region), (to, target): (&Arc<Port>, Region)) -> Result<Self> {
        let (words, shared) = (source.word_count(), Arc::default());
        let end = |rank, port, buffers| {
            let place = Place { rank, ranks: 2, collective: Some(Collective::Broadcast), threads: 1 };
            Unconnected::sharing(port, place, buffers, Arc::clone(&shared))
        };
        let sender = end(0, from, Buffers { input: source, ..Buffers::on_host(from, 0, 0, 0)? })?;
        let receiver = end(1, to, Buffers { output: target, ..Buffers::on_host(to, 0, 0, 0)? })?;
        let offers = [sender.offer(), receiver.offer()];
        let connect = |end: Unconnected| {
            let mesh = end.connect(|rank| Some(offers[rank].as_str()))?;
            mesh.plan(words).map(|transfer| (mesh, transfer))
        };
        Ok(Self { ends: [connect(sender)?, connect(receiver)?] })
    }

    /// Sends the source this many times, and returns how long that took the sender.
    pub fn run(&mut self, repeats: usize, moved: &(dyn Fn() + Sync)) -> Result<Duration> {
        let [(sender, sent), (receiver, received)] = &mut self.ends;
        let results = std::thread::scope(|scope| {
            let receiving = scope.spawn(|| receiver.run(received, repeats, moved));
            let sending = sender.run(sent, repeats, moved);
            vec![sending, receiving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))]
        });
        Ok(first_cause(results)?[0].1)
    }

    pub fn target(&mut self) -> &mut Region {
        &mut self.ends[1].0.buffers.output
    }
}
