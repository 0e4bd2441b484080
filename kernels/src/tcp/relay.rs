//! Sending on one stream while receiving on another, and passing data on as it arrives.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use bytemuck::{cast_slice, cast_slice_mut};
use fleetramp_model::workload::schedule::Leg;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

const WORD: usize = size_of::<u32>();
/// The most that one call moves: small enough that data to be summed is still in the cache.
const MOST_BYTES: usize = 256 << 10;

pub(crate) struct Relay<'a> {
    /// Sent before anything is forwarded.
    pub first: &'a [u32],
    /// What `add` takes from.
    pub input: &'a [u32],
    pub buffer: &'a mut [u32],
    /// The legs that are forwarded come first.
    pub legs: &'a [Leg],
}

/// A position in a sequence of legs.
#[derive(Default)]
struct Cursor {
    leg: usize,
    bytes: usize,
}

impl Relay<'_> {
    /// Both streams are non-blocking. `moved` is called whenever data has moved.
    pub(crate) fn run(mut self, to: &TcpStream, from: &TcpStream, moved: impl Fn()) -> io::Result<()> {
        let (mut first_sent, mut forwarded, mut received) = (0, Cursor::default(), Cursor::default());
        loop {
            self.skip_finished(&mut received);
            self.skip_finished(&mut forwarded);
            let (outgoing, sent) = match &cast_slice::<_, u8>(self.first)[first_sent..] {
                [] => (self.ready_to_forward(&forwarded, &received), &mut forwarded.bytes),
                rest => (rest, &mut first_sent),
            };
            let (sending, receiving) = (!outgoing.is_empty(), received.leg < self.legs.len());
            if !sending && !receiving {
                return Ok(());
            }
            let mut bytes = 0;
            if sending {
                bytes = unless_blocked({ to }.write(&outgoing[..outgoing.len().min(MOST_BYTES)]))?;
                *sent += bytes;
            }
            if receiving {
                bytes += self.receive(from, &mut received)?;
            }
            if bytes > 0 {
                moved();
                continue;
            }
            let mut both = [PollFd::new(to, PollFlags::OUT), PollFd::new(from, PollFlags::IN)];
            match poll(&mut both[usize::from(!sending)..1 + usize::from(receiving)], None) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn skip_finished(&self, cursor: &mut Cursor) {
        while self.legs.get(cursor.leg).is_some_and(|leg| cursor.bytes == leg.words.len() * WORD) {
            *cursor = Cursor { leg: cursor.leg + 1, bytes: 0 };
        }
    }

    fn ready_to_forward(&self, forwarded: &Cursor, received: &Cursor) -> &[u8] {
        let Some(leg) = self.legs.get(forwarded.leg).filter(|leg| leg.forward) else { return &[] };
        let words = &self.buffer[leg.words.clone()];
        let whole_words = if forwarded.leg < received.leg { words.len() } else { received.bytes / WORD };
        &cast_slice(&words[..whole_words])[forwarded.bytes..]
    }

    fn receive(&mut self, mut from: &TcpStream, received: &mut Cursor) -> io::Result<usize> {
        let leg = &self.legs[received.leg];
        let room = &mut cast_slice_mut::<_, u8>(&mut self.buffer[leg.words.clone()])[received.bytes..];
        let most = room.len().min(MOST_BYTES);
        let bytes = unless_blocked(from.read(&mut room[..most]))?;
        if leg.add {
            let whole =
                leg.words.start + received.bytes / WORD..leg.words.start + (received.bytes + bytes) / WORD;
            for (sum, own) in self.buffer[whole.clone()].iter_mut().zip(&self.input[whole]) {
                *sum = sum.wrapping_add(*own);
            }
        }
        received.bytes += bytes;
        Ok(bytes)
    }
}

/// The bytes moved, with 0 for "not now". The end of the stream is an error.
fn unless_blocked(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection")),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        other => other,
    }
}
