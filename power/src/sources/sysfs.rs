//! Several sources are folders of small files in sysfs.

use std::fs;
use std::path::Path;

pub(crate) fn text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Parses the file's first word.
pub(crate) fn number(path: &Path) -> Option<f64> {
    text(path)?.split_whitespace().next()?.parse().ok()
}

/// Returns the names in order, and none if the folder is missing.
pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}
