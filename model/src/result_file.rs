//! Reading a `result.json`, which may be another program's, damaged, or from a later release.

use serde::Deserialize;

use crate::result::{RunResult, SCHEMA_VERSION};
use crate::text::{one_line, shortened};

/// Each reads on from the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unread {
    #[error("is not a fleetramp result; give a run's folder or its result.json: {0}")]
    Foreign(String),
    #[error("has format {0}, from a newer fleetramp; use that version")]
    Newer(u32),
    /// It may have words, such as finding codes, that this release lacks.
    #[error("is from fleetramp {version}; read it with that version or a later one: {cause}")]
    OtherRelease { version: String, cause: String },
}

#[derive(Deserialize)]
struct Versions {
    schema_version: u32,
    fleetramp_version: Option<String>,
}

impl RunResult {
    pub fn from_json(text: &str) -> Result<Self, Unread> {
        let cause = match serde_json::from_str::<Self>(text) {
            Ok(result) if result.schema_version > SCHEMA_VERSION => {
                return Err(Unread::Newer(result.schema_version));
            }
            Ok(result) if result.has_a_sound_sweep() => return Ok(result),
            Ok(_) => "its sweep cannot be read".into(),
            Err(error) => shortened(&error.to_string(), 200),
        };
        let Versions { schema_version, fleetramp_version } =
            serde_json::from_str(text).map_err(|error| Unread::Foreign(error.to_string()))?;
        Err(match fleetramp_version.filter(|version| version != env!("CARGO_PKG_VERSION")) {
            _ if schema_version > SCHEMA_VERSION => Unread::Newer(schema_version),
            Some(version) => Unread::OtherRelease { version: shortened(&one_line(&version), 40), cause },
            None => Unread::Foreign(cause),
        })
    }

    /// A flattened field that does not parse reads as absent.
    fn has_a_sound_sweep(&self) -> bool {
        self.sweep.is_some() == self.plan.sweep.is_some()
            && self.plan.sweep.as_ref().is_none_or(|sweep| sweep.is_in_range(&self.plan.nodes))
    }
}
