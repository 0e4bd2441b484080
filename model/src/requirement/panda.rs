//! The JSON form of a spec.

use serde::Deserialize;

use super::rule::{Field, Rule, Test, pattern, split_operator, version};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Panda {
    vendor: Option<String>,
    model: Option<Model>,
    microarchitecture: Option<Names>,
    vram: Option<String>,
    version: Option<String>,
    driver_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"`model` is a text, or {"pattern": TEXT, "excl": true}"#
)]
enum Model {
    Plain(String),
    Detailed {
        pattern: String,
        #[serde(default)]
        excl: bool,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`microarchitecture` is a name or a list of names")]
enum Names {
    One(String),
    Several(Vec<String>),
}

pub(super) fn rules(text: &str) -> Result<Vec<Rule>, String> {
    if !text.starts_with('{') {
        return Err(r#"expected one JSON object, such as {"vram": ">=40960"}"#.into());
    }
    let spec: Panda = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let model = spec.model.map(|model| match model {
        Model::Plain(pattern) => (pattern, false),
        Model::Detailed { pattern, excl } => (pattern, excl),
    });
    let mut rules = Vec::new();
    for (key, field, given) in
        [("vendor", Field::Vendor, spec.vendor.map(|text| (text, false))), ("model", Field::Model, model)]
    {
        // A pattern matches from the start of a name, so a stray space would have it match nothing.
        rules.extend(match given.map(|(text, excl)| (text.trim().to_owned(), excl)) {
            Some((text, true)) => Some(Rule {
                test: Test::NoneMatches(field, pattern(if text == "*" { "" } else { &text })?),
                text: format!("no {key} {text}"),
            }),
            Some((text, false)) if text != "*" => {
                Some(Rule { test: Test::AnyMatches(field, pattern(&text)?), text: format!("{key} {text}") })
            }
            _ => None,
        });
    }
    rules.extend(spec.microarchitecture.map(|names| {
        let names = match names {
            Names::One(name) => vec![name],
            Names::Several(names) => names,
        };
        let names: Vec<_> = names.iter().map(|name| name.trim().to_owned()).collect();
        Rule {
            text: format!("microarchitecture {}", names.join(" or ")),
            test: Test::AnyIsOneOf(Field::Architecture, names),
        }
    }));
    let versions = [
        ("vram", Field::Vram, spec.vram),
        ("version", Field::Framework, spec.version),
        ("driver_version", Field::Driver, spec.driver_version),
    ];
    for (key, field, text) in versions.into_iter().filter_map(|(key, field, text)| Some((key, field, text?)))
    {
        let (operator, wanted) =
            split_operator(&text).ok_or(format!("`{key}` starts with an operator: == = != >= <= > <"))?;
        rules.push(Rule {
            test: Test::Every(field, operator, version(wanted)?),
            text: format!("{key} {text}"),
        });
    }
    Ok(rules)
}
