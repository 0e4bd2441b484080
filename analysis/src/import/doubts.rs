//! Logs that end well and still vouch for no node: the data was not checked, nothing was exchanged, or the job
//! was cancelled afterwards.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_formats::nccl_tests::Run;
use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::NodeName;

use super::log_result::name_files;

/// From this message size on, a busbw that prints as 0.00 GB/s is more than rounding.
const LEAST_BYTES_FOR_A_BUSBW: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    NotValidated,
    /// The run had one rank, or messages too small to show a bandwidth.
    NoBandwidth,
    Cancelled,
}

/// What one file says of its runs that gave figures.
#[derive(Default)]
struct File {
    is_cancelled: bool,
    /// These nodes were in a run with no doubt of its own.
    sound: BTreeSet<NodeName>,
    doubted: BTreeMap<Doubt, BTreeSet<NodeName>>,
}

#[derive(Default)]
pub(super) struct Doubts {
    files: BTreeMap<String, File>,
    has_several_ranks: bool,
}

/// Says whether ranks tried to exchange a large message, and got no bandwidth at all.
pub(super) fn has_collapsed(run: &Run) -> bool {
    let largest = run.rows.iter().max_by_key(|row| row.size_bytes);
    !has_lone_ranks(run)
        && largest
            .is_some_and(|row| row.size_bytes >= LEAST_BYTES_FOR_A_BUSBW && row.busbw_bytes_per_s == 0.0)
}

fn has_lone_ranks(run: &Run) -> bool {
    run.ranks.is_some_and(|ranks| ranks <= run.groups)
}

impl Doubts {
    /// `gave_figures` is false for a run that has a finding of its own, since it failed or collapsed.
    pub(super) fn add(&mut self, file: &str, run: &Run, nodes: &[NodeName], gave_figures: bool) {
        let file = self.files.entry(file.into()).or_default();
        file.is_cancelled |= run.cancelled;
        self.has_several_ranks |= !has_lone_ranks(run);
        if !gave_figures {
            return;
        }
        let has_no_bandwidth = has_lone_ranks(run) || run.rows.iter().all(|row| row.busbw_bytes_per_s == 0.0);
        for (doubt, applies) in
            [(Doubt::NotValidated, run.unvalidated), (Doubt::NoBandwidth, has_no_bandwidth)]
        {
            if applies {
                file.doubted.entry(doubt).or_default().extend(nodes.iter().cloned());
            }
        }
        if !run.unvalidated && !has_no_bandwidth {
            file.sound.extend(nodes.iter().cloned());
        }
    }

    /// Writes one finding for each kind of doubt. It names only the `measured` nodes that no other log vouches
    /// for.
    pub(super) fn findings(&self, measured: &BTreeSet<&NodeName>) -> Vec<Finding> {
        let finished = self.files.values().filter(|file| !file.is_cancelled);
        let vouched_for: BTreeSet<_> = finished.flat_map(|file| &file.sound).collect();
        let mut by_doubt: BTreeMap<Doubt, (BTreeSet<String>, BTreeSet<&NodeName>)> = BTreeMap::new();
        for (name, file) in &self.files {
            let cancelled = file.is_cancelled.then_some((&Doubt::Cancelled, &file.sound));
            for (&doubt, nodes) in file.doubted.iter().chain(cancelled) {
                let (files, named) = by_doubt.entry(doubt).or_default();
                files.insert(name.clone());
                named.extend(
                    nodes.iter().filter(|node| measured.contains(node) && !vouched_for.contains(node)),
                );
            }
        }
        let finding = |(doubt, (files, nodes)): (Doubt, (BTreeSet<String>, BTreeSet<&NodeName>))| {
            let (status, code, message) = self.describe(doubt, &name_files(&files));
            let message = format!("{message} No node is called healthy on such a log.");
            Finding::new(status, code, &message, nodes.into_iter().cloned().collect())
        };
        by_doubt.into_iter().map(finding).collect()
    }

    fn describe(&self, doubt: Doubt, files: &str) -> (Status, Code, String) {
        match doubt {
            Doubt::NotValidated => (
                Status::Warn,
                Code::NotValidated,
                format!("A run did not check its data, in {files}. Run nccl-tests with -c 1."),
            ),
            Doubt::NoBandwidth => (
                if self.has_several_ranks { Status::Warn } else { Status::Inconclusive },
                Code::NothingExchanged,
                format!(
                    "A run shows no bandwidth, since it had one rank or only small messages, in {files}."
                ),
            ),
            Doubt::Cancelled => (
                Status::Inconclusive,
                Code::JobCancelled,
                format!(
                    "The batch system ended the job, in {files}. A later run may have hung, or never begun."
                ),
            ),
        }
    }
}
