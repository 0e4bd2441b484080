//! Running as a batch system's hook, where any exit code but 0 costs a node or a job.
//!
//! So there is one way to another code: a failure, `--action drain`, and a node that is seen to be drained.
//! Whatever else happens, a wrong flag and a panic included, is logged and exits 0.

mod check_actions;
pub(crate) mod entry;
mod log;
mod policy;
mod records;
pub(crate) mod syslog;
pub(crate) mod unchecked;

pub(crate) use self::check_actions::CheckActions;
pub(crate) use self::policy::Policy;
pub(crate) use self::records::Records;

pub(crate) const HEADING: &str = "Batch systems";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Hook {
    SlurmProlog,
    SlurmEpilog,
    SlurmHealthcheck,
    Pbs,
    Nhc,
}
