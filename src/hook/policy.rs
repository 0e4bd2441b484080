//! What a site lets a verdict do to its nodes.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use fleetramp_analysis::drain::{failed_nodes, inconclusive_nodes};
use fleetramp_batch::drain::{self, Drained};
use fleetramp_batch::{FOLDER_VARIABLE, Programs, System};
use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::Plan;
use fleetramp_model::result::RunResult;
use fleetramp_model::units::parse_percent;

use super::log::log;
use super::{HEADING, syslog};
use crate::exit::Ended;
use crate::plan::Flags;
use crate::{process, start};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    Log,
    Drain,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Policy {
    /// What a confirmed failure does to its node
    #[arg(long, help_heading = HEADING, default_value = "log")]
    action: Action,
    /// With drain, an error or an inconclusive result counts as a failure too
    #[arg(long, help_heading = HEADING, value_name = "ACTION", default_value = "log")]
    on_error: Action,
    /// Drain no more once this share of the cluster, and at least two nodes, is out under our name
    #[arg(long, help_heading = HEADING, value_name = "PCT", default_value = "5", value_parser = parse_percent)]
    max_drained: f64,
    /// The folder of scontrol and sinfo, or of pbsnodes [default: the PATH, then the usual ones]
    #[arg(long, help_heading = HEADING, value_name = "DIR", env = FOLDER_VARIABLE)]
    batch_bin: Option<PathBuf>,
}

/// A node, and the reason to drain it with.
pub(crate) type Accused = (NodeName, String);

#[derive(Default)]
pub(crate) struct Actions {
    /// These are the reasons for the drains that were made just now.
    pub reasons: Vec<String>,
    were_out: usize,
}

impl Actions {
    pub(crate) fn is_any_out(&self) -> bool {
        self.were_out + self.reasons.len() > 0
    }
}

impl Policy {
    pub(crate) fn drains(&self) -> bool {
        self.action == Action::Drain
    }

    pub(crate) fn programs(&self) -> Programs {
        Programs(self.batch_bin.clone())
    }

    /// Runs, and then deals with the culprits.
    pub(crate) fn after(&self, flags: &Flags, finish: impl FnOnce(Plan) -> Result<Plan>) -> Ended {
        let finish = |plan| {
            ensure!(
                !self.drains() || !flags.detach,
                "--action drain waits for the result; drop it or --detach"
            );
            finish(plan)
        };
        let Some(result) = start::for_result(flags, false, finish)? else { return Ok(Status::Pass) };
        if self.drains() {
            self.drain_all(&System::of_this_site(&self.programs()), &self.accused(Ok(&result), &[]));
        }
        Ok(result.overall_status)
    }

    /// Returns the nodes to drain, each once. Under `--on-error drain`, an inconclusive result or an error of ours
    /// counts against `all` too.
    pub(crate) fn accused(&self, outcome: Result<&RunResult, String>, all: &[NodeName]) -> Vec<Accused> {
        let on_error = if self.on_error == Action::Drain { all } else { &[] };
        let accused = match outcome {
            Ok(result) => [failed_nodes(result), inconclusive_nodes(result, on_error)].concat(),
            Err(error) => on_error.iter().map(|node| (node.clone(), format!("error: {error}"))).collect(),
        };
        let mut seen = std::collections::HashSet::new();
        let once_each = accused.into_iter().filter(|(node, _)| seen.insert(node.clone()));
        once_each.map(|(node, why)| (node, drain::reason(&why))).collect()
    }

    pub(crate) fn drain_all(&self, system: &System, accused: &[Accused]) -> Actions {
        let mut actions = Actions::default();
        for (node, reason) in accused {
            if !self.drains() {
                log(syslog::WARNING, &format!("{node} stays in service; --action drain would take it out"));
                continue;
            }
            let drained = process::on_this_thread(async {
                Ok(drain::drain(system, node, reason, self.max_drained).await.map_err(anyhow::Error::from)?)
            });
            let line = match drained {
                Ok(Drained::Now) => {
                    actions.reasons.push(reason.clone());
                    format!("{node} is drained: {reason}")
                }
                Ok(Drained::Already(reason)) => {
                    actions.were_out += 1;
                    format!("{node} was already drained, and keeps its reason: {reason}")
                }
                Ok(Drained::LeftAlone(reason)) => {
                    format!("{node} is out of service already, and keeps its reason: {reason}")
                }
                Ok(Drained::PastTheCap(cap)) => {
                    format!("{node} is not drained, since no more than {cap} nodes may be (--max-drained)")
                }
                Err(failure) => format!("{node} could not be drained: {failure}"),
            };
            log(syslog::ERROR, &line);
        }
        actions
    }
}
