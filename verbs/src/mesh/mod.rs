//! A rank's connections to the peers that its collective needs, and the collective over them.

mod messages;
mod setup;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::time::{Duration, Instant};

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::workload::Collective;
use fleetramp_model::workload::schedule::OwnShare;

use self::messages::Messages;
pub use self::setup::Unconnected;
use crate::lane::{self, Lane, Route};
use crate::memory::Buffers;
use crate::offer::Offer;
use crate::queues::{Queues, Shared};
use crate::tuning::Tuning;
use crate::{Result, software_error};

/// A rank's place in its trial.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub rank: usize,
    pub ranks: usize,
    /// Without one, the ranks can only exchange small messages.
    pub collective: Option<Collective>,
    /// At most this many threads drive the data, and each takes its share of the lanes.
    pub threads: usize,
}

/// A link is two channels of one thread: one to the rank that is `distance` places ahead, and one from that as far behind.
#[derive(Debug, Clone, Copy)]
struct ChannelPair {
    distance: usize,
    thread: usize,
    sending: usize,
    receiving: usize,
}

pub struct Mesh {
    place: Place,
    tuning: Tuning,
    /// Each thread has its own. They are declared first, so that they are gone before the memory is.
    queues: Vec<Queues>,
    /// These are by distance, and then by lane.
    data_links: Vec<ChannelPair>,
    messages: Messages,
    peers: BTreeMap<usize, Offer>,
    shared: Arc<Shared>,
    pub buffers: Buffers,
}

/// A collective of one size, ready to be run any number of times.
pub struct Transfer {
    lanes_of_each_thread: Vec<Vec<Lane>>,
    /// No port moves this share, so the caller copies it.
    pub own_share: OwnShare,
}

impl Place {
    fn ahead(self, distance: usize) -> usize {
        (self.rank + distance) % self.ranks
    }

    fn behind(self, distance: usize) -> usize {
        (self.rank + self.ranks - distance) % self.ranks
    }
}

impl Mesh {
    /// Works out every write of the collective, where the larger of input and output has this many words.
    pub fn plan(&self, words: usize) -> Result<Transfer> {
        self.plan_as(
            self.place.collective.ok_or_else(|| software_error("these ranks have no collective"))?,
            words,
        )
    }

    /// Does the same for any collective that sends to the same peers as the one that the ranks were connected for.
    pub fn plan_as(&self, collective: Collective, words: usize) -> Result<Transfer> {
        let Place { rank, ranks, collective: connected, .. } = self.place;
        if connected.map(|own| own.data_distances(ranks)) != Some(collective.data_distances(ranks)) {
            return Err(software_error(format!("these ranks are not connected for {collective}")));
        }
        let schedule = collective.schedule(rank, ranks, words);
        let mut lanes: Vec<_> = (0..self.tuning.lanes).map(|_| Lane::default()).collect();
        for (step, (relay, links)) in
            schedule.relays.iter().zip(self.data_links.chunks(lanes.len())).enumerate()
        {
            let room = self.buffers.target(relay.target).word_count();
            if relay.first.end > self.buffers.input.word_count()
                || relay.legs.iter().any(|leg| leg.words.end > room)
            {
                return Err(software_error(format!("the registered buffers cannot hold {words} words")));
            }
            let peer = self.place.ahead(relay.distance);
            let peers_relay = &collective.schedule(peer, ranks, words).relays[step];
            for (number, (lane, link)) in lanes.iter_mut().zip(links).enumerate() {
                let route = Route {
                    lane: number,
                    sending_channel: link.sending,
                    receiving_channel: link.receiving,
                    peers_relay,
                    peers_target: self.peers[&peer].target(relay.target),
                };
                lane.add(relay, &route, &self.buffers, &self.tuning);
            }
        }
        let mut lanes_of_each_thread: Vec<_> = self.queues.iter().map(|_| Vec::new()).collect();
        for (lane, link) in lanes.into_iter().zip(&self.data_links) {
            lanes_of_each_thread[link.thread].push(lane);
        }
        Ok(Transfer { lanes_of_each_thread, own_share: schedule.own_share })
    }

