//! Readers of other tools' text. No I/O and no async.

pub mod hosts;
pub mod text;
pub mod topology;

/// What is wrong with a file, and on which line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct LineError {
    pub line: usize,
    pub problem: String,
}
