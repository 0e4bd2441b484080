//! What a rank tells its peers, through its worker, so that they can connect to it and write to its buffers.

use fleetramp_model::workload::schedule::Target;
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::memory::AddressAndKey;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub address: Address,
    /// Its packets' sequence numbers start here. It is random, so that a stray packet is refused.
    pub start_psn: u32,
    pub output: AddressAndKey,
    pub partial_sums: AddressAndKey,
    pub mailboxes: AddressAndKey,
    /// For each link, this has the numbers of its sending and its receiving queue pair. All ranks list their
    /// links in the same order.
    pub queue_pairs: Vec<[u32; 2]>,
}

impl Offer {
    pub(crate) fn target(&self, target: Target) -> AddressAndKey {
        match target {
            Target::Output => self.output,
            Target::PartialSums => self.partial_sums,
        }
    }
}
