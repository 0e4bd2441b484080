//! The command line: arguments in, text and the run's folder out. It wires the crates together.

mod cli;
mod commands;
mod embedded;
mod exit;
mod folder;
mod input;
mod output;
mod plan;
mod progress;

use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::Command;

fn main() -> ExitCode {
    let level = std::env::var("FLEETRAMP_LOG").ok().and_then(|level| level.parse().ok());
    let logs = tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::WARN));
    logs.with_writer(std::io::stderr).log_internal_errors(false).without_time().with_target(false).init();
    // Each worker takes four descriptors, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.maximum.min(Some(1 << 20)).max(files.current), ..files },
    );

    let ended = cli::parse().and_then(|command| match command {
        Command::Ramp(arguments) => commands::ramp::run(*arguments),
        Command::Resume(arguments) => commands::resume::run(arguments),
        Command::Report(arguments) => commands::report::run(arguments),
        Command::Parse(arguments) => commands::parse::run(arguments),
        Command::Internal(command) => commands::internal::run(command),
    });
    exit::code(ended)
}
