//! The limit on locked memory, which all registered buffers and all queues count against.

use std::io;

use fleetramp_model::outcome::Fault;
use fleetramp_model::units::show_size;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::software_error;

/// Sets this process's limit to `wanted` or, by default, as high as it may. Its children inherit the limit.
pub fn adjust(wanted_bytes: Option<u64>) {
    let hard = getrlimit(Resource::Memlock).maximum;
    let allowed = hard.into_iter().chain(wanted_bytes).min();
    // Only a privileged process may go over the hard limit.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: wanted_bytes, maximum: wanted_bytes })
        .or_else(|_| setrlimit(Resource::Memlock, Rlimit { current: allowed, maximum: hard }));
}

/// Describes a failure to make something that is locked in memory, with the remedy if the limit may be the cause.
pub(crate) fn explain(what: &str, cause: &io::Error) -> Fault {
    let may_be_the_limit = matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM));
    match getrlimit(Resource::Memlock).current.filter(|_| may_be_the_limit) {
        None => software_error(format!("cannot {what}: {cause}")),
        Some(limit) => software_error(format!(
            "cannot {what}, since the memlock limit is only {}. Make it unlimited: LimitMEMLOCK=infinity in the \
             unit of slurmd or the worker, `* - memlock unlimited` in /etc/security/limits.conf for ssh, or the \
             capability IPC_LOCK in a container",
            show_size(limit)
        )),
    }
}
