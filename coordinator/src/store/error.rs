//! A store can fail in these ways.

use std::io;

use fleetramp_model::name::RunId;

use super::file_names::{FILE_NAME, LOCK_NAME};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another fleetramp is using it")]
    InUse,
    #[error("{FILE_NAME} is not a fleetramp store")]
    Foreign,
    #[error("its store has format {version}, from a newer fleetramp; use that version")]
    Newer { version: usize },
    #[error("there is already a run {0}; choose another --ramp-run-id")]
    IdInUse(RunId),
    #[error("its store is damaged: {0}")]
    Damaged(String),
    #[error("{FILE_NAME}: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{LOCK_NAME}: {0}")]
    Lock(io::Error),
}

impl StoreError {
    /// Says whether the same write may succeed once someone has made room.
    pub(crate) fn is_of_a_full_disk(&self) -> bool {
        // A full disk also shows as a failure to write or to grow the log's index.
        let codes = [rusqlite::ErrorCode::DiskFull, rusqlite::ErrorCode::SystemIoFailure];
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code().is_some_and(|code| codes.contains(&code)))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
