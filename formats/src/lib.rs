//! Readers and writers of other tools' text. No I/O and no async.

pub mod figures;
pub mod hosts;
pub mod imb;
pub mod inventories;
pub mod ipmi;
pub mod lst;
pub mod nccl_tests;
pub mod opensm;
pub mod osu;
pub mod perftest;
mod prefix;
pub mod redfish;
pub mod script;
pub mod switch_port;
pub mod table;
pub mod text;
pub mod topology;

/// This says what is wrong with a file, and on which line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct LineError {
    pub line: usize,
    pub problem: String,
}
