//! Each request of PMI-1, and each reply, is one line of `key=value` words.

use std::collections::HashMap;
use std::sync::{Barrier, PoisonError, RwLock};

/// The ranks put their addresses here, meet at the barrier, and then get each other's.
pub(super) struct Store {
    values: RwLock<HashMap<String, String>>,
    barrier: Barrier,
    rank_count: usize,
    name: String,
}

impl Store {
    /// For each rank, `first_ranks` has the first rank of its node.
    pub(super) fn new(first_ranks: &[u32]) -> Self {
        Self {
            values: RwLock::new([("PMI_process_mapping".into(), process_mapping(first_ranks))].into()),
            barrier: Barrier::new(first_ranks.len()),
            rank_count: first_ranks.len(),
            // Libraries make the job's key and the names of its shared memory out of this.
            name: format!("kvs_{}_0", fastrand::u32(..1 << 30)),
        }
    }

    /// Returns the reply without its `cmd=`, or `None` for an abort and for a request that is not served.
    pub(super) fn reply(&self, request: &str) -> Option<String> {
        let field = |key: &str| request.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        Some(match field("cmd")? {
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=0".into(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0".into(),
            "get_appnum" => "appnum appnum=0 rc=0".into(),
            "get_universe_size" => format!("universe_size size={} rc=0", self.rank_count),
            "get_my_kvsname" => format!("my_kvsname kvsname={} rc=0", self.name),
            "put" => {
                let mut values = self.values.write().unwrap_or_else(PoisonError::into_inner);
                values.insert(field("key")?.into(), field("value")?.into());
                "put_result rc=0 msg=success".into()
            }
            "get" => match self.values.read().unwrap_or_else(PoisonError::into_inner).get(field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=not_found value=unknown".into(),
            },
            "barrier_in" => {
                self.barrier.wait();
                "barrier_out rc=0".into()
            }
            "finalize" => "finalize_ack rc=0".into(),
            _ => return None,
        })
    }
}

/// Says which ranks share a node. Each block has its first node, its number of nodes and their ranks each.
fn process_mapping(first_ranks: &[u32]) -> String {
    let ranks_by_node: Vec<_> = first_ranks.chunk_by(|one, other| one == other).map(<[u32]>::len).collect();
    let (mut blocks, mut first_node) = (Vec::new(), 0);
    for like_nodes in ranks_by_node.chunk_by(|one, other| one == other) {
        blocks.push(format!("({first_node},{},{})", like_nodes.len(), like_nodes[0]));
        first_node += like_nodes.len();
    }
    format!("(vector,{})", blocks.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_nodes_make_one_block_of_the_mapping() {
        assert_eq!(process_mapping(&[0, 0, 2, 2, 4, 5, 5]), "(vector,(0,2,2),(2,1,1),(3,1,2))");
    }

    #[test]
    fn a_value_comes_back_whole_and_a_missing_one_is_an_error() {
        let store = Store::new(&[0]);
        store.reply("cmd=put kvsname=k key=card-0 value=port#1$host=a").unwrap();
        let get = |key: &str| store.reply(&format!("cmd=get kvsname=k key={key}")).unwrap();
        assert!(get("card-0").ends_with(" value=port#1$host=a") && get("card-1").contains("rc=-1"));
        assert_eq!(store.reply("cmd=abort exitcode=1"), None);
    }
}
