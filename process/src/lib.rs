//! Every child process of fleetramp is found, started, timed out and followed through this crate.
//!
//! A child inherits the BMC's password only if its parent calls [`share_bmc_password`]. Clippy refuses
//! `Command::new` everywhere else, so a new caller cannot forget that rule.

mod environment;
mod find;
mod json_lines;
mod time_limit;

pub use crate::environment::{
    BMC_PASSWORD_VARIABLE, command, own_program, remove_variables, share_bmc_password,
};
pub use crate::find::{find_program, path_folders};
pub use crate::json_lines::{JsonLines, print_json_line};
pub use crate::time_limit::{ProcessGroup, RunError, die_with_this_thread, run_within, run_within_blocking};
