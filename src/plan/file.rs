//! A TOML plan file, as the flags that it stands for.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};
use toml::{Spanned, Value};

use super::Flags;
use super::values::Hosts;
use crate::input::read_text;

/// Room for a long list of nodes.
const LIMIT: u64 = 4 << 20;

/// The file's settings that the command line has not `given` itself. All are checked.
pub fn flags(path: &Path, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = read_text(path, LIMIT)?;
    let not_toml =
        |error| anyhow!("{}: {error}A plan is TOML, with lines such as duration = \"10s\"", path.display());
    let settings: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(not_toml)?;
    ensure!(!settings.is_empty(), "{} has no setting; write some, or leave the plan out", path.display());
    let mut settings: Vec<_> = settings.into_iter().collect();
    settings.sort_by_key(|(key, _)| key.span().start);

    let command = Flags::augment_args(Command::new("plan").no_binary_name(true));
    let (mut flags, mut seen) = (Vec::new(), Vec::new());
    for (key, value) in settings {
        let place =
            format!("{}: line {}", path.display(), text[..key.span().start].matches('\n').count() + 1);
        let argument = argument(&command, key.get_ref(), &value).context(place.clone())?;
        let id = argument.get_id().as_str();
        ensure!(!seen.contains(&id), "{place}: `{id}` is set twice; remove one");
        seen.push(id);
        let flag = flag(&command, argument, &value, path.parent().unwrap_or(path))
            .with_context(|| format!("{place}: `{id}`"))?;
        flags.extend(flag.filter(|_| given.value_source(id) != Some(ValueSource::CommandLine)));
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
        _ if value.is_table() => bail!("a plan has no section {key:?}; put its keys at the top of the file"),
        _ => bail!("unknown key {key:?}; the keys are the flags of `fleetramp ramp --help`"),
    }
}

/// `None` for a setting that asks for nothing.
fn flag(command: &Command, argument: &Arg, value: &Value, folder: &Path) -> Result<Option<OsString>> {
    let mut flag = OsString::from(format!("--{}", argument.get_long().unwrap_or_default()));
    if !argument.get_action().takes_values() {
        return Ok(value.as_bool().context("expected true or false")?.then_some(flag));
    }
    let parsed_as = argument.get_value_parser().type_id();
    let is_list = argument.get_value_delimiter().is_some();
    let text = match value {
        Value::Array(items) if items.is_empty() && is_list => return Ok(None),
        Value::Array(items) => {
            let items = items.iter().map(scalar).collect::<Result<Vec<_>>>()?;
            if argument.get_id() == "rsh" {
                shlex::try_join(items.iter().map(String::as_str))?
            } else {
                items.join(",")
            }
        }
        Value::Table(table) if is_list => {
            let items = table.iter().map(|(key, value)| Ok(format!("{key}={}", scalar(value)?)));
            items.collect::<Result<Vec<_>>>()?.join(",")
        }
        other => scalar(other)?,
    };
    // Paths are relative to the plan, so that it works from any folder.
    flag.push("=");
    match text.strip_prefix('@') {
        Some(file) if parsed_as == TypeId::of::<Hosts>() => {
            flag.extend(["@".into(), folder.join(file).into_os_string()])
        }
        _ if parsed_as == TypeId::of::<PathBuf>() => flag.push(folder.join(&text)),
        _ => flag.push(&text),
    }
    command.clone().try_get_matches_from([&flag]).map_err(|error| anyhow!(complaint(&error, &text)))?;
    Ok(Some(flag))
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
