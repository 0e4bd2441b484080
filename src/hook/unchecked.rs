//! The record of a check whose flags or configuration cannot be read. Without one, the metrics would go on
//! showing the last check that ran.

use std::env;
use std::path::{Path, PathBuf};

use fleetramp_model::name::NodeName;

use super::records::{DEFAULT_STATE, Records, STATE_VARIABLE};
use crate::{flag_file, plan};

/// Records that the check did not run, in the places that can still be made out.
pub(crate) fn record(is_a_hook: bool) {
    if let Some((records, node)) = salvage()
        && (is_a_hook || records.textfile.is_some())
    {
        records.update(&node, None, None, is_a_hook);
    }
}

/// Returns where the records go, and the node's name. Each comes from the command line, or else from a line
/// of the configuration that is sound by itself. It returns `None` for another command than `check`.
pub(crate) fn salvage() -> Option<(Records, NodeName)> {
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    words.first().filter(|command| *command == "check")?;
    let config = flag(&words, "config").map(PathBuf::from);
    let text = config.as_deref().and_then(|path| flag_file::read(path).ok()).unwrap_or_default();
    let path = |name: &str| {
        let in_the_file = || Some(config.as_deref().and_then(Path::parent)?.join(setting(&text, name)?));
        flag(&words, name).map(PathBuf::from).or_else(in_the_file)
    };
    let state = path("state").or(env::var_os(STATE_VARIABLE).map(PathBuf::from));
    let name = flag(&words, "name").or_else(|| setting(&text, "name")).and_then(|name| name.parse().ok());
    let records = Records { textfile: path("textfile"), state: state.unwrap_or(DEFAULT_STATE.into()) };
    Some((records, plan::checked_node(name).ok()?))
}

fn flag(words: &[String], name: &str) -> Option<String> {
    let (alone, joined) = (format!("--{name}"), format!("--{name}="));
    let after = words.windows(2).find(|pair| pair[0] == alone && !pair[1].starts_with("--"));
    let value = words.iter().find_map(|word| word.strip_prefix(&joined));
    value.or(after.map(|pair| pair[1].as_str())).map(String::from)
}

fn setting(text: &str, key: &str) -> Option<String> {
    text.lines().find_map(|line| Some(line.parse::<toml::Table>().ok()?.get(key)?.as_str()?.to_owned()))
}
