//! Runs that printed at once, with nothing on a line to say whose it is. They show by having several ranks 0, or
//! by ending more often than they began. Their rows could be anyone's, so they become one run without any.

use super::run::{Draft, Run};

/// Unfinished runs are held back, since they may turn out to be interleaved with a later one.
const MOST_HELD_RUNS: usize = 1 << 14;
const MOST_HELD_ROWS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Interleaving {
    held: Vec<Run>,
    held_rows: usize,
}

impl Interleaving {
    pub(super) fn add(&mut self, draft: Draft, on_run: &mut impl FnMut(Run)) {
        let (first_ranks, footers) = (draft.first_ranks.len(), draft.footers);
        let mut run = draft.into_run(None);
        if first_ranks > 1 || (footers > 1 && !self.held.is_empty()) {
            let others = self.take_partners(footers.saturating_sub(first_ranks.max(1)));
            run = merged(others, run);
        }
        let is_finished = !run.incomplete;
        self.held_rows += run.rows.len() + run.hosts.len();
        self.held.push(run);
        if is_finished || self.held.len() > MOST_HELD_RUNS || self.held_rows > MOST_HELD_ROWS {
            self.flush(on_run);
        }
    }

    pub(super) fn has_unfinished(&self) -> bool {
        !self.held.is_empty()
    }

    /// Takes this many of the latest unfinished runs, and the bare first lines among and before them.
    fn take_partners(&mut self, mut count: usize) -> Vec<Run> {
        let mut partners = Vec::new();
        let is_bare = |run: &Run| run.hosts.is_empty() && run.rows.is_empty();
        while let Some(run) = self.held.pop_if(|run| count > 0 || is_bare(run)) {
            count -= usize::from(!is_bare(&run));
            partners.push(run);
        }
        partners
    }

    pub(super) fn flush(&mut self, on_run: &mut impl FnMut(Run)) {
        self.held_rows = 0;
        for run in self.held.drain(..) {
            on_run(run);
        }
    }
}

fn merged(others: Vec<Run>, last: Run) -> Run {
    let all = || others.iter().chain([&last]);
    let mut hosts: Vec<_> = all().flat_map(|run| run.hosts.iter().cloned()).collect();
    hosts.sort();
    hosts.dedup();
    let any = |holds: fn(&Run) -> bool| all().any(holds);
    let (failed, wrong, cancelled) = (any(|run| run.failed), any(|run| run.wrong), any(|run| run.cancelled));
    Run {
        ranks: None,
        node_count: None,
        hosts,
        failed,
        wrong,
        cancelled,
        unvalidated: false,
        abridged: false,
        interleaved: true,
        rows: Vec::new(),
        ..last
    }
}
