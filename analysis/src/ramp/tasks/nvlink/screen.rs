//! Pairs of nodes inside each NVLink domain, and the suspects among them.

use std::collections::BTreeSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::measurement::{BUSBW, Bottleneck};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::text::shortened;
use fleetramp_model::workload::Traffic;

use super::trial;
use crate::fleet::{ClassId, Fleet, nvlink};
use crate::judge::{Judge, Reference, Threshold};
use crate::locate::pairing;
use crate::ramp::state::RampState;
use crate::ramp::task::{FollowUps, Task};
use crate::ramp::tasks::retests::retest;
use crate::retest::{Part, Suspect, Test};
use crate::schedule::{RoundQueue, Sharing};
use crate::trial_result::TrialResult;
use crate::trials::first_node;

/// A suspect meets up to this many healthy nodes of its domain in turn.
const PARTNERS: usize = 3;

#[derive(Debug)]
pub(crate) struct NvlinkScreen {
    pub class: ClassId,
}

/// NCCL takes the network without a word where it finds no NVLink.
fn took_the_network(pair: &TrialResult) -> bool {
    pair.traffic_figures().is_some_and(|figures| figures.transports.iter().any(|way| way.starts_with("NET/")))
}

fn busbw_over_nvlink(pair: &TrialResult) -> Option<f64> {
    pair.busbw(Bottleneck::Dedicated).filter(|_| !took_the_network(pair))
}

impl Task for NvlinkScreen {
    fn rounds(&mut self, state: &RampState) -> RoundQueue {
        let fleet = &state.fleet;
        let Some(traffic) = nvlink::traffic(fleet, fleet.class(self.class)) else {
            return RoundQueue::default();
        };
        let domains = nvlink::domains(fleet, &state.nodes_for(self.class, Stage::Domain));
        let pairs = domains.iter().flat_map(|nodes| pairing::screen(nodes, |_, _| true));
        let groups = pairs.map(|pair| vec![trial(fleet, &traffic, &pair)]).collect();
        RoundQueue::of(
            fleet,
            "the pair screen on NVLink",
            fleet.plan.phases.solo,
            Sharing::OtherNodes,
            groups,
        )
    }

    /// Each domain's pairs are held against each other, so that a slow rack blames none of its nodes.
    fn finish(self: Box<Self>, done: RoundQueue, state: &mut RampState) -> FollowUps {
        let all: Vec<_> = done.results().iter().flatten().collect();
        let Some(traffic) = all.first().and_then(|pair| pair.trial.workload.traffic()) else {
            return Vec::new();
        };
        let healthy = Reference::of(
            &all.iter()
                .filter(|pair| !took_the_network(pair))
                .filter_map(|pair| pair.figure())
                .collect::<Vec<_>>(),
        );
        state.pairs.list_on_nvlink(&state.fleet, state.fleet.class(self.class), &all, healthy);

        let (mut suspects, mut cut_off) = (Vec::new(), Vec::new());
        let clique = |pair: &TrialResult| nvlink::clique_of(state.fleet.inventory(first_node(&pair.trial)));
        for pairs in all.chunk_by(|a, b| clique(a) == clique(b)) {
            match Reference::of(&pairs.iter().filter_map(|pair| busbw_over_nvlink(pair)).collect::<Vec<_>>())
            {
                Some(reference) => {
                    let threshold = Judge::of(&state.fleet.plan).against(reference, Bottleneck::Dedicated);
                    let own = suspects_in(&state.fleet, traffic, pairs, threshold, all.len());
                    let nodes: BTreeSet<_> = pairs.iter().flat_map(|pair| pair.trial.nodes()).collect();
                    // Most of a rack's nodes seldom break one by one. If they are only slow, the check of whole
                    // domains finds that.
                    if 2 * own.len() > nodes.len() {
                        cut_off.push(
                            pairs.iter().copied().filter(|pair| busbw_over_nvlink(pair).is_none()).collect(),
                        );
                    } else {
                        suspects.extend(own);
                    }
                }
                None => cut_off.push(pairs.to_vec()),
            }
        }
        for pairs in cut_off {
            report_no_nvlink(state, &pairs);
        }
        vec![retest(self.class, suspects, state.fleet.plan.phases.solo)]
    }
}

/// Suspects each node that was in a bad pair and in no good one.
fn suspects_in(
    fleet: &Fleet,
    traffic: &Traffic,
    pairs: &[&TrialResult],
    threshold: Threshold,
    screened: usize,
) -> Vec<Suspect> {
    let share = |pair: &TrialResult| {
        pair.busbw(Bottleneck::Dedicated).map_or(0.0, |busbw| busbw / threshold.reference())
    };
    let is_good = |pair: &&TrialResult| !threshold.scale(screened).stands_out(share(pair));
    let (mut good, bad): (Vec<_>, Vec<_>) =
        pairs.iter().copied().filter(|pair| !pair.has_no_result()).partition(is_good);
    good.sort_by(|a, b| share(b).total_cmp(&share(a)));
    let healthy: Vec<_> = good.iter().flat_map(|pair| pair.nodes()).collect();
    let mut suspects: Vec<Suspect> = Vec::new();
    for (pair, node) in bad.iter().flat_map(|pair| pair.trial.nodes().map(move |node| (pair, node))) {
        let part = Part::Nvlink(node.clone());
        if healthy.contains(node) || suspects.iter().any(|known| known.part == part) {
            continue;
        }
        // The first two are the control's, and each suspect starts at another of the rest.
        let partners = healthy.iter().cycle().skip(2 + suspects.len()).take(PARTNERS);
        let test =
            |partner: &NodeName| Test::of_trial(trial(fleet, traffic, &[node.clone(), partner.clone()]));
        suspects.push(Suspect {
            part,
            metric: &BUSBW,
            tests: partners.map(test).collect(),
            control: Test::of_trial(good[0].trial.clone()),
            threshold: Some(threshold),
            first_share: share(pair),
            figures_screened: screened,
        });
    }
    suspects
}

/// Where most pairs of a domain did not run over NVLink, the cause is what its nodes share. Slurm and Kubernetes set IMEX up
/// for each job, so a healthy rack may have none for us, and no node is blamed.
fn report_no_nvlink(state: &mut RampState, pairs: &[&TrialResult]) {
    let nodes: BTreeSet<_> = pairs.iter().flat_map(|pair| pair.nodes()).collect();
    let (code, what) = match pairs.iter().find_map(|pair| pair.failure()) {
        Some(failure) if failure.is_of_imex() => (
            Code::ImexBroken,
            "IMEX failed for each pair of these nodes, so the NVLink between them went untested. Check `nvidia-imex-ctl -N` \
             and /dev/nvidia-caps-imex-channels, or run inside a job that gets a channel."
                .into(),
        ),
        Some(failure) => (Code::NvlinkUntested, format!("no pair could run over NVLink: {}", shortened(&failure.detail, 400))),
        None if pairs.iter().any(|pair| took_the_network(pair)) => (
            Code::NvlinkUntested,
            "NCCL took the network between these nodes, although they are in one NVLink clique. Check its version, and \
             NCCL_P2P_DISABLE."
                .into(),
        ),
        None => return,
    };
    state.without_nvlink.extend(nodes.iter().cloned());
    state.evidence.findings.note_about(nodes.into_iter().collect(), Status::Warn, code, &what);
}
