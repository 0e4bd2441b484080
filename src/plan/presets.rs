//! The built-in sweeps. Each is a plan file, and is read as one.

use std::path::Path;

use anyhow::Result;
use fleetramp_model::sweep::Axis;

use super::grid::Vary;
use super::strategy::Search;

/// Each has a name, a grid, and the ranges for a guided search.
const PRESETS: [(&str, &str, &str); 4] = [
    ("tcp", include_str!("presets/tcp.toml"), include_str!("presets/tcp-guided.toml")),
    ("opensm", include_str!("presets/opensm.toml"), include_str!("presets/opensm-guided.toml")),
    ("dcqcn", include_str!("presets/dcqcn.toml"), include_str!("presets/dcqcn-guided.toml")),
    ("nccl", include_str!("presets/nccl.toml"), include_str!("presets/nccl-guided.toml")),
];

pub(crate) fn text(name: &Path, search: Search) -> Option<&'static str> {
    let (_, grid, ranges) = PRESETS.iter().find(|(own, ..)| name.as_os_str().eq_ignore_ascii_case(own))?;
    Some(match search {
        Search::Halving => grid,
        Search::Guided => ranges,
    })
}

pub(crate) fn names() -> String {
    PRESETS.map(|(name, ..)| name).join(", ")
}

pub(crate) fn axes_of(name: &str, search: Search) -> Result<Vec<Axis>> {
    #[derive(serde::Deserialize)]
    struct Preset {
        vary: Vec<String>,
    }
    let preset: Preset = toml::from_str(text(name.as_ref(), search).unwrap_or_default())?;
    preset.vary.iter().map(|text| Vary::parse(text)?.axis(search)).collect()
}
