use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap_complete::{Shell, generate_to};
use fleetramp_model::finding::Status;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetramp manual ~/.local/share")]
pub(crate) struct Arguments {
    /// Where man/, bash-completion/, zsh/ and fish/ go, as under /usr/share
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// `all` is the definition of the whole command line.
pub(crate) fn run(Arguments { folder }: Arguments, all: clap::Command) -> Ended {
    let made = |path: &str| fs::create_dir_all(folder.join(path)).map(|()| folder.join(path));
    // The completions would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown = clap::Command::new("fleetramp").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let shells = [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/vendor-completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ];
    let written = made("man/man1").and_then(|pages| clap_mangen::generate_to(all, pages)).and_then(|()| {
        for (shell, path) in shells {
            generate_to(shell, &mut shown, "fleetramp", made(path)?)?;
        }
        Ok(())
    });
    written.with_context(|| format!("cannot write under {}", folder.display())).map_err(WrongInput)?;
    output::note(&format!("Wrote the man pages and the completions under {}", folder.display()));
    Ok(Status::Pass)
}
