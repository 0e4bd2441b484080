//! What users read, word for word. The expected text is in `expected/`.
//!
//! After an intended change, run `INSTA_UPDATE=always tests/run snapshots::` and read the diff.

mod commands;
mod reports;

use crate::harness::Scratch;
use crate::released::RELEASED;

/// Makes a scratch folder with a copy of what 0.1.0 stored.
fn with_released_files() -> Scratch {
    let scratch = Scratch::new();
    assert_eq!(scratch.shell(&format!("cp -r '{RELEASED}/0.1.0'/. .")).code, Some(0));
    scratch
}

/// Runs a command, and returns what a user would see of it.
fn transcript(scratch: &Scratch, words: &str) -> String {
    transcript_with(scratch, words, "")
}

/// The `hidden` flags reach the command but not the transcript, since they differ from run to run.
fn transcript_with(scratch: &Scratch, words: &str, hidden: &str) -> String {
    let ended = scratch.run(&format!("{words} {hidden}"));
    let stderr: String = ended.stderr.lines().map(|line| format!("[stderr] {line}\n")).collect();
    format!("$ fleetramp {words}\n{}{stderr}[exit {}]\n\n", ended.stdout, ended.code.unwrap())
}

/// Returns the files of the scratch folder, each under its name.
fn files(scratch: &Scratch, folder: &str, names: &[&str]) -> String {
    names
        .iter()
        .map(|name| format!("==> {name} <==\n{}\n", scratch.read(&format!("{folder}/{name}"))))
        .collect()
}

#[track_caller]
fn assert_snapshot(scratch: &Scratch, name: &str, text: &str) {
    let folder = scratch.path("").display().to_string();
    let text = text.replace(folder.trim_end_matches('/'), "[folder]");
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
