//! One node's ranks in one attempt: what each has said, and which is to blame when it stalls.

use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind, RankEnd, RankReport};
use fleetramp_model::pipe::FromRank;
use fleetramp_model::protocol::{Assignment, Offer};
use fleetramp_model::round::Role;
use fleetramp_model::time::Moment;
use fleetramp_model::units::show_duration;

use super::deadlines::Deadlines;

const WAIT_FOR_THE_CAUSE: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Preparing {
        since: Moment,
    },
    Ready,
    Started {
        at: Moment,
    },
    /// Every rank has an end, and the processes are being cleared away.
    Reaping {
        started: bool,
    },
}

#[derive(Debug, Default)]
struct Watch {
    /// `None` until the rank has connected.
    heard: Option<Moment>,
    progress: u64,
    progressed: Moment,
    waiting: bool,
    offer: Option<String>,
    ready: bool,
    report: Option<RankReport>,
}

#[derive(Debug)]
pub(super) struct Attempt {
    pub assignment: Assignment,
    pub phase: Phase,
    pub relayed: bool,
    deadlines: Deadlines,
    watches: Vec<Watch>,
    first_fault: Option<Moment>,
}

impl Attempt {
    pub(super) fn new(now: Moment, assignment: Assignment) -> Self {
        let Assignment { workload, timing, delay, slots, .. } = &assignment;
        Self {
            phase: Phase::Preparing { since: now },
            relayed: false,
            first_fault: None,
            deadlines: Deadlines::new(workload, timing, *delay, slots.len()),
            watches: slots.iter().map(|_| Watch::default()).collect(),
            assignment,
        }
    }

    pub(super) fn is_started(&self) -> bool {
        matches!(self.phase, Phase::Started { .. } | Phase::Reaping { started: true })
    }

    pub(super) fn is_ready(&self) -> bool {
        self.watches.iter().all(|watch| watch.ready)
    }

    pub(super) fn is_ended(&self) -> bool {
        self.watches.iter().all(|watch| watch.report.is_some())
    }

    pub(super) fn has_fault(&self) -> bool {
        self.faults().next().is_some()
    }

    /// One rank's fault ends the others. A broken link waits a moment, since the news that its
    /// other end crashed comes a little after.
    pub(super) fn spread_faults(&mut self, now: Moment) {
        if !self.has_fault() {
            return;
        }
        let waited = now.since(*self.first_fault.get_or_insert(now));
        if waited >= WAIT_FOR_THE_CAUSE || self.faults().any(|fault| fault.kind != FaultKind::Disconnected) {
            self.end_rest(now, &Fault::new(FaultKind::Aborted, "another rank on its node failed"));
        }
    }

    fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.watches.iter().filter_map(|watch| watch.report.as_ref()?.end.fault())
    }

    /// The node's offers, once all its ranks have made theirs.
    pub(super) fn take_offers(&mut self) -> Option<Vec<Offer>> {
        if self.watches.iter().any(|watch| watch.offer.is_none()) {
            return None;
        }
        let ranks = (self.assignment.first_rank..).zip(&mut self.watches);
        ranks.map(|(rank, watch)| Some(Offer { rank, data: watch.offer.take()? })).collect()
    }

    pub(super) fn on_message(&mut self, now: Moment, rank: u32, message: FromRank) {
        let Some(watch) = self.open_watch(rank) else { return };
        watch.heard = Some(now);
        match message {
            FromRank::Hello { .. } | FromRank::JoinedMpi => {}
            FromRank::Alive { progress, waiting } => {
                if progress != watch.progress || waiting != watch.waiting {
                    watch.progressed = now;
                }
                (watch.progress, watch.waiting) = (progress, waiting);
            }
            FromRank::Offer(data) => watch.offer = Some(data),
            FromRank::Ready => watch.ready = true,
            FromRank::Done { end, late_s } => watch.report = Some(RankReport { rank, end, late_s }),
        }
    }

    pub(super) fn fail(&mut self, rank: u32, fault: Fault) {
        if let Some(watch) = self.open_watch(rank) {
            watch.report = Some(failed(rank, fault));
        }
    }

    /// Fails the ranks that never connected. The others speak for themselves.
    pub(super) fn fail_unseen(&mut self, fault: &Fault) {
        self.fail_where(|watch| watch.heard.is_none().then(|| fault.clone()));
    }

    /// Ends every rank that is still going. One that had already gone quiet is hung all the same:
    /// the abort may be its own doing, through a peer that lost patience first.
    pub(super) fn end_rest(&mut self, now: Moment, fault: &Fault) {
        let suspicious = self.deadlines.hang / 2;
        self.fail_where(|watch| Some(silent(watch, now, suspicious).unwrap_or_else(|| fault.clone())));
    }

    /// The worker itself was held up for `pause`, so the ranks were not heard through no fault of theirs.
    pub(super) fn excuse(&mut self, pause: Duration) {
        if let Phase::Preparing { since: began } | Phase::Started { at: began } = &mut self.phase {
            *began = *began + pause;
        }
        for watch in &mut self.watches {
            watch.heard = watch.heard.map(|heard| heard + pause);
            watch.progressed = watch.progressed + pause;
        }
    }

    pub(super) fn check_deadlines(&mut self, now: Moment) {
        let Deadlines { setup, hang, wait, run } = self.deadlines;
        let (phase, measured) = (self.phase, self.assignment.role == Role::Measured);
        let launched_by_mpi =
            self.assignment.workload.backend().is_some_and(|backend| backend.is_launched_by_mpirun);
        let fault =
            |kind, what: &str, limit| Some(Fault::new(kind, format!("{what} {}", show_duration(limit))));
        self.fail_where(|watch| {
            silent(watch, now, hang).or_else(|| match phase {
                Phase::Preparing { since } if now.since(since) > setup && !watch.ready => match watch.heard {
                    None if launched_by_mpi => {
                        fault(FaultKind::Error, "MPI's launcher did not start it within", setup)
                    }
                    _ if watch.waiting => fault(FaultKind::Waited, "its peers were not ready within", setup),
                    _ => fault(FaultKind::Hung, "it did not finish setting up within", setup),
                },
                Phase::Started { at } => {
                    let stalled = now.since(watch.progressed.max(at));
                    if !watch.waiting && stalled > hang {
                        fault(FaultKind::Hung, "it made no progress for", hang)
                    } else if stalled > wait {
                        fault(FaultKind::Waited, "it waited for its peers for", wait)
                    } else if measured && now.since(at) > run {
                        fault(FaultKind::Waited, "the trial did not end within", run)
                    } else {
                        None
                    }
                }
                _ => None,
            })
        });
    }

    pub(super) fn into_reports(self) -> Vec<RankReport> {
        let mut reports: Vec<_> = self.watches.into_iter().filter_map(|watch| watch.report).collect();
        let oversight = self.assignment.oversight;
        if oversight.series_slices > 0 {
            return reports;
        }
        for report in &mut reports {
            match &mut report.end {
                RankEnd::Computed(figures)
                    if figures.slices_flops_per_s.len() > oversight.samples as usize =>
                {
                    figures.slices_flops_per_s = Vec::new();
                }
                RankEnd::Trained(figures) => figures.compute.slices_flops_per_s = Vec::new(),
                RankEnd::Exchanged(figures) => figures.slices_bytes_per_s = Vec::new(),
                RankEnd::Computed(_) | RankEnd::Scripted(_) | RankEnd::Watched(_) | RankEnd::Failed(_) => {}
            }
        }
        reports
    }

    fn open_watch(&mut self, rank: u32) -> Option<&mut Watch> {
        let slot = rank.checked_sub(self.assignment.first_rank)?;
        self.watches.get_mut(slot as usize).filter(|watch| watch.report.is_none())
    }

    fn fail_where(&mut self, judge: impl Fn(&Watch) -> Option<Fault>) {
        for (rank, watch) in (self.assignment.first_rank..).zip(&mut self.watches) {
            if watch.report.is_none() {
                watch.report = judge(watch).map(|fault| failed(rank, fault));
            }
        }
    }
}

fn failed(rank: u32, fault: Fault) -> RankReport {
    RankReport { rank, end: RankEnd::Failed(fault), late_s: None }
}

fn silent(watch: &Watch, now: Moment, limit: Duration) -> Option<Fault> {
    let silence = now.since(watch.heard?);
    let detail = || format!("its process did not answer for {}", show_duration(silence));
    (silence > limit).then(|| Fault::new(FaultKind::Hung, detail()))
}
