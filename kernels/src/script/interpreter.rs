//! A script need not be executable, and need not name its interpreter.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// Linux reads no more of a `#!` line.
const MOST_FIRST_LINE_BYTES: u64 = 256;

pub(super) fn command_for(path: &Path) -> io::Result<Command> {
    let file = File::open(path)?;
    let is_executable = file.metadata()?.permissions().mode() & 0o111 != 0;
    let mut first_line = Vec::new();
    BufReader::new(file.take(MOST_FIRST_LINE_BYTES)).read_until(b'\n', &mut first_line)?;

    let first_line = String::from_utf8_lossy(&first_line);
    let command = match interpreter(&first_line, is_executable)?.split_first() {
        None => fleetramp_process::command(path),
        Some((program, options)) => {
            let mut command = fleetramp_process::command(program);
            command.args(options).arg(path);
            command
        }
    };
    Ok(command.into_std())
}

/// Returns the words to put before the file's path. There are none where the kernel can run the file.
fn interpreter(first_line: &str, is_executable: bool) -> io::Result<Vec<&str>> {
    if first_line.starts_with("\x7fELF") {
        return Ok(Vec::new());
    }
    if first_line.trim_end_matches('\n').ends_with('\r') || first_line.starts_with('\u{feff}') {
        let why = "it was saved with Windows line ends or a byte-order mark; convert it with dos2unix";
        return Err(io::Error::new(ErrorKind::InvalidData, why));
    }
    Ok(match first_line.strip_prefix("#!") {
        Some(_) if is_executable => Vec::new(),
        Some(named) if !named.trim().is_empty() => named.split_whitespace().collect(),
        _ => vec!["/bin/sh"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_runs_what_it_can_and_the_named_interpreter_or_the_shell_runs_the_rest() {
        let words = |line, is_executable| interpreter(line, is_executable).unwrap().join(" ");
        assert_eq!([words("\x7fELF\x02\r\n", true), words("#!/bin/bash\n", true)], ["", ""]);
        assert_eq!(words("#! /usr/bin/env python3\n", false), "/usr/bin/env python3");
        assert_eq!([words("echo\n", true), words("echo\n", false), words("", false)], ["/bin/sh"; 3]);
    }

    #[test]
    fn a_script_from_windows_is_refused_with_the_remedy() {
        for line in ["#!/bin/sh\r\n", "\u{feff}echo\n"] {
            assert!(interpreter(line, true).unwrap_err().to_string().contains("dos2unix"));
        }
    }
}
