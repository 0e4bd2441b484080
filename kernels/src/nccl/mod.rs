//! Collectives on NCCL, between buffers on the GPUs.

mod log;
mod ranks;

use fleetramp_model::inventory::RailKind;
use fleetramp_model::outcome::{Fault, RankEnd};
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
    if traffic.algorithm == Algorithm::Ring {
        variables.push(set("NCCL_ALGO", "Ring"));
    }
    if let Some(rail) = &spec.rail {
        // Containers of one machine would otherwise try to share memory.
        variables.push(set("NCCL_HOSTID", &gpu.host_id));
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
        let measured = ranks.connect().and_then(|()| traffic::measure(spec, traffic, &mut ranks, link));
        ranks.leave(measured.as_ref().err());
        measured
    });
    let transports = log.finish();
    let mut measured = measured?;
    if let RankEnd::Exchanged(figures) = &mut measured.end {
        figures.transports = transports;
    }
    Ok(measured)
}
