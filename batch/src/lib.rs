//! Launchers: starting an embedded run's workers, here or on other hosts.
//!
//! Every worker is started the same way. A shell reads a script from its standard input and becomes
//! the worker, which asks for its credentials on standard output and reads them from standard
//! input. So no secret is in a command line, and the command, `sh -s`, needs no quoting: it means
//! the same to ssh, which joins its words for a shell, and to a launcher that runs them as they are.
//! The worker stops when its standard input closes, however the coordinator ends.

mod launch;
mod script;

pub use launch::{Exit, Workers};
pub use script::Recipe;

/// The hidden command that the script runs.
pub const WORKER_COMMAND: &str = "embedded-worker";
/// The line with which a worker asks for its credentials. Anything before it is a login's chatter.
pub const GREETING: &str = "fleetramp worker: send the credentials";
