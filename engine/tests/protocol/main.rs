//! Both ends of the protocol together, through each kind of failure.
#![allow(clippy::unwrap_used)]

mod world;

use std::time::Duration;

use fleetramp_engine::scheduler::SubmitError;
use fleetramp_model::outcome::{AttemptOutcome, FaultKind, KnobErrorKind, RoundOutcome};
use fleetramp_model::protocol::RoundId;
use fleetramp_model::round::{KnobSetting, Rank, Role, Round, Timing, Trial};
use fleetramp_model::workload::{Compute, Precision, Workload};

use self::world::{Ranks, World, name, run_id};

const SECOND: Duration = Duration::from_secs(1);

/// One trial for each list of nodes, with a rank on each, and a window of a minute.
fn round(trials: &[&[&str]]) -> Round {
    let trial = |nodes: &&[&str]| Trial {
        workload: Workload::Compute(Compute::new(Precision::Fp32)),
        role: Role::Measured,
        ranks: nodes.iter().map(|node| Rank { node: name(node), device: Some(0), rail: None }).collect(),
    };
    Round {
        label: String::new(),
        knobs: Vec::new(),
        settle: Duration::ZERO,
        stagger: Duration::ZERO,
        timing: Timing {
            warm_up: SECOND,
            window: 60 * SECOND,
            setup_timeout: 20 * SECOND,
            progress_timeout: 10 * SECOND,
        },
        oversight: Default::default(),
        seed: 0,
        trials: trials.iter().map(trial).collect(),
    }
}

fn with_knob_on(node: &str, round: Round) -> Round {
    Round {
        knobs: vec![KnobSetting {
            node: name(node),
            knob: "env:K".parse().unwrap(),
            value: "v".into(),
            read_back: true,
        }],
        ..round
    }
}

fn faults(attempt: &AttemptOutcome) -> Vec<Option<FaultKind>> {
    attempt.ranks.iter().map(|rank| rank.end.fault().map(|fault| fault.kind)).collect()
}

/// The faults of a trial that took one attempt.
fn only_faults(outcome: &RoundOutcome, trial: usize) -> Vec<Option<FaultKind>> {
    let [attempt] = &outcome.trials[trial].attempts[..] else { panic!("{outcome:?}") };
    faults(attempt)
}

fn started(nodes: &[&str], round: Round) -> World {
    let mut world = World::new(nodes);
    world.submit(round);
    world.run_until_started();
    world
}

#[test]
fn all_nodes_start_at_one_instant_whatever_their_clocks_read() {
    let mut world = started(&["a", "b", "c"], Round { stagger: 4 * SECOND, ..round(&[&["a", "b"], &["c"]]) });
    let jobs = || world.nodes.values().flat_map(|node| node.jobs.values().map(move |job| (node, job)));
    let starts: Vec<_> = jobs().map(|(node, job)| job.start.unwrap() - node.clock_ahead).collect();
    assert_eq!(starts, [starts[0]; 3]);
    assert!(starts[0] > world.now);
    assert_eq!(jobs().map(|(_, job)| job.assignment.delay.as_secs()).collect::<Vec<_>>(), [0, 2, 4]);
    // The scripted ranks say that they were 1, 2 and 3 s late.
    assert_eq!(world.outcome().start_skew_s, Some(2.0));
}

#[test]
fn a_report_stays_on_disk_until_its_round_is_committed() {
    let mut world = started(&["a"], round(&[&["a"]]));
    assert_eq!(only_faults(&world.outcome(), 0), [None]);
    world.disconnect("a");
    world.connect("a");
    assert_eq!(world.node("a").disk.len(), 1);
    world.commit();
    assert!(world.node("a").disk.is_empty());
}

#[test]
fn repeated_messages_change_nothing() {
    let mut world = World::new(&["a", "b"]);
    world.echo = true;
    world.submit(with_knob_on("a", round(&[&["a", "b"]])));
    let outcome = world.outcome();
    assert_eq!((only_faults(&outcome, 0), outcome.knob_errors), (vec![None, None], vec![]));
    assert_eq!(world.node("a").spawns, 1);
}

#[test]
fn a_stopped_rank_is_hung_and_its_waiting_peer_is_not() {
    let mut world = started(&["a", "b", "c"], round(&[&["a", "b"], &["c"]]));
    (world.node("a").ranks, world.node("b").ranks) = (Ranks::Wait, Ranks::Stop);
    assert!(world.run_until(|world| world.nodes[&name("a")].jobs.is_empty()) <= 11 * SECOND);
    let outcome = world.outcome();
    assert_eq!(only_faults(&outcome, 0), [Some(FaultKind::Aborted), Some(FaultKind::Hung)]);
    assert_eq!(only_faults(&outcome, 1), [None]);
}

#[test]
fn ranks_that_all_wait_end_with_nobody_hung() {
    let mut world = started(&["a", "b"], round(&[&["a", "b"]]));
    (world.node("a").ranks, world.node("b").ranks) = (Ranks::Wait, Ranks::Wait);
    assert_eq!(only_faults(&world.outcome(), 0), [Some(FaultKind::Waited); 2]);
}

#[test]
fn a_worker_that_was_itself_suspended_does_not_call_its_ranks_hung() {
    let mut world = started(&["a"], round(&[&["a"]]));
    let later = world.now + world.node("a").clock_ahead + 11 * SECOND;
    world.node("a").worker.on_time(later);
    assert!(world.node("a").worker.take_actions().is_empty());
}

