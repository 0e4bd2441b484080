//! The flags that name a node's own programs and files. A standing worker takes them from its
//! configuration, and an embedded one from its run.

use std::collections::BTreeMap;
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use fleetramp_model::knob::is_plain_name;
use fleetramp_model::tools::{CommandPair, Tools, VALUE};

use crate::values::{self, Words};

const HEADING: &str = "Commands and files behind knobs";

#[derive(Debug, clap::Args)]
pub(crate) struct ToolFlags {
    /// The command that prints the value of program:NAME
    #[arg(long, help_heading = HEADING, value_name = "NAME=COMMAND", value_parser = named_command)]
    getter: Vec<(String, Words)>,
    /// The command that sets it, with {} for the value
    #[arg(long, help_heading = HEADING, value_name = "NAME=COMMAND", value_parser = named_command)]
    setter: Vec<(String, Words)>,
    /// The site's configuration of OpenSM [default: /etc/opensm/opensm.conf]
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    pub opensm_conf: Option<PathBuf>,
    /// Start and stop this OpenSM for each round, instead of reloading the running one
    #[arg(long, help_heading = HEADING, value_name = "PATH")]
    opensm: Option<PathBuf>,
    #[command(flatten)]
    power: super::PowerFlags,
}

fn named_command(text: &str) -> Result<(String, Words)> {
    let (name, command) =
        text.split_once('=').filter(|(name, _)| is_plain_name(name)).context("expected NAME=COMMAND")?;
    // A restore may run in another folder.
    let mut words = values::words(command)?;
    if words.0[0].contains('/') {
        words.0[0] = absolute(&words.0[0])?.to_string_lossy().into_owned();
    }
    Ok((name.into(), words))
}

impl ToolFlags {
    pub(crate) fn resolve(&self) -> Result<Tools> {
        let [getters, setters] = [&self.getter, &self.setter]
            .map(|all| all.iter().map(|(name, words)| (name, &words.0)).collect::<BTreeMap<_, _>>());
        let pair = |name: &&String| {
            let (get, set) = getters
                .get(name)
                .zip(setters.get(name))
                .with_context(|| format!("{name} needs both a --getter and a --setter"))?;
            ensure!(
                set.iter().any(|word| word.contains(VALUE)),
                "the --setter of {name} has no {VALUE} for the value"
            );
            Ok((name.to_string(), CommandPair { get: get.to_vec(), set: set.to_vec() }))
        };
        // A bare name is looked for on the node's PATH.
        let program =
            |path: &PathBuf| if path.components().count() > 1 { absolute(path) } else { Ok(path.clone()) };
        Ok(Tools {
            commands: getters.keys().chain(setters.keys()).map(pair).collect::<Result<_>>()?,
            scripts: BTreeMap::new(),
            power: self.power.resolve()?,
            opensm_conf: self.opensm_conf.as_ref().map(absolute).transpose().context("--opensm-conf")?,
            opensm: self.opensm.as_ref().map(program).transpose().context("--opensm")?,
        })
    }
}
