//! Small messages between ranks, and the barrier that is made of them.
//!
//! Each link has two mailboxes, which are used in turn. A sender can be at most one message ahead of its receiver,
//! since it cannot leave a barrier before every rank has entered it.

use fleetramp_model::outcome::{Fault, FaultKind};

use super::ChannelPair;
use crate::Result;
use crate::channel::MESSAGE_BYTES;
use crate::memory::{AddressAndKey, Region, WORD};
use crate::queues::Queues;

const MESSAGE_WORDS: usize = MESSAGE_BYTES / WORD;

pub(super) struct Messages {
    pub links: Vec<ChannelPair>,
    pub own_mailboxes: Region,
    /// For each link, this has the mailboxes of the rank that it leads to, and how many messages went there.
    pub outboxes: Vec<(AddressAndKey, u32)>,
}

impl Messages {
    pub(super) fn mailbox_words(links: usize) -> usize {
        2 * links * MESSAGE_WORDS
    }

    /// Returns the first word of the mailbox for a link's message with this number.
    fn mailbox(link: usize, number: u32) -> usize {
        (2 * link + number as usize % 2) * MESSAGE_WORDS
    }

    /// The value travels with a check that depends on the message's number, so a damaged or stale one is seen.
    fn check(value: u64, number: u32) -> u64 {
        !value ^ u64::from(number)
    }

    pub(super) fn send(&mut self, queues: &mut Queues, link: usize, value: u64) -> Result<()> {
        let sending = self.links[link].sending;
        while queues.channels[sending].room() == 0 {
            if !queues.poll()? {
                queues.idle([].into_iter())?;
            }
        }
        let (mailboxes, number) = &mut self.outboxes[link];
        let message = (u128::from(Self::check(value, *number)) << 64 | u128::from(value)).to_le_bytes();
        let mailbox = mailboxes.at_word(Self::mailbox(link, *number));
        *number = number.wrapping_add(1);
        queues.channels[sending].post_message(message, mailbox)
    }

    pub(super) fn receive(&mut self, queues: &mut Queues, link: usize) -> Result<u64> {
        let receiving = self.links[link].receiving;
        while !queues.channels[receiving].has_arrival() {
            if !queues.poll()? {
                queues.idle([receiving].into_iter())?;
            }
        }
        let channel = &mut queues.channels[receiving];
        let number = channel.taken;
        channel.taken = number.wrapping_add(1);
        let word =
            |index| u64::from(u32::from_le(self.own_mailboxes.read(Self::mailbox(link, number) + index)));
        let (value, check) = (word(1) << 32 | word(0), word(3) << 32 | word(2));
        if check != Self::check(value, number) {
            let peer = channel.peer.as_ref().map_or("a peer", |peer| &peer.name);
            return Err(Fault::new(
                FaultKind::Wrong,
                format!("a small message from {peer} arrived corrupted"),
            ));
        }
        Ok(value)
    }

    pub(super) fn greatest(&mut self, queues: &mut Queues, mut value: u64) -> Result<u64> {
        for link in 0..self.links.len() {
            self.send(queues, link, value)?;
            value = value.max(self.receive(queues, link)?);
        }
        Ok(value)
    }
}
