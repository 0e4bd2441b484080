//! What affects a node's results, and its hash.
//!
//! Identity and observations are left out, so twin nodes hash alike, idle or loaded.

use std::collections::BTreeMap;

use fleetramp_kernels::compute::simd_name;
use fleetramp_model::inventory::Inventory;
use sha2::{Digest, Sha256};

use super::cpu;
use super::tree::Tree;

pub fn fields(tree: &Tree, node: &Inventory) -> BTreeMap<String, String> {
    let rates: Vec<_> =
        node.rails.iter().filter_map(|rail| rail.rate_bits_per_s).map(|rate| rate.to_string()).collect();
    let fields = [
        ("cpu.model", Some(cpu::model(tree))),
        ("cpu.cores", Some(node.core_count().to_string())),
        ("cpu.simd", Some(simd_name())),
        ("cpu.governor", tree.read("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")),
        // The kernel's own reservations differ by some megabytes between twins.
        ("memory_gib", Some(((node.memory_bytes + (1 << 29)) >> 30).to_string())),
        ("kernel", tree.read("proc/sys/kernel/osrelease")),
        ("mpi", node.mpi.clone()),
        ("rail_rates_bits_per_s", Some(rates.join(",")).filter(|rates| !rates.is_empty())),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

pub fn hash(fields: &BTreeMap<String, String>) -> String {
    let mut hasher = Sha256::new_with_prefix("fleetramp-env-1\n");
    for (key, value) in fields {
        hasher.update(format!("{key}={}:{value}\n", value.len()));
    }
    format!("sha256:{}", hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_is_pinned() {
        // printf 'fleetramp-env-1\na=1:x\nb=2:yz\n' | sha256sum
        let fields = [("b", "yz"), ("a", "x")].map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(
            hash(&fields.into()),
            "sha256:175c831f7b8ce51fadbef4a4a2a6cd12ea4d3e3d8025d5e3927630829a09ee05"
        );
    }
}
