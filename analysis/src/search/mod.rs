//! From suspect to culprit.
//!
//! One bad figure blames nobody. A suspect is a culprit only if it is slow, wrong or hung again in
//! two of three fresh trials beside healthy partners, and in more where the fleet is noisy. Each pass
//! also runs the same trial on healthy parts, so that something that befell the whole fleet since the
//! first figure blames nobody either.

mod case;
mod hearing;
mod yardstick;

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::sync::Arc;

use fleetramp_model::name::NodeName;
pub use fleetramp_model::timeline::Verdict;

pub use self::case::{Case, Part, Test};
use self::hearing::Chance;
pub use self::hearing::{CPU_FAILS_UNDER, Hearing, MOST_PASSES, Strike, TRIALS};
pub use self::yardstick::{Limit, Yardstick};
use crate::batch::{Batch, Company, Job};
use crate::fleet::Fleet;
use crate::reading::Observed;

/// With this many bad rails it is the node, and its devices need no hearing.
const RAILS_OF_A_BAD_NODE: usize = 3;

#[derive(Debug, Default)]
pub struct Search {
    pub open: Vec<Hearing>,
    pub closed: Vec<(Hearing, Verdict)>,
    /// For each open hearing that is in the current pass, the places of its job and of its control's.
    in_pass: Vec<Option<[usize; 2]>>,
    passes: usize,
}

impl Search {
    pub fn add(&mut self, cases: impl IntoIterator<Item = Case>) {
        self.open.extend(cases.into_iter().map(|case| Hearing {
            case,
            strikes: Vec::new(),
            passed: 0,
            retests: Vec::new(),
        }));
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    /// The hearings that have not cleared their part, or not yet.
    pub fn uncleared(&self) -> impl Iterator<Item = &Case> {
        let closed = self
            .closed
            .iter()
            .filter(|(_, verdict)| *verdict != Verdict::Cleared)
            .map(|(hearing, _)| hearing);
        self.open.iter().chain(closed).map(|hearing| &hearing.case)
    }

    /// One more trial of every case whose turn it is, and of their controls. Cases share a job where they can.
    pub fn next_jobs(&mut self) -> Vec<Job> {
        let mut first_wave: HashMap<&NodeName, u8> = HashMap::new();
        for Case { part, wave, .. } in self.open.iter().map(|hearing| &hearing.case) {
            part.nodes().iter().for_each(|node| {
                _ = first_wave.entry(node).and_modify(|first| *first = *wave.min(first)).or_insert(*wave)
            });
        }
        let (mut jobs, mut by_first_node) = (Vec::<&Arc<Job>>::new(), HashMap::<_, Vec<usize>>::new());
        let mut place = |job| {
            let job: &Arc<Job> = job;
            let alike = by_first_node.entry(&job[0].ranks[0].node).or_default();
            alike
                .iter()
                .copied()
                .find(|&place| Arc::ptr_eq(jobs[place], job) || jobs[place] == job)
                .unwrap_or_else(|| {
                    alike.push(jobs.len());
                    jobs.push(job);
                    jobs.len() - 1
                })
        };
        let is_due = |case: &Case| case.part.nodes().iter().all(|node| first_wave[node] == case.wave);
        self.in_pass = self
            .open
            .iter()
            .map(|hearing| {
                is_due(&hearing.case).then(|| [place(&test(hearing).job), place(&hearing.case.control.job)])
            })
            .collect();
        jobs.into_iter().map(|job| job.to_vec()).collect()
    }

    /// `jobs` start with those that [`Self::next_jobs`] gave.
    pub fn batch(&self, fleet: &Fleet, jobs: Vec<Job>) -> Batch {
        let has_local = jobs.iter().flatten().any(|trial| trial.nodes().nth(1).is_none());
        let label = if self.is_done() {
            "pairs across leaves".into()
        } else {
            format!("retesting suspects, pass {}", self.passes + 1)
        };
        let mut batch = Batch::default();
        batch.add(
            fleet,
            &label,
            fleet.plan.phases.solo,
            if has_local { Company::OtherMachines } else { Company::Any },
            jobs,
        );
        batch
    }

    pub fn observe(&mut self, results: &[Vec<Observed>]) {
        self.passes += usize::from(!self.is_done());
        for (hearing, places) in self.open.iter_mut().zip(std::mem::take(&mut self.in_pass)) {
            let Some([own, control]) = places else { continue };
            let judged = |test: &Test, place: usize| {
                test.judged.iter().map(|&trial| &results[place][trial]).collect::<Vec<_>>()
            };
            hearing.hear(&judged(test(hearing), own), &judged(&hearing.case.control, control));
        }
        let all = || self.open.iter().chain(self.closed.iter().map(|(hearing, _)| hearing));
        let struck: HashSet<Part> = all()
            .filter(|hearing| !hearing.strikes.is_empty())
            .map(|hearing| hearing.case.part.clone())
            .collect();
        let is_explained =
            |hearing: &Hearing| hearing.case.fellows.iter().any(|fellow| struck.contains(fellow));
        let mut chances: HashMap<_, Chance> = HashMap::new();
        for hearing in all().filter(|hearing| hearing.strikes.is_empty() && hearing.passed > 0) {
            let (case, chance) =
                (&hearing.case, chances.entry(discriminant(&hearing.case.part)).or_default());
            chance.innocents += 1;
            chance.rate += if is_explained(hearing) {
                0.0
            } else {
                1.0 / ((1 + case.fellows.len()) * case.screened) as f64
            };
        }
        for hearing in std::mem::take(&mut self.open) {
            match hearing.verdict(
                is_explained(&hearing),
                chances.get(&discriminant(&hearing.case.part)).copied().unwrap_or_default(),
            ) {
                Some(verdict) => self.closed.push((hearing, verdict)),
                None => self.open.push(hearing),
            }
        }
        self.drop_what_is_moot();
    }

    /// Of the cases that have been waiting.
    fn drop_what_is_moot(&mut self) {
        let mut found: HashMap<&NodeName, Vec<&Part>> = HashMap::new();
        for (hearing, _) in self.closed.iter().filter(|(_, verdict)| *verdict != Verdict::Cleared) {
            hearing
                .case
                .part
                .nodes()
                .iter()
                .for_each(|node| found.entry(node).or_default().push(&hearing.case.part));
        }
        self.open.retain(|Hearing { case, retests, .. }| {
            let mut against = case.part.nodes().iter().filter_map(|node| found.get(node)).flatten();
            match case.part {
                _ if !retests.is_empty() || case.wave == 0 => true,
                Part::Device(..) => {
                    against.filter(|part| matches!(part, Part::Rail(..))).count() < RAILS_OF_A_BAD_NODE
                }
                _ => against.all(|part| matches!(part, Part::Path(_))),
            }
        });
    }
}

fn test(hearing: &Hearing) -> &Test {
    &hearing.case.tests[hearing.retests.len() % hearing.case.tests.len()]
}
