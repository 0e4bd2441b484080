//! Files of inventories: a JSON array of them, or the outputs of `fleetramp inventory --json` one after another.

use std::collections::HashSet;

use fleetramp_model::environment::Env;
use fleetramp_model::gpu::{Card, UnusedGpu};
use fleetramp_model::inventory::Rail;
use fleetramp_model::name::NodeName;
use fleetramp_model::requirement::Hardware;
use serde::Deserialize;
use serde_json::Value;

use crate::LineError;

const EXPECTED: &str = "expected a JSON array of inventories, each with `name` and `gpus`, as `fleetramp inventory --json` prints them";

/// This is as much of an inventory as it takes to say whether a node qualifies, and how it differs.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Described {
    pub name: NodeName,
    pub gpus: Vec<Card>,
    #[serde(default)]
    pub unused_gpus: Vec<UnusedGpu>,
    #[serde(default)]
    pub rails: Vec<Rail>,
    pub env: Option<Env>,
}

impl Described {
    pub fn hardware(&self) -> Hardware<'_> {
        Hardware { gpus: &self.gpus, unused_gpus: &self.unused_gpus, rails: &self.rails }
    }
}

pub fn read(text: &str) -> Result<Vec<Described>, LineError> {
    let text = crate::text::without_pasted_lines(text).replace('\u{a0}', " ");
    let (mut values, mut nodes, mut names) =
        (serde_json::Deserializer::from_str(&text).into_iter::<Value>(), Vec::new(), HashSet::new());
    let (mut line, mut read_to) = (1, 0);
    while let Some(value) = values.next() {
        let value = value
            .map_err(|error| LineError { line: error.line(), problem: format!("{EXPECTED}: {error}") })?;
        let own = &text[std::mem::replace(&mut read_to, values.byte_offset())..read_to];
        let first_line = line + own[..own.len() - own.trim_start().len()].matches('\n').count();
        line += own.matches('\n').count();
        let items = match value {
            Value::Array(items) => items,
            Value::Object(mut fields) if fields.get("nodes").is_some_and(Value::is_array) => fields
                .remove("nodes")
                .and_then(|nodes| serde_json::from_value(nodes).ok())
                .unwrap_or_default(),
            one => vec![one],
        };
        for item in items {
            let error = |problem: String| LineError {
                line: first_line,
                problem: format!("entry {}: {problem}", nodes.len() + 1),
            };
            let node: Described =
                serde_json::from_value(item).map_err(|cause| error(format!("{cause}; {EXPECTED}")))?;
            if !names.insert(node.name.clone()) {
                return Err(error(format!("{} is there twice; remove one", node.name)));
            }
            nodes.push(node);
        }
    }
    if nodes.is_empty() {
        Err(LineError { line: 1, problem: format!("there is no node; {EXPECTED}") })
    } else {
        Ok(nodes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_and_joined_objects_read_alike() {
        let (a, b) = (
            r#"{"name": "a", "gpus": [{"model": "X", "vram": null}]}"#,
            r#"{"name": "b", "gpus": [], "more": 1}"#,
        );
        let nodes = read(&format!("[{a},{b}]")).unwrap();
        assert_eq!((nodes.len(), read(&format!("{a}\n\n{b}")).unwrap()), (2, nodes));
        assert_eq!(
            read(&format!("{a}\n\n{a}")).unwrap_err().to_string(),
            "line 3: entry 2: a is there twice; remove one"
        );
        for wrong in ["", "[]", "gpu1\n", r#"[{"name": "a"}]"#] {
            assert!(read(wrong).unwrap_err().problem.contains("expected a JSON array"), "{wrong}");
        }
    }
}
