//! The commands. Each one's flags are defined beside it.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{internal, parse, ramp, report, resume};
use crate::exit::Failure;
use crate::plan;

/// Ramps load up across a cluster, scores how it scales, and names the part that is slow.
#[derive(Parser)]
#[command(
    name = "fleetramp",
    version,
    max_term_width = 110,
    after_help = "Exit codes: 0 pass or warn, 1 fail, 2 wrong input, 3 inconclusive."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Ramp load up, from one device to all nodes, and score it
    Ramp(Box<ramp::Arguments>),
    /// Go on with a run that was stopped, from its first unfinished round
    Resume(resume::Arguments),
    /// Show a run's result, and write its reports again
    Report(report::Arguments),
    /// Show what is read from a file
    Parse(parse::Arguments),
    #[command(flatten)]
    Internal(internal::Command),
}

/// A plan file is read as more flags, so every flag can be written in it and means the same there.
pub fn parse() -> Result<Command, Failure> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut matches = Cli::command().get_matches_from(&words);
    if let Some(("ramp", given)) = matches.subcommand()
        && let Some(path) = given.get_one::<std::path::PathBuf>("plan")
    {
        words.splice(2..2, plan::file::flags(path, given).map_err(Failure::WrongInput)?);
        matches = Cli::command().get_matches_from(&words);
    }
    Ok(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_is_consistent_and_in_the_manual() {
        Cli::command().debug_assert();
        let manual = include_str!("../docs/commands.md");
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            for flag in command.get_arguments().filter_map(|argument| argument.get_long()) {
                assert!(manual.contains(&format!("`--{flag}")), "--{flag} of {command}");
            }
        }
    }
}
