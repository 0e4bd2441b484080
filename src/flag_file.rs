//! A TOML plan or configuration file, as the flags that it stands for.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Spanned, Value};

use crate::input::read_text;
use crate::plan::VALUE_END;
use crate::values::{Hosts, Requirement};

/// This leaves room for a long list of nodes.
const LIMIT: u64 = 4 << 20;

/// A file differs from the command line in one of these ways for some flags.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// A list is a command's words, and not values to join with commas.
    ListIsWords,
    /// A table's entry may be a list, which gives the values of a sweep's axis.
    EntryIsAxis,
    /// A table is the flag's one value, as JSON.
    TableIsJson,
    /// The value is a path, which is relative to the file, so that the file works from any folder.
    IsPath,
    /// A value that starts with `@` is such a path.
    AtIsPath,
    /// The file's values are kept beside those of the command line, which would otherwise replace them.
    AddsToFlags,
}

enum Flags {
    WithKey(&'static str),
    OfType(TypeId),
}

const RULES: [(Flags, Rule); 7] = [
    (Flags::WithKey("rsh"), Rule::ListIsWords),
    (Flags::WithKey("vary"), Rule::EntryIsAxis),
    // A flag's axis replaces only the file's axis of the same knob.
    (Flags::WithKey("vary"), Rule::AddsToFlags),
    (Flags::OfType(TypeId::of::<PathBuf>()), Rule::IsPath),
    (Flags::OfType(TypeId::of::<Hosts>()), Rule::AtIsPath),
    (Flags::OfType(TypeId::of::<Requirement>()), Rule::AtIsPath),
    (Flags::OfType(TypeId::of::<Requirement>()), Rule::TableIsJson),
];

impl Rule {
    pub(crate) fn applies_to(self, argument: &Arg) -> bool {
        RULES.iter().filter(|(_, rule)| *rule == self).any(|(flags, _)| match flags {
            Flags::WithKey(key) => argument.get_id() == key,
            Flags::OfType(parsed_as) => argument.get_value_parser().type_id() == *parsed_as,
        })
    }
}

pub(crate) fn read(path: &Path) -> Result<String> {
    read_text(path, LIMIT)
}

/// Returns the flags that a file may set.
pub(crate) fn keys(subcommand: &Command) -> impl Iterator<Item = &Arg> {
    subcommand
        .get_arguments()
        .filter(|argument| argument.get_long().is_some_and(|flag| flag != "config" && flag != "hook"))
}

/// Checks all of the file's settings, and returns as flags those that the command line has not `given` itself.
pub(crate) fn flags(
    subcommand: &Command,
    path: &Path,
    text: &str,
    given: &ArgMatches,
) -> Result<Vec<OsString>> {
    let not_toml =
        |error| anyhow!("{}: {error}The file is TOML, with lines such as key = \"value\"", path.display());
    let settings: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(not_toml)?;
    // A hook has to know its exit codes before it reads anything.
    ensure!(!settings.contains_key("hook"), "{}: --hook belongs on the command line", path.display());
    let may_be_empty = subcommand.get_name() == "check";
    ensure!(
        may_be_empty || !settings.is_empty(),
        "{} has no setting; write some, or leave the file out",
        path.display()
    );
    let mut settings: Vec<_> = settings.into_iter().collect();
    settings.sort_by_key(|(key, _)| key.span().start);

    let keys = keys(subcommand).map(|argument| argument.clone().env(None));
    let command = Command::new("file").no_binary_name(true).args(keys);
    let (mut flags, mut seen) = (Vec::new(), Vec::new());
    for (key, value) in settings {
        let place =
            format!("{}: line {}", path.display(), text[..key.span().start].matches('\n').count() + 1);
        let argument = argument(&command, key.get_ref(), &value).context(place.clone())?;
        let id = argument.get_id().as_str();
        ensure!(!seen.contains(&id), "{place}: `{id}` is set twice; remove one");
        seen.push(id);
        let of_key = flags_for(&command, argument, &value, path.parent().unwrap_or(path))
            .with_context(|| format!("{place}: `{id}`"))?;
        if Rule::AddsToFlags.applies_to(argument) || given.value_source(id) != Some(ValueSource::CommandLine)
        {
            flags.extend(of_key);
        }
    }
    Ok(flags)
}

fn argument<'a>(command: &'a Command, key: &str, value: &Value) -> Result<&'a Arg> {
    let wanted = key.replace('-', "_");
    if let Some(argument) = command.get_arguments().find(|argument| argument.get_id() == &wanted) {
        return Ok(argument);
    }
    let keys = command.get_arguments().map(|argument| argument.get_id().as_str());
    let nearest =
        keys.map(|key| (strsim::jaro(&wanted.to_lowercase(), key), key)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, nearest)) if likeness > 0.8 => {
            bail!("unknown key {key:?}; did you mean `{nearest}`?")
        }
        _ if value.is_table() => bail!("there is no section {key:?}; put its keys at the top of the file"),
        _ => bail!("unknown key {key:?}; the keys are the flags in the command's --help"),
    }
}

