//! One lane's share of a collective, as the writes that it sends and those that it receives.
//!
//! Buffers are cut into stripes of one write each, which are dealt to the lanes in turn. A word therefore always
//! travels in the same lane, and lanes never have to wait for each other.

use std::ops::Range;

use fleetramp_model::workload::schedule::{Leg, Relay, Target};

use crate::Result;
use crate::channel::Write;
use crate::memory::{AddressAndKey, Buffers, WORD};
use crate::queues::Queues;
use crate::tuning::Tuning;

/// A receiver that only collects data hears of it once in this many writes, which shows that it is moving.
const WRITES_PER_NOTICE: usize = 16;

struct Outgoing {
    channel: usize,
    write: Write,
    /// The lane sends it once it has dealt with this many arrivals.
    after_arrivals: usize,
}

struct Incoming {
    channel: usize,
    /// The rank adds its input to these words.
    sum: Option<(Target, Range<usize>)>,
}

#[derive(Default)]
pub(crate) struct Lane {
    outgoing: Vec<Outgoing>,
    incoming: Vec<Incoming>,
}

/// How one lane carries a relay.
pub(crate) struct Route<'a> {
    pub lane: usize,
    pub sending_channel: usize,
    pub receiving_channel: usize,
    /// This is the same relay as the rank that is sent to runs it, which says where everything goes.
    pub peers_relay: &'a Relay,
    pub peers_target: AddressAndKey,
}

/// Returns the parts of the legs that are this lane's, in order.
fn stripes<'a>(
    legs: &'a [Leg],
    lane: usize,
    tuning: &'a Tuning,
) -> impl Iterator<Item = (&'a Leg, Range<usize>)> {
    let size = tuning.write_words;
    legs.iter().filter(|leg| !leg.words.is_empty()).flat_map(move |leg| {
        let numbers = leg.words.start / size..leg.words.end.div_ceil(size);
        let own = numbers.filter(move |number| number % tuning.lanes == lane);
        own.map(move |number| {
            (leg, leg.words.start.max(number * size)..leg.words.end.min((number + 1) * size))
        })
    })
}

impl Lane {
    /// Adds a relay, which starts when all that was added before it has arrived.
    pub(crate) fn add(&mut self, relay: &Relay, route: &Route, buffers: &Buffers, tuning: &Tuning) {
        let (earlier_arrivals, earlier_writes) = (self.incoming.len(), self.outgoing.len());
        for (leg, words) in stripes(&relay.legs, route.lane, tuning) {
            self.incoming.push(Incoming {
                channel: route.receiving_channel,
                sum: leg.add.then_some((relay.target, words)),
            });
        }
        // The peer's first leg is what this rank sends of its input, unless it sends none. The rest is forwarded.
        let (of_input, forwarded) = route.peers_relay.legs.split_at(usize::from(!relay.first.is_empty()));
        let mut push = |leg: &Leg, words: Range<usize>, from, after_arrivals| {
            let is_due = (self.outgoing.len() + 1).is_multiple_of(WRITES_PER_NOTICE);
            let write = Write {
                from,
                to: route.peers_target.at_word(words.start),
                bytes: (words.len() * WORD) as u32,
                notifies: leg.add || leg.forward || is_due,
                is_awaited: false,
            };
            self.outgoing.push(Outgoing { channel: route.sending_channel, write, after_arrivals });
        };
        for (leg, words) in stripes(of_input, route.lane, tuning) {
            let from =
                buffers.input.for_own_port().at_word(relay.first.start + words.start - leg.words.start);
            push(leg, words, from, earlier_arrivals);
        }
        for (position, (leg, words)) in stripes(forwarded, route.lane, tuning).enumerate() {
            let from = buffers.target(relay.target).for_own_port().at_word(words.start);
            push(leg, words, from, earlier_arrivals + position + 1);
        }
        if let Some(last) = self.outgoing[earlier_writes..].last_mut() {
            (last.write.notifies, last.write.is_awaited) = (true, true);
        }
    }
}

/// How far a lane has got, over all the repeats of a collective.
struct Progress<'a> {
    lane: &'a Lane,
    sent: usize,
    taken: usize,
    to_send: usize,
    to_take: usize,
}

impl Progress<'_> {
    fn awaited_channel(&self) -> Option<usize> {
        (self.taken < self.to_take).then(|| self.lane.incoming[self.taken % self.lane.incoming.len()].channel)
    }

    /// Deals with what has arrived. It stops after one sum, so that the result is passed on at once.
    fn take_arrivals(&mut self, queues: &mut Queues, buffers: &Buffers) {
        while let Some(channel) =
            self.awaited_channel().filter(|&channel| queues.channels[channel].has_arrival())
        {
            let sum = &self.lane.incoming[self.taken % self.lane.incoming.len()].sum;
            queues.channels[channel].taken = queues.channels[channel].taken.wrapping_add(1);
            self.taken += 1;
            if let Some((target, words)) = sum {
                // SAFETY: these words belong to this lane alone, and one thread drives it.
                return unsafe { buffers.target(*target).add(&buffers.input, words.clone()) };
            }
        }
    }

    /// Posts the next writes that are ready, as far as their channel has room.
    fn send(&mut self, queues: &mut Queues) -> Result<()> {
        if self.sent == self.to_send {
            return Ok(());
        }
        let (outgoing, arrivals) = (&self.lane.outgoing, self.lane.incoming.len());
        let (repeat, next) = (self.sent / outgoing.len(), &outgoing[self.sent % outgoing.len()..]);
        let channel = &mut queues.channels[next[0].channel];
        let is_ready = |own: &&Outgoing| {
            own.channel == next[0].channel && repeat * arrivals + own.after_arrivals <= self.taken
        };
        let count = next.iter().take(channel.room()).take_while(is_ready).count();
        self.sent += count;
        if count > 0 { channel.post(next[..count].iter().map(|own| own.write)) } else { Ok(()) }
    }
}

/// Drives these lanes until all their data has arrived, here and at the peers. `moved` is called as it does.
pub(crate) fn drive(
    queues: &mut Queues,
    lanes: &[Lane],
    buffers: &Buffers,
    repeats: usize,
    moved: impl Fn(),
) -> Result<()> {
    let start = |lane| Progress {
        lane,
        sent: 0,
        taken: 0,
        to_send: repeats * lane.outgoing.len(),
        to_take: repeats * lane.incoming.len(),
    };
    let mut all: Vec<_> = lanes.iter().map(start).collect();
    loop {
        let (mut has_advanced, mut is_done) = (false, true);
        for progress in &mut all {
            let before = progress.sent + progress.taken;
            progress.take_arrivals(queues, buffers);
            progress.send(queues)?;
            has_advanced |= progress.sent + progress.taken > before;
            is_done &= progress.sent == progress.to_send && progress.taken == progress.to_take;
        }
        if is_done && queues.channels.iter().all(|channel| channel.in_flight() == 0) {
            return Ok(());
        }
        let has_completions = queues.poll()?;
        if has_advanced {
            moved();
        } else if !has_completions {
            queues.idle(all.iter().filter_map(Progress::awaited_channel))?;
        }
    }
}
