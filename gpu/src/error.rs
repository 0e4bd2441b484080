//! The error of a call to one of NVIDIA's libraries.

use fleetramp_model::outcome::{Fault, FaultKind};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The kind says whether the hardware may be at fault.
    pub kind: FaultKind,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Makes an error that says nothing of the hardware.
    pub(crate) fn of_software(message: impl ToString) -> Self {
        Self { kind: FaultKind::Error, message: message.to_string() }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.kind, error.message)
    }
}