/// Returns one flag, or one for each item of a list or table.
fn flags_for(command: &Command, argument: &Arg, value: &Value, folder: &Path) -> Result<Vec<OsString>> {
    let name = format!("--{}", argument.get_long().unwrap_or_default());
    if !argument.get_action().takes_values() {
        let is_set = value.as_bool().context("expected true or false")?;
        return Ok(if is_set { vec![name.into()] } else { Vec::new() });
    }
    let mut flags = Vec::new();
    for text in texts(argument, value)? {
        let mut flag = OsString::from(format!("{name}="));
        match text.strip_prefix('@') {
            Some(file) if Rule::AtIsPath.applies_to(argument) => {
                flag.push("@");
                flag.push(folder.join(file));
            }
            _ if Rule::IsPath.applies_to(argument) => flag.push(folder.join(&text)),
            _ => flag.push(&text),
        }
        command.clone().try_get_matches_from([&flag]).map_err(|error| anyhow!(complaint(&error, &text)))?;
        flags.push(flag);
    }
    Ok(flags)
}

/// Returns a value as it would be typed, with one text for each use of the flag.
fn texts(argument: &Arg, value: &Value) -> Result<Vec<String>> {
    let repeats = matches!(argument.get_action(), ArgAction::Append);
    Ok(match value {
        Value::Array(items) if repeats => scalars(items)?,
        Value::Array(items) if Rule::ListIsWords.applies_to(argument) => {
            vec![shlex::try_join(scalars(items)?.iter().map(String::as_str))?]
        }
        Value::Array(items) => vec![scalars(items)?.join(",")],
        Value::Table(table) if repeats => {
            table.iter().map(|(key, value)| table_entry(argument, key, value)).collect::<Result<_>>()?
        }
        Value::Table(table) if Rule::TableIsJson.applies_to(argument) => vec![serde_json::to_string(table)?],
        other => vec![scalar(other)?],
    })
}

fn table_entry(argument: &Arg, key: &str, value: &Value) -> Result<String> {
    Ok(match value {
        Value::Array(values) if Rule::EntryIsAxis.applies_to(argument) => {
            format!("{key}={}{VALUE_END}", scalars(values)?.join(&VALUE_END.to_string()))
        }
        _ => format!("{key}={}", scalar(value)?),
    })
}

fn scalars(values: &[Value]) -> Result<Vec<String>> {
    values.iter().map(scalar).collect()
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => bail!("expected text in quotes or a number, and found {}", other.type_str()),
    }
}

/// Returns clap's complaint without its talk of flags.
fn complaint(error: &clap::Error, text: &str) -> String {
    match (error.kind(), error.get(ContextKind::ValidValue), error.source()) {
        (ErrorKind::InvalidValue, Some(valid), _) if !valid.to_string().is_empty() => {
            let hint =
                error.get(ContextKind::SuggestedValue).map(|nearest| format!("; did you mean `{nearest}`?"));
            format!("{text:?} is not one of {valid}{}", hint.unwrap_or_default())
        }
        (_, _, Some(cause)) => cause.to_string(),
        _ => format!("{text:?} is not a value for it"),
    }
}
