//! JSON Schemas: of what is written from the model's types, and of plan files from their commands' flags.

use anyhow::Context;
use clap::{Arg, ArgAction, ValueEnum};
use fleetramp_model::comparison::Comparison;
use fleetramp_model::finding::Status;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::exit::Ended;
use crate::flag_file::Rule;
use crate::{flag_file, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp schema result > result.schema.json
  fleetramp schema ramp-plan")]
pub(crate) struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    of: Subject,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    /// result.json, of every kind of run
    Result,
    /// What compare --json prints
    Comparison,
    /// A plan as it is stored, and as result.json has it
    Plan,
    /// A TOML plan file of ramp
    RampPlan,
    /// The same of locate
    LocatePlan,
    /// The same of sweep
    SweepPlan,
}

/// `all` is the definition of the whole command line.
pub(crate) fn run(Arguments { of }: Arguments, all: &clap::Command) -> Ended {
    output::text(&output::pretty(&schema(of, all)?)?)?;
    Ok(Status::Pass)
}

fn schema(subject: Subject, all: &clap::Command) -> anyhow::Result<Value> {
    Ok(match subject {
        Subject::Result => of_type::<RunResult>(),
        Subject::Comparison => of_type::<Comparison>(),
        Subject::Plan => of_type::<Plan>(),
        Subject::RampPlan => of_plan_file(all, "ramp")?,
        Subject::LocatePlan => of_plan_file(all, "locate")?,
        Subject::SweepPlan => of_plan_file(all, "sweep")?,
    })
}

fn of_type<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>().to_value()
}

fn of_plan_file(all: &clap::Command, name: &str) -> anyhow::Result<Value> {
    let command = all.find_subcommand(name).with_context(|| format!("there is no command {name}"))?;
    let mut keys = Map::new();
    for flag in flag_file::keys(command) {
        let key = flag.get_id().as_str();
        keys.insert(key.replace('_', "-"), json!({"$ref": format!("#/properties/{key}")}));
        keys.insert(key.into(), of_key(flag));
    }
    Ok(json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": format!("A plan file of fleetramp {name}"),
        "type": "object",
        "properties": keys,
        "additionalProperties": false,
        "minProperties": 1,
    }))
}

/// Units and ranges are the flag's own to check, so a value is text or a number.
fn of_key(flag: &Arg) -> Value {
    let description = flag.get_help().map(ToString::to_string).unwrap_or_default();
    if !flag.get_action().takes_values() {
        return json!({"description": description, "type": "boolean"});
    }
    let words: Vec<_> = flag.get_possible_values().iter().map(|word| word.get_name().to_owned()).collect();
    let repeats = matches!(flag.get_action(), ArgAction::Append);
    let one = if words.is_empty() { json!({"type": ["string", "number"]}) } else { json!({"enum": words}) };
    let mut forms = vec![one.clone(), json!({"type": "array", "items": one})];
    // Several words may be in one text too.
    if flag.get_value_delimiter().is_some() && !words.is_empty() {
        forms.push(json!({"type": "string", "pattern": ","}));
    }
    if (repeats && words.is_empty()) || Rule::TableIsJson.applies_to(flag) {
        forms.push(json!({"type": "object"}));
    }
    json!({"description": description, "anyOf": forms})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schemas_are_those_of_the_types() {
        for subject in Subject::value_variants() {
            let name = subject.to_possible_value().unwrap().get_name().to_owned();
            let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
            let published: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
            assert!(
                published == schema(*subject, &crate::cli::definition()).unwrap(),
                "run: fleetramp schema {name} > schemas/{name}.schema.json"
            );
        }
    }
}
