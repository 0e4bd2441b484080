//! Collectives on NCCL, between buffers on the GPUs.

mod log;
mod ranks;

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::workload::{Algorithm, Traffic};

pub(crate) use self::log::Log;
use self::ranks::Ranks;
use crate::environment::Variable;
use crate::link::{Link, Measured};
use crate::traffic;

/// Returns the variables that make NCCL run what the trial asks for, on the rail that it asks for.
pub(crate) fn variables(spec: &RankSpec, gpu: &RankGpu, traffic: &Traffic, log: &Log) -> Vec<Variable> {
    let set = |name, value: &str| (name, Some(value.to_owned()));
    let subsystems = std::env::var("NCCL_DEBUG_SUBSYS").ok().filter(|list| !list.starts_with('^'));
    let mut variables = vec![
        set("NCCL_DEBUG", "INFO"),
        set("NCCL_DEBUG_SUBSYS", &format!("INIT,{}", subsystems.as_deref().unwrap_or("ENV"))),
        set("NCCL_DEBUG_FILE", &log.path()),
        // This needs a value, and is not just removed, since /etc/nccl.conf fills in what is unset.
        set("NCCL_COMM_BLOCKING", "0"),
        ("NCCL_COMM_ID", None),
        ("CUDA_LAUNCH_BLOCKING", None),
    ];
    if !gpu.node_uuids.is_empty() {
        // A batch system's list has NVML's numbers, which CUDA may give to other GPUs.
        variables.push(set("CUDA_VISIBLE_DEVICES", &gpu.node_uuids.join(",")));
    }
    if traffic.algorithm == Algorithm::Ring {
        variables.push(set("NCCL_ALGO", "Ring"));
    }
    if spec.rail.is_some() || traffic.over_nvlink {
        // Containers of one machine would otherwise try to share memory.
        variables.push(set("NCCL_HOSTID", &gpu.host_id));
    }
    if traffic.over_nvlink {
        // Without cuMem, NCCL silently takes the network.
        variables.extend([set("NCCL_MNNVL_ENABLE", "1"), set("NCCL_CUMEM_ENABLE", "1")]);
    } else if let Some(rail) = &spec.rail {
        // Inside an NVLink rack, the traffic would pass the rail by.
        variables.push(set("NCCL_MNNVL_ENABLE", "0"));
        // Without the `=`, mlx5_1 would also match mlx5_10.
        let exactly = format!("={}", rail.name);
        if rail.kind == RailKind::Rdma {
            variables.push(set("NCCL_IB_HCA", &exactly));
        } else {
            variables.extend([set("NCCL_SOCKET_IFNAME", &exactly), set("NCCL_IB_DISABLE", "1")]);
        }
    }
    variables
}

pub(crate) fn measure(
    spec: &RankSpec,
    gpu: &RankGpu,
    traffic: &Traffic,
    log: Log,
    link: &Link,
) -> Result<Measured, Fault> {
    let measured = Ranks::join(spec, gpu, traffic, link).and_then(|mut ranks| {
        let connected = ranks.connect().map_err(|fault| with_hint(fault, spec.rail.as_ref()));
        let measured = connected.and_then(|()| traffic::measure(spec, traffic, &mut ranks, link));
        ranks.leave(measured.as_ref().err());
        measured
    });
    let transports = log.finish();
    let mut measured = measured?;
    measured.end.set_transports(transports);
    Ok(measured)
}

/// Ranks on RDMA first meet over IP. The interface is left to NCCL and the site, as it is in the site's jobs,
/// and NCCL's own choice may be one that the other nodes cannot reach.
fn with_hint(mut fault: Fault, rail: Option<&Rail>) -> Fault {
    if rail.is_some_and(|rail| rail.kind == RailKind::Rdma)
        && matches!(fault.kind, FaultKind::Waited | FaultKind::Disconnected)
    {
        fault.detail += "; the ranks first meet over IP, on the interface that NCCL_SOCKET_IFNAME chooses";
    }
    fault
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_up_that_hangs_on_rdma_names_the_variable_for_the_ip_interface() {
        let has_hint = |fault, kind| {
            let rail = Rail {
                name: "port".into(),
                kind,
                address: None,
                rate_bits_per_s: None,
                port: Default::default(),
            };
            with_hint(Fault::new(fault, "it failed"), Some(&rail)).detail.contains("NCCL_SOCKET_IFNAME")
        };
        assert!(has_hint(FaultKind::Waited, RailKind::Rdma));
        assert!(
            !has_hint(FaultKind::Waited, RailKind::Physical) && !has_hint(FaultKind::Error, RailKind::Rdma)
        );
    }
}