    /// Runs the collective, back to back by the largest count that any rank asks for, and returns that number and the time.
    /// A collective that sums must be asked for once, since a repeat would overwrite words that are in use.
    ///
    /// The threads start before a barrier, and the time runs from its end.
    pub fn run(
        &mut self,
        transfer: &Transfer,
        repeats: usize,
        moved: &(dyn Fn() + Sync),
    ) -> Result<(usize, Duration)> {
        let Self { queues, messages, shared, buffers, .. } = self;
        let (shared, buffers) = (&**shared, &*buffers);
        let drive = |queues: &mut Queues, lanes: &[Lane], repeats| {
            let driven = lane::drive(queues, lanes, buffers, repeats, moved);
            driven.map(|()| Instant::now()).inspect_err(|_| shared.has_failed.store(true, Relaxed))
        };
        let (own, others) = queues.split_at_mut(1);
        let (started, agreed, helper_count) = (AtomicUsize::new(0), AtomicUsize::new(0), others.len());
        let (began, ends) = std::thread::scope(|scope| {
            let mut helpers = Vec::new();
            for (queues, lanes) in others.iter_mut().zip(&transfer.lanes_of_each_thread[1..]) {
                helpers.push(scope.spawn(|| {
                    started.fetch_add(1, Release);
                    while agreed.load(Acquire) == 0 && !shared.has_failed.load(Relaxed) {
                        std::thread::yield_now();
                    }
                    drive(queues, lanes, agreed.load(Acquire))
                }));
            }
            while started.load(Acquire) < helper_count {
                std::thread::yield_now();
            }
            let met = messages.greatest(&mut own[0], repeats.max(1) as u64);
            let began = Instant::now();
            let own_end = met.inspect_err(|_| shared.has_failed.store(true, Relaxed)).and_then(|repeats| {
                shared.has_met_peers.store(true, Relaxed);
                agreed.store(repeats as usize, Release);
                drive(&mut own[0], &transfer.lanes_of_each_thread[0], repeats as usize)
            });
            let joined = helpers
                .into_iter()
                .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (began, [own_end].into_iter().chain(joined).collect::<Vec<_>>())
        });
        let ended = first_cause(ends)?.into_iter().max().unwrap_or(began);
        shared.has_carried_data.store(true, Relaxed);
        Ok((agreed.into_inner(), ended - began))
    }

    /// Returns the greatest of all ranks' values, which makes it a barrier too.
    pub fn greatest(&mut self, value: u64) -> Result<u64> {
        self.messages.greatest(&mut self.queues[0], value)
    }

    /// Sends a small message to the next rank.
    pub fn send(&mut self, value: u64) -> Result<()> {
        self.messages.send(&mut self.queues[0], 0, value)
    }

    /// Waits for a small message from the previous rank.
    pub fn receive(&mut self) -> Result<u64> {
        let value = self.messages.receive(&mut self.queues[0], 0)?;
        // Where there is nothing but small messages, they are the data.
        self.shared.has_carried_data.store(true, Relaxed);
        Ok(value)
    }

    /// Waits until the peers have our last messages, which closing the connections would lose. A peer that has
    /// left already is no fault.
    pub fn leave(mut self) {
        let queues = &mut self.queues[0];
        while queues.channels.iter().any(|channel| channel.in_flight() > 0) {
            if queues.poll().and_then(|any| if any { Ok(()) } else { queues.idle([].into_iter()) }).is_err() {
                return;
            }
        }
    }
}

/// Returns every thread's result, or else the fault that made the others stop.
pub(crate) fn first_cause<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let faults = results.iter().filter_map(|result| result.as_ref().err());
    match faults.min_by_key(|fault: &&Fault| fault.kind == FaultKind::Aborted) {
        Some(fault) => Err(fault.clone()),
        None => results.into_iter().collect(),
    }
}
