//! `scontrol --details show job` says which GPUs a job has.

use std::collections::HashMap;

use fleetramp_model::hostlist::expand;
use fleetramp_model::name::NodeName;

use super::hosts;
use crate::BatchError;

/// Counts each node's GPUs in lines such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:3(IDX:0-1,3)`. The other
/// tasks of the job's array are passed over.
pub(super) fn counts(details: &str, id: &str) -> Result<HashMap<NodeName, usize>, BatchError> {
    let (mut counts, mut is_a_sibling) = (HashMap::new(), false);
    for line in details.lines() {
        if let Some((job, rest)) = line.strip_prefix("JobId=").and_then(|rest| rest.split_once(' ')) {
            is_a_sibling = job != id && rest.starts_with("ArrayJobId=");
        } else if let Some((nodes, rest)) =
            line.trim().strip_prefix("Nodes=").and_then(|rest| rest.split_once(' '))
            && !is_a_sibling
        {
            let count = rest.split_once("GRES").map_or(0, |(_, resources)| gpus_among(resources));
            counts.extend(hosts(nodes)?.names().iter().map(|node| (node.clone(), count)));
        }
    }
    Ok(counts)
}

fn gpus_among(resources: &str) -> usize {
    let each = resources.split(')').filter_map(|entry| entry.split_once("(IDX:"));
    let of_gpus =
        each.filter(|(name, _)| name.rsplit(['=', ',']).next().is_some_and(|name| name.starts_with("gpu")));
    of_gpus.map(|(_, indices)| expand(&format!("i[{indices}]")).map_or(0, |all| all.len())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_gpus_are_counted_on_each_node_and_its_siblings_are_not() {
        let details = "JobId=7 ArrayJobId=7 ArrayTaskId=1\n   NumNodes=3
     Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=nic:1(IDX:0),gpu:a100:3(IDX:0-1,3)\n     Nodes=n3 CPU_IDs=0 Mem=0 GRES=\n
JobId=8 ArrayJobId=7 ArrayTaskId=0\n     Nodes=n3 CPU_IDs=1 Mem=0 GRES=gpu:1(IDX:0)\n";
        let counts = counts(details, "7").unwrap();
        assert_eq!(["n1", "n2", "n3"].map(|name| counts[&name.parse().unwrap()]), [3, 3, 0]);
    }
}
