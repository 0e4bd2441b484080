//! Keeping a rank's threads, and so the memory that they touch first, on the NUMA node of its port.

use std::sync::Arc;

use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::RankVerbs;
use fleetramp_verbs::{Library, Port};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::link::pin;

/// One core can add up about this much of a port's traffic.
const SUMMED_BITS_PER_CORE: u64 = 50_000_000_000;

/// Opens the port, and moves this thread to those of its cores that are beside the port, if it has any there.
pub(super) fn open_beside(port: &str, verbs: &RankVerbs) -> Result<Arc<Port>, Fault> {
    let port = Port::open(Library::load()?, verbs.node.as_str(), port, &verbs.settings)?;
    let mask = std::fs::read_to_string(port.folder().join("device/local_cpus")).unwrap_or_default();
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let is_allowed = |&core: &u32| (core as usize) < CpuSet::MAX_CPU && allowed.is_set(core as usize);
    pin(&cores_in_mask(&mask).filter(is_allowed).collect::<Vec<_>>())?;
    Ok(port)
}

/// Returns how many threads it takes to add up the port's traffic, as far as this thread has cores for them.
pub(super) fn threads_for_sums(rail: &Rail) -> usize {
    let wanted = rail.rate_bits_per_s.unwrap_or(0).div_ceil(SUMMED_BITS_PER_CORE) as usize;
    wanted.clamp(1, std::thread::available_parallelism().map_or(1, usize::from))
}

/// Reads one of the kernel's masks, which is hexadecimal with the highest core first.
fn cores_in_mask(mask: &str) -> impl Iterator<Item = u32> {
    let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    (0..).zip(digits).flat_map(|(place, digit)| {
        (0..4).filter(move |bit| digit >> bit & 1 == 1).map(move |bit| 4 * place + bit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_gives_its_cores() {
        assert_eq!(cores_in_mask("01,00000006\n").collect::<Vec<_>>(), [1, 2, 32]);
    }
}
