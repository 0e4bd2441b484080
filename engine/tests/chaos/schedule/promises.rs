//! What must hold after every event, whatever has gone wrong.

use fleetramp_engine::worker::TICK;
use fleetramp_model::name::NodeName;
use fleetramp_model::outcome::{RankEnd, RoundOutcome};
use fleetramp_model::protocol::{AttemptId, RoundId};
use fleetramp_model::round::{Role, Round};
use fleetramp_model::time::Moment;

use super::World;
use super::head::Run;
use super::node::Node;

/// What a rank really measured.
pub(super) struct Figure {
    pub attempt: AttemptId,
    pub rank: u32,
    pub knobs_seen: Vec<Option<RoundId>>,
    pub is_counted: bool,
}

pub(super) fn check_runs(runs: &[Run]) {
    let holders = || runs.iter().filter(|run| run.holds_its_nodes);
    for (place, run) in holders().enumerate() {
        let shares = |other: &Run| other.nodes.iter().any(|node| run.nodes.contains(node));
        assert!(!holders().skip(place + 1).any(shares), "two runs hold one node");
    }
}

pub(super) fn check_node(node: &Node, now: Moment) {
    let loaded = node.jobs.values().filter(|job| job.start.is_some() && job.reaped_at.is_none());
    let mut rounds = loaded.map(|job| (&job.assignment.attempt.round, job.assignment.attempt.number));
    let first = rounds.next();
    assert!(
        rounds.all(|other| Some(other) == first),
        "{} carries the load of two rounds or tries",
        node.name
    );
    if now > node.lease_end + 2 * TICK {
        let stays_changed = node.knob_work.back().map_or(node.knob.is_some(), |&(.., sets)| sets);
        assert!(!stays_changed, "{} keeps its knob past the lease", node.name);
        assert!(first.is_none(), "{} keeps its load past the lease", node.name);
    }
}

/// A worker forgets a report that is acknowledged, so by then it is in the store or its round is run again.
pub(super) fn check_acknowledgement(run: &Run, attempt: &AttemptId, node: &NodeName) {
    let Some((_, outcome)) = run.committed.iter().find(|(id, _)| *id == attempt.round) else {
        return assert!(
            attempt.round.epoch < run.epoch,
            "{attempt:?} is acknowledged, and its round is not committed"
        );
    };
    let stored = &outcome.trials[attempt.trial as usize].attempts[attempt.number as usize - 1];
    let ranks = &run.rounds[attempt.round.index as usize].trials[attempt.trial as usize].ranks;
    let has_its_report = stored.ranks.iter().any(|report| ranks[report.rank as usize].node == *node);
    assert!(has_its_report != stored.lost.contains(node), "{node} is neither reported nor on record as lost");
}

/// Each figure of a committed round is its own rank's, is counted once, and is of the round's settings.
pub(super) fn count(world: &mut World, id: &RoundId, round: &Round, outcome: &RoundOutcome) {
    world.tally.rounds += 1;
    for (trial, of_trial) in (0..).zip(&outcome.trials) {
        world.tally.retries += u64::from(of_trial.attempts.len() > 1);
        for (number, report) in (1..)
            .zip(&of_trial.attempts)
            .flat_map(|(number, own)| own.ranks.iter().map(move |report| (number, report)))
        {
            let RankEnd::Computed(figures) = &report.end else { continue };
            let figure = &mut world.figures[figures.verified_products as usize];
            assert_eq!(
                (&figure.attempt, figure.rank),
                (&AttemptId { round: id.clone(), trial, number }, report.rank)
            );
            assert!(!std::mem::replace(&mut figure.is_counted, true), "a figure is counted twice");
            if outcome.knob_errors.is_empty()
                && !outcome.cancelled
                && round.trials[trial as usize].role == Role::Measured
            {
                assert_eq!(
                    figure.knobs_seen,
                    [(!round.knobs.is_empty()).then(|| id.clone())],
                    "a figure is of other settings"
                );
            }
            world.tally.figures += 1;
        }
    }
}
