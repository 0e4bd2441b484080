//! The flags of the site's own workload, which `ramp`, `locate` and `sweep` share.

use std::path::{PathBuf, absolute};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_model::knob::is_plain_name;
use fleetramp_model::plan::{Launcher, Plan};
use fleetramp_model::workload::{Reader, Script};

use crate::values::{self, word};

pub(super) const SCRIPT: &str = "A workload of your own";

#[derive(Debug, clap::Args)]
pub(super) struct ScriptFlags {
    /// Your own test. A sweep runs it on the first node, and the others on every node. For standing workers, its name in their list
    #[arg(long, help_heading = SCRIPT, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Whose output it prints [default: any]
    #[arg(long, help_heading = SCRIPT, ignore_case = true, value_parser = word::<Reader>(Reader::WORDS))]
    reader: Option<Reader>,
    /// A metric from its output: the mean of what the expression's first group matches
    #[arg(long, help_heading = SCRIPT, value_name = "NAME=REGEX", value_parser = named_pattern)]
    pub metric: Vec<(String, String)>,
    /// How long it may take
    #[arg(long, help_heading = SCRIPT, value_name = "TIME", default_value = "10m", value_parser = values::timeout)]
    pub script_timeout: Duration,
}

fn named_pattern(text: &str) -> Result<(String, String)> {
    let (name, pattern) = text
        .split_once('=')
        .filter(|(name, _)| is_plain_name(name))
        .context("expected NAME=REGEX, such as 'rate=total: ([0-9.]+)'")?;
    fleetramp_formats::script::pattern(pattern)?;
    Ok((name.into(), pattern.into()))
}

impl ScriptFlags {
    pub(super) fn script(&self) -> Result<Option<Script>> {
        ensure!(
            self.script.is_some() || (self.reader.is_none() && self.metric.is_empty()),
            "--reader and --metric are for a --script"
        );
        Ok(self.script.as_ref().map(|path| Script {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            reader: self.reader,
            patterns: self.metric.iter().cloned().collect(),
            nodes: String::new(),
            tests_its_node: false,
        }))
    }

    /// Tells the workers that the run starts itself where the script is. Standing workers have their own lists.
    pub(super) fn give_to_workers(&self, plan: &mut Plan) -> Result<()> {
        let (Some(launch), Some(script), Some(path)) = (&mut plan.launch, self.script()?, &self.script)
        else {
            return Ok(());
        };
        ensure!(
            launch.launcher != Launcher::Local || path.is_file(),
            "--script: there is no file {}",
            path.display()
        );
        launch.tools.scripts.insert(script.name, absolute(path).context("--script")?);
        Ok(())
    }
}
