//! How many queues a rank has, and how deep they are. All ranks of a trial arrive at the same numbers.

use fleetramp_model::verbs::VerbsSetting;
use fleetramp_model::workload::Collective;

use crate::memory::WORD;
use crate::port::Port;

/// Each queue pair may take another path through the fabric, and gets a thread of its own for sums.
/// It takes this many threads to add up 800 Gbit/s.
const QUEUE_PAIRS: u64 = 16;
/// An alltoall has at most about this many queue pairs to send on, however many peers it has.
const MOST_IN_AN_ALLTOALL: usize = 256;
const DEPTH: u64 = 32;
/// Soft-RoCE has neither several paths nor congestion control, and takes a long queue for a lost packet.
const QUEUE_PAIRS_IN_SOFTWARE: u64 = 1;
const DEPTH_IN_SOFTWARE: u64 = 4;
const WRITE_BYTES: u64 = 64 << 10;
/// A packet is sent again after 4.096 µs × 2 to this power, which is 1.07 s, and at most six times.
const TIMEOUT: u64 = 18;
/// Many ranks take longer until all have connected, and can crowd one flow out for longer.
const TIMEOUT_ON_MANY_RANKS: u64 = 19;
const MOST_OF_FEW_RANKS: usize = 64;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tuning {
    /// A lane is one queue pair to each peer, and carries its own share of every buffer.
    pub lanes: usize,
    /// A queue pair has at most this many writes in flight.
    pub depth: u32,
    pub write_words: usize,
    pub timeout: u8,
}

impl Tuning {
    pub(crate) fn new(port: &Port, collective: Option<Collective>, ranks: usize) -> Self {
        let (queue_pairs, depth) = if port.is_software() {
            (QUEUE_PAIRS_IN_SOFTWARE, DEPTH_IN_SOFTWARE)
        } else {
            (QUEUE_PAIRS, DEPTH)
        };
        let value = |setting, usual| port.settings.get(setting).unwrap_or(usual);
        let peers = collective.map_or(1, |collective| collective.data_distances(ranks).len());
        let usual_timeout = if ranks <= MOST_OF_FEW_RANKS { TIMEOUT } else { TIMEOUT_ON_MANY_RANKS };
        Self {
            lanes: (value(VerbsSetting::QueuePairs, queue_pairs) as usize)
                .min(MOST_IN_AN_ALLTOALL / peers.max(1))
                .max(1),
            depth: value(VerbsSetting::Depth, depth) as u32,
            write_words: value(VerbsSetting::WriteSize, WRITE_BYTES) as usize / WORD,
            timeout: value(VerbsSetting::Timeout, usual_timeout) as u8,
        }
    }
}
