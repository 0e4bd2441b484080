//! These settings make an MPI run what the trial asks for, on the rail that it asks for.
//!
//! Each rank sets its own, because nodes may name the same rail differently. A library passes over the settings
//! of the others, so all of them are set. [`rail_check`](super::rail_check) sees that they had their effect.

use std::fs;
use std::path::Path;

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::pipe::{RankMpi, RankSpec};
use fleetramp_model::workload::{Algorithm, Traffic};

use crate::environment::Variable;

/// Components of Open MPI that outrank `tuned` would run their own algorithm instead of the ring.
const RING: [(&str, &str); 5] = [
    ("OMPI_MCA_coll_tuned_use_dynamic_rules", "1"),
    ("OMPI_MCA_coll_tuned_allreduce_algorithm", "4"),
    ("OMPI_MCA_coll_hcoll_enable", "0"),
    ("OMPI_MCA_coll_ucc_enable", "0"),
    ("OMPI_MCA_coll_han_priority", "0"),
];

pub(super) fn variables(spec: &RankSpec, traffic: &Traffic, mpi: &RankMpi) -> Vec<Variable> {
    // Ranks that spin would starve each other wherever they share cores.
    let mut settings = vec![("OMPI_MCA_mpi_yield_when_idle", "1")];
    // The buffers are in the host's memory, and Cray's MPI would insist on its library for GPUs.
    settings.push(("MPICH_GPU_SUPPORT_ENABLED", "0"));
    if let Some(folder) = mpi.scratch.as_deref().and_then(Path::to_str) {
        settings.push(("OMPI_MCA_btl_vader_backing_directory", folder));
    }
    if traffic.algorithm == Algorithm::Ring {
        settings.extend(RING);
    }
    settings.extend(for_rail(Path::new("/sys/class"), spec.rail.as_ref()));
    settings.into_iter().map(|(name, value)| (name, Some(value.to_owned()))).collect()
}

fn for_rail<'a>(classes: &Path, rail: Option<&'a Rail>) -> Vec<(&'static str, &'a str)> {
    match rail {
        Some(rail) if rail.kind == RailKind::Rdma => for_rdma_port(classes, &rail.name),
        Some(rail) => {
            let mut settings = for_interface(&rail.name);
            settings
                .extend([("OMPI_MCA_btl", "self,vader,tcp"), ("OMPI_MCA_btl_tcp_if_include", &rail.name)]);
            settings
        }
        // MPICH's family opens a network even when shared memory carries everything.
        None => {
            [for_interface("lo"), vec![("OMPI_MCA_btl", "self,vader"), ("UCX_TLS", "tcp,sm,self")]].concat()
        }
    }
}

fn for_interface(name: &str) -> Vec<(&'static str, &str)> {
    vec![
        ("OMPI_MCA_pml", "ob1"),
        ("UCX_TLS", "tcp,self"),
        ("UCX_NET_DEVICES", name),
        ("FI_PROVIDER", "tcp"),
        ("FI_TCP_IFACE", name),
        ("I_MPI_OFI_PROVIDER", "tcp"),
        ("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", name),
    ]
}

fn for_rdma_port<'a>(classes: &Path, port: &'a str) -> Vec<(&'static str, &'a str)> {
    let device = port.split(':').next().unwrap_or(port);
    let driver =
        fs::read_link(classes.join("infiniband").join(device).join("device/driver")).unwrap_or_default();
    let through_libfabric = |provider, device_variable| {
        vec![
            ("FI_PROVIDER", provider),
            (device_variable, device),
            ("I_MPI_OFI_PROVIDER", provider),
            ("OMPI_MCA_pml", "cm"),
            ("OMPI_MCA_mtl", "ofi"),
            ("OMPI_MCA_mtl_ofi_provider_include", provider),
        ]
    };
    let mut settings = if classes.join("cxi").join(device).exists() {
        through_libfabric("cxi", "FI_CXI_DEVICE_NAME")
    } else if driver.ends_with("efa") {
        through_libfabric("efa", "FI_EFA_IFACE")
    } else if driver.ends_with("hfi1") {
        // Omni-Path's libraries take a unit's number, which its name does not give. The site's choice stands.
        Vec::new()
    } else {
        vec![
            ("UCX_NET_DEVICES", port),
            ("FI_VERBS_DEVICE_NAME", device),
            ("PSM3_NIC", device),
            // Debian turns UCX off, and Open MPI otherwise leaves it to NVIDIA's adapters.
            ("OMPI_MCA_pml", "ucx"),
            ("OMPI_MCA_opal_common_ucx_devices", "any"),
            ("OMPI_MCA_opal_common_ucx_tls", "any"),
        ]
    };
    // Failing is better than scoring the management network.
    settings.push(("OMPI_MCA_btl", "^tcp,openib,ofi,uct"));
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_port_is_named_to_the_library_that_drives_it() {
        let classes = tempfile::tempdir().unwrap();
        fs::create_dir_all(classes.path().join("cxi/cxi2")).unwrap();
        for (device, driver) in [("mlx5_1", "mlx5_core"), ("rdmap79s0", "efa")] {
            let folder = classes.path().join("infiniband").join(device).join("device");
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::symlink(format!("../drivers/{driver}"), folder.join("driver")).unwrap();
        }
        for (port, wanted) in [
            (
                "mlx5_1:1",
                [
                    ("OMPI_MCA_pml", "ucx"),
                    ("UCX_NET_DEVICES", "mlx5_1:1"),
                    ("FI_VERBS_DEVICE_NAME", "mlx5_1"),
                ],
            ),
            ("rdmap79s0:1", [("OMPI_MCA_pml", "cm"), ("FI_PROVIDER", "efa"), ("FI_EFA_IFACE", "rdmap79s0")]),
            ("cxi2", [("OMPI_MCA_pml", "cm"), ("FI_PROVIDER", "cxi"), ("FI_CXI_DEVICE_NAME", "cxi2")]),
        ] {
            let settings = for_rdma_port(classes.path(), port);
            assert!(wanted.iter().all(|setting| settings.contains(setting)), "{settings:?}");
        }
    }
}
