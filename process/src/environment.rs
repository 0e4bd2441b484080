//! This module makes every child's command, and so decides what the child inherits.

use std::env;
use std::ffi::OsStr;

use fleetramp_model::power::PowerSettings;
use tokio::process::Command;

pub const BMC_PASSWORD_VARIABLE: &str = "FLEETRAMP_BMC_PASSWORD";

/// Makes a command whose process inherits our environment, but not the BMC's password.
///
/// A caller without an event loop takes the standard library's command from `into_std`.
#[allow(clippy::disallowed_methods, reason = "this is the function that the lint sends callers to")]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove(BMC_PASSWORD_VARIABLE);
    command
}

/// Makes a command that runs one of fleetramp's own hidden commands.
///
/// The path through /proc still leads to this version after an upgrade, and works for a user who may not
/// enter the program's folder.
pub fn own_program(hidden_command: &str) -> Command {
    let mut command = command("/proc/self/exe");
    command.arg0("fleetramp").arg(hidden_command);
    command
}

/// Gives the child our BMC password, if these settings log in to a BMC and name no file with the password.
pub fn share_bmc_password(command: &mut Command, settings: &PowerSettings) {
    if settings.bmc_user.is_some()
        && settings.bmc_password_file.is_none()
        && let Some(password) = env::var_os(BMC_PASSWORD_VARIABLE)
    {
        command.env(BMC_PASSWORD_VARIABLE, password);
    }
}

/// Keeps the child from inheriting any variable whose name starts with one of these prefixes.
pub fn remove_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}
