//! Making a rank's queue pairs, and connecting them once its peers have told it of theirs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use fleetramp_model::workload::schedule::barrier_distances;

use super::messages::Messages;
use super::{ChannelPair, Mesh, Place};
use crate::channel::Depths;
use crate::memory::{Buffers, Region};
use crate::offer::Offer;
use crate::port::Port;
use crate::queues::{Queues, Shared};
use crate::tuning::Tuning;
use crate::{Result, software_error};

const MESSAGE_DEPTH: u32 = 8;
/// An alltoall shares this many requests out among its peers, so that its completion queue stays small.
const MOST_REQUESTS_IN_FLIGHT: usize = 8192;
/// Sequence numbers have 24 bits.
const PACKET_NUMBERS: u32 = 1 << 24;

/// A rank whose queues exist, and lead nowhere yet.
pub struct Unconnected {
    mesh: Mesh,
    offer: Offer,
}

impl Unconnected {
    pub fn new(port: &Arc<Port>, place: Place, buffers: Buffers) -> Result<Self> {
        Self::sharing(port, place, buffers, Arc::default())
    }

    pub(crate) fn sharing(
        port: &Arc<Port>,
        place: Place,
        buffers: Buffers,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let tuning = Tuning::new(port, place.collective, place.ranks);
        let distances = place.collective.map_or(0..0, |collective| collective.data_distances(place.ranks));
        let data_depth =
            tuning.depth.min((MOST_REQUESTS_IN_FLIGHT / (distances.len() * tuning.lanes).max(1)) as u32);
        let threads = place.threads.clamp(1, tuning.lanes);

        let mut depths = vec![Vec::new(); threads];
        let mut add_link = |distance, thread: usize, depth: u32| {
            // The receiving end sends nothing but probes.
            let receives = (2 * depth).max(MESSAGE_DEPTH);
            depths[thread].extend([Depths { writes: depth, receives: 0 }, Depths { writes: 1, receives }]);
            ChannelPair {
                distance,
                thread,
                sending: depths[thread].len() - 2,
                receiving: depths[thread].len() - 1,
            }
        };
        let links: Vec<_> =
            barrier_distances(place.ranks).map(|distance| add_link(distance, 0, MESSAGE_DEPTH)).collect();
        let mut data_links = Vec::new();
        for distance in distances {
            data_links.extend((0..tuning.lanes).map(|lane| add_link(distance, lane % threads, data_depth)));
        }
        let queues =
            depths.iter().map(|depths| Queues::new(port, depths, &shared)).collect::<Result<Vec<_>>>()?;

        let own_mailboxes = Region::on_host(port, Messages::mailbox_words(links.len()))?;
        let numbers = |link: &ChannelPair| {
            [link.sending, link.receiving].map(|channel| queues[link.thread].channels[channel].number())
        };
        let offer = Offer {
            address: port.address.clone(),
            start_psn: fastrand::u32(..PACKET_NUMBERS),
            output: buffers.output.for_peers(),
            partial_sums: buffers.partial_sums.for_peers(),
            mailboxes: own_mailboxes.for_peers(),
            queue_pairs: links.iter().chain(&data_links).map(numbers).collect(),
        };
        let messages = Messages { links, own_mailboxes, outboxes: Vec::new() };
        let mesh =
            Mesh { place, tuning, queues, data_links, messages, peers: BTreeMap::new(), shared, buffers };
        Ok(Self { mesh, offer })
    }

    /// Returns the text that the peers need.
    pub fn offer(&self) -> String {
        serde_json::to_string(&self.offer).expect("an offer is plain data")
    }

    /// `offer_of` gives the text of the rank with this number.
    pub fn connect<'a>(self, offer_of: impl Fn(usize) -> Option<&'a str>) -> Result<Mesh> {
        let Self { mut mesh, offer: own } = self;
        let links: Vec<_> = mesh.messages.links.iter().chain(&mesh.data_links).copied().collect();
        for (position, link) in links.into_iter().enumerate() {
            // Our sending end meets the receiving end of the rank ahead, and our receiving end the reverse.
            let ends = [
                (link.sending, mesh.place.ahead(link.distance), 1),
                (link.receiving, mesh.place.behind(link.distance), 0),
            ];
            for (channel, rank, their_end) in ends {
                let peer = match mesh.peers.entry(rank) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(read_offer(&own, rank, offer_of(rank))?),
                };
                mesh.queues[link.thread].channels[channel].connect(
                    &Arc::new(peer.address.clone()),
                    peer.queue_pairs[position][their_end],
                    [own.start_psn, peer.start_psn],
                    mesh.tuning.timeout,
                )?;
            }
        }
        let mailboxes = |link: &ChannelPair| (mesh.peers[&mesh.place.ahead(link.distance)].mailboxes, 0);
        mesh.messages.outboxes = mesh.messages.links.iter().map(mailboxes).collect();
        Ok(mesh)
    }
}

fn read_offer(own: &Offer, rank: usize, text: Option<&str>) -> Result<Offer> {
    let peer: Offer = text
        .and_then(|text| serde_json::from_str(text).ok())
        .ok_or_else(|| software_error(format!("rank {rank} gave no address")))?;
    if peer.queue_pairs.len() != own.queue_pairs.len() {
        return Err(software_error(format!("{} has another number of queue pairs", peer.address.name)));
    }
    own.address.mismatch(&peer.address).map_or(Ok(peer), |why| Err(software_error(why)))
}