#[test]
fn a_short_loss_of_contact_costs_nothing() {
    let mut world = started(
        &["a"],
        Round { timing: Timing { window: 2 * SECOND, ..round(&[]).timing }, ..round(&[&["a"]]) },
    );
    world.disconnect("a");
    world.run_until(|world| !world.nodes[&name("a")].disk.is_empty());
    world.connect("a");
    assert_eq!(only_faults(&world.outcome(), 0), [None]);
}

#[test]
fn a_worker_that_returns_gets_one_retry_of_its_trial_only() {
    let mut world = started(&["a", "b", "c"], round(&[&["a", "b"], &["c"]]));
    world.kill_worker("b");
    world.connect("b");
    let outcome = world.outcome();
    let [lost, retry] = &outcome.trials[0].attempts[..] else { panic!("{outcome:?}") };
    assert_eq!((&lost.lost, faults(retry)), (&vec![name("b")], vec![None, None]));
    assert_eq!((only_faults(&outcome, 1), outcome.gone), (vec![None], vec![]));
}

#[test]
fn a_worker_that_is_lost_twice_or_stays_away_is_gone() {
    let mut world = started(&["a", "b"], round(&[&["a"], &["b"]]));
    world.kill_worker("a");
    world.kill_worker("b");
    world.connect("b");
    world.run_until(|world| world.nodes[&name("b")].spawns == 2);
    world.kill_worker("b");
    world.connect("b");
    let outcome = world.outcome();
    assert_eq!(outcome.gone.iter().map(|gone| gone.node.as_str()).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(outcome.trials.iter().map(|trial| trial.attempts.len()).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn a_silent_connection_counts_as_lost() {
    let mut world = started(&["a"], round(&[&["a"]]));
    world.node("a").connected = false;
    assert!(world.run_until(|world| world.finished.is_some()) <= 25 * SECOND);
    assert_eq!(world.outcome().trials[0].attempts[0].lost, [name("a")]);
}

#[test]
fn without_a_coordinator_load_and_knobs_last_only_as_long_as_the_lease() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    assert!(world.node("a").knob_is_set);
    world.restart_coordinator();
    let waited = world.run_until(|world| world.nodes[&name("a")].jobs.is_empty());
    assert!((28 * SECOND..=31 * SECOND).contains(&waited), "{waited:?}");
    assert!(!world.node("a").knob_is_set);
}

#[test]
fn a_restarted_coordinator_stops_old_attempts_and_counts_only_its_own() {
    let mut world = started(&["a"], round(&[&["a"]]));
    world.restart_coordinator();
    world.submit(round(&[&["a"]]));
    world.connect("a");
    assert_eq!(only_faults(&world.outcome(), 0), [None]);
    assert_eq!(world.node("a").disk.keys().map(|attempt| attempt.round.epoch).collect::<Vec<_>>(), [2]);
}

#[test]
fn background_load_lasts_until_the_measured_trials_end() {
    let mut both = round(&[&["a"], &["b"]]);
    both.trials[1].role = Role::Background;
    let mut world = started(&["a", "b"], both);
    assert!(world.run_until(|world| world.nodes[&name("b")].jobs.is_empty()) >= 60 * SECOND);
    assert_eq!(only_faults(&world.outcome(), 1), [None]);
}

#[test]
fn a_knob_that_does_not_read_back_runs_no_trial_and_is_restored() {
    let mut world = World::new(&["a", "manager"]);
    world.node("manager").knob_error = Some("it read back as 0".into());
    world.submit(with_knob_on("manager", round(&[&["a"]])));
    let outcome = world.outcome();
    assert_eq!(outcome.knob_errors[0].message, "it read back as 0");
    assert_eq!((world.node("a").spawns, world.node("manager").knob_is_set), (0, false));
}

#[test]
fn cancelling_stops_the_load_and_restores_the_knobs() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    world.scheduler.cancel(world.now, &run_id());
    world.deliver();
    assert!(world.finished.as_ref().unwrap().cancelled);
    assert!(world.node("a").worker.is_idle() && !world.node("a").knob_is_set);
}

#[test]
fn a_round_cannot_use_a_node_that_its_run_has_not_reserved() {
    let mut world = World::new(&["a"]);
    let refusal =
        world.scheduler.submit(world.now, RoundId { run: run_id(), epoch: 1, index: 0 }, round(&[&["z"]]));
    assert_eq!(refusal, Err(SubmitError::NotReserved(name("z"))));
}

fn knob_errors(outcome: &RoundOutcome) -> Vec<KnobErrorKind> {
    outcome.knob_errors.iter().map(|error| error.kind).collect()
}

#[test]
fn knobs_are_restored_under_a_new_coordinator_that_never_asks() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    world.restart_coordinator();
    world.connect("a");
    assert!(!world.node("a").knob_is_set);
}

#[test]
fn a_restore_that_fails_is_reported_by_a_restarted_worker_too() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    world.node("a").restore_error = Some("busy".into());
    world.kill_worker("a");
    world.connect("a");
    assert_eq!(knob_errors(&world.outcome()), [KnobErrorKind::Lapsed, KnobErrorKind::LeftChanged]);
}

#[test]
fn a_worker_that_never_returns_leaves_its_restore_unconfirmed() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    world.kill_worker("a");
    assert_eq!(knob_errors(&world.outcome()), [KnobErrorKind::Lapsed, KnobErrorKind::Unconfirmed]);
}

#[test]
fn no_trial_runs_on_after_a_lease_has_restored_its_knobs() {
    let mut world = started(&["a"], with_knob_on("a", round(&[&["a"]])));
    let past_the_lease = world.now + world.node("a").clock_ahead + 31 * SECOND;
    world.node("a").worker.on_time(past_the_lease);
    world.deliver();
    assert_eq!((knob_errors(&world.outcome()), world.node("a").spawns), (vec![KnobErrorKind::Lapsed], 1));
}
