//! The settings that make Open MPI run what the trial asks for, on the rail that it asks for.
//!
//! Each rank sets its own, because nodes may name the same rail differently.

use fleetramp_model::inventory::RailKind;
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::workload::Algorithm;

/// Components that outrank `tuned` would run their own algorithm instead of the ring.
const RING: [(&str, &str); 5] = [
    ("OMPI_MCA_coll_tuned_use_dynamic_rules", "1"),
    ("OMPI_MCA_coll_tuned_allreduce_algorithm", "4"),
    ("OMPI_MCA_coll_hcoll_enable", "0"),
    ("OMPI_MCA_coll_ucc_enable", "0"),
    ("OMPI_MCA_coll_han_priority", "0"),
];

/// `scratch` is the attempt's folder, which the worker removes however the ranks end.
pub(crate) fn variables<'a>(spec: &'a RankSpec, scratch: &'a str) -> Vec<(&'static str, &'a str)> {
    let mut variables = vec![
        // Ranks that spin would starve each other wherever they share cores.
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_btl_vader_backing_directory", scratch),
    ];
    if spec.workload.traffic().is_some_and(|traffic| traffic.algorithm == Algorithm::Ring) {
        variables.extend(RING);
    }
    match &spec.rail {
        Some(rail) if rail.kind == RailKind::Rdma => variables.extend([
            ("UCX_NET_DEVICES", rail.name.as_str()),
            // Failing is better than scoring the management network.
            ("OMPI_MCA_btl", "^tcp"),
        ]),
        Some(rail) => variables.extend([
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self,vader,tcp"),
            ("OMPI_MCA_btl_tcp_if_include", rail.name.as_str()),
        ]),
        None => variables.extend([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader")]),
    }
    variables
}
