//! A store is these two files in one folder.

pub const FILE_NAME: &str = "store.sqlite";
pub const LOCK_NAME: &str = "store.lock";
