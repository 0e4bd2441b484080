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
use crate::values::{Hosts, Requirement};

/// Room for a long list of nodes.
const LIMIT: u64 = 4 << 20;

pub fn read(path: &Path) -> Result<String> {
    read_text(path, LIMIT)
}

/// The flags that a file may set.
pub fn keys(subcommand: &Command) -> impl Iterator<Item = &Arg> {
    subcommand
        .get_arguments()
        .filter(|argument| argument.get_long().is_some_and(|flag| flag != "config" && flag != "hook"))
}

/// The file's settings that the command line has not `given` itself. All are checked.
pub fn flags(subcommand: &Command, path: &Path, text: &str, given: &ArgMatches) -> Result<Vec<OsString>> {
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
        // A flag's axis replaces only the file's axis of the same knob.
        flags.extend(
            of_key
                .into_iter()
                .filter(|_| id == "vary" || given.value_source(id) != Some(ValueSource::CommandLine)),
        );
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

/// One flag, or one for each item of a list or table.
fn flags_for(command: &Command, argument: &Arg, value: &Value, folder: &Path) -> Result<Vec<OsString>> {
    let name = format!("--{}", argument.get_long().unwrap_or_default());
    if !argument.get_action().takes_values() {
        return Ok(Vec::from_iter(value.as_bool().context("expected true or false")?.then(|| name.into())));
    }
    let repeats = matches!(argument.get_action(), ArgAction::Append);
    let parsed_as = argument.get_value_parser().type_id();
    let texts = match value {
        Value::Array(items) => match items.iter().map(scalar).collect::<Result<Vec<_>>>()? {
            items if repeats => items,
            items if argument.get_id() == "rsh" => vec![shlex::try_join(items.iter().map(String::as_str))?],
            items => vec![items.join(",")],
        },
        Value::Table(table) if repeats => {
            let item = |(key, value): (&String, &Value)| match value {
                Value::Array(values) if argument.get_id() == "vary" => {
                    Ok(format!("{key}={}|", values.iter().map(scalar).collect::<Result<Vec<_>>>()?.join("|")))
                }
                _ => Ok(format!("{key}={}", scalar(value)?)),
            };
            table.iter().map(item).collect::<Result<_>>()?
        }
        Value::Table(table) if parsed_as == TypeId::of::<Requirement>() => {
            vec![serde_json::to_string(table)?]
        }
        other => vec![scalar(other)?],
    };
    let flag = |text: String| {
        // Paths are relative to the file, so that it works from any folder.
        let mut flag = OsString::from(format!("{name}="));
        match text.strip_prefix('@') {
            Some(file) if parsed_as == TypeId::of::<Hosts>() || parsed_as == TypeId::of::<Requirement>() => {
                flag.extend(["@".into(), folder.join(file).into_os_string()])
            }
            _ if parsed_as == TypeId::of::<PathBuf>() => flag.push(folder.join(&text)),
            _ => flag.push(&text),
        }
        command.clone().try_get_matches_from([&flag]).map_err(|error| anyhow!(complaint(&error, &text)))?;
        Ok(flag)
    };
    texts.into_iter().map(flag).collect()
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => bail!("expected text in quotes or a number, and found {}", other.type_str()),
    }
}

/// clap's complaint, without its talk of flags.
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
