//! The built-in sweeps. Each is a plan file, and is read as one.

use std::path::Path;

use anyhow::Result;
use fleetramp_model::sweep::Axis;

const PRESETS: [(&str, &str); 4] = [
    ("tcp", include_str!("presets/tcp.toml")),
    ("opensm", include_str!("presets/opensm.toml")),
    ("dcqcn", include_str!("presets/dcqcn.toml")),
    ("nccl", include_str!("presets/nccl.toml")),
];

pub(crate) fn text(name: &Path) -> Option<&'static str> {
    PRESETS.iter().find(|(own, _)| name.as_os_str().eq_ignore_ascii_case(own)).map(|(_, text)| *text)
}

pub(crate) fn names() -> String {
    PRESETS.map(|(name, _)| name).join(", ")
}

pub(crate) fn axes_of(name: &str) -> Result<Vec<Axis>> {
    #[derive(serde::Deserialize)]
    struct Preset {
        vary: Vec<String>,
    }
    let preset: Preset = toml::from_str(text(name.as_ref()).unwrap_or_default())?;
    preset.vary.iter().map(|text| super::grid::axis(text)).collect()
}
