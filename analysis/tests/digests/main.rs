//! Scaffolding that pins what the strategies do while they are restructured.
//!
//! Every round, every result and all that is derived from results go into one digest for each case.
//! `WRITE_DIGESTS=1` writes `digests.txt` again, `DIGEST_TEXTS=FOLDER` keeps the texts for a diff, and
//! `RECORDED_RUNS=FOLDER` also replays stored runs, each a JSON array of a plan, a roster and its rounds.
#![allow(clippy::unwrap_used, deprecated)]

mod world;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use fleetramp_analysis::check::Check;
use fleetramp_analysis::import::{Logs, join};
use fleetramp_analysis::ramp::Ramp;
use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::{self, RunInfo, Strategy};
use fleetramp_analysis::{baseline, compare, history, verdict};
use fleetramp_formats::nccl_tests::{Row, Run};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::plan::{Locate, Plan, Profile};
use fleetramp_model::result::RunResult;
use fleetramp_model::roster::Roster;
use fleetramp_model::round::Round;

use self::world::{World, pick};

fn info() -> RunInfo {
    RunInfo::new("run".parse().unwrap(), String::new())
}

fn put(text: &mut String, what: &str, value: &impl serde::Serialize) {
    writeln!(text, "{what} {}", serde_json::to_string(value).unwrap()).unwrap();
}

fn play(
    text: &mut String,
    plan: Plan,
    roster: &Roster,
    mut run: impl FnMut(u32, &Round) -> Option<RoundOutcome>,
) -> RunResult {
    if plan.sweep.is_none() && !plan.is_passive() {
        writeln!(text, "outline {:?}", Ramp::new(plan.clone(), roster.clone()).outline()).unwrap();
    }
    let mut strategy: Box<dyn Strategy> = match plan.check {
        Some(_) => Box::new(Check::new(plan, roster.nodes[0].clone(), Vec::new())),
        None => strategy::of(plan, roster.clone()),
    };
    while let Some(round) = strategy.next().filter(|_| strategy.rounds() < 400) {
        put(text, "round", round);
        put(text, "state", &(strategy.time_left(), strategy.milestones(), strategy.nodes_still_in().len()));
        if [2, 7, 13].contains(&strategy.rounds()) {
            put(text, "partial", &strategy.conclude(&info(), "stopped"));
        }
        let Some(outcome) = run(strategy.rounds(), round) else { break };
        strategy.observe(&outcome);
    }
    let mut info = info();
    for node in roster.nodes.iter().filter(|_| roster.nodes.len() == 5) {
        info.env_after.insert(node.name.clone(), roster.nodes[0].env.clone());
    }
    let result = strategy.conclude(&info, "stopped");
    put(text, "result", &result);
    result
}

fn derive(text: &mut String, runs: &[&RunResult]) {
    let mut health = BTreeMap::new();
    for run in runs {
        let records = history::records(run);
        let changed = verdict::after(run, &records, &health);
        put(text, "history", &records);
        put(text, "health", &changed);
        health.extend(changed.into_iter().map(|(node, health)| (node.clone(), health)));
        put(text, "baseline", &baseline::of(run).map_err(|why| why.to_string()));
        put(text, "comparison", &compare::compare(runs[0], run, runs[0].plan.seed.is_multiple_of(2)));
    }
    let named = runs.iter().enumerate().map(|(place, run)| (place.to_string(), (*run).clone()));
    put(text, "joined", &join(named.collect(), &runs[0].plan).map_err(|why| why.to_string()));
}

fn hostile(text: &mut String, kind: &str, seed: u64) {
    let world = World::new(seed, kind == "check");
    let mut plan = world.plan(kind);
    let mut healthy = world.clone();
    (healthy.slow, healthy.trouble, healthy.mishaps) = (0.0, 0.0, 0.0);
    healthy.speed = [1.01, 1.02, 1.2, 2.5][seed as usize / 2 % 4];
    let before = play(text, plan.clone(), &world.roster, |index, round| Some(healthy.run(index, round)));
    plan.baseline = baseline::of(&before).ok().filter(|_| seed.is_multiple_of(2));
    if let Some(baseline) = plan.baseline.as_mut().filter(|_| seed.is_multiple_of(10)) {
        baseline.classes[0].env.insert("nccl".into(), "older".into());
        baseline.classes[0].flops_per_s.pop_last();
    }
    let after = play(text, plan, &world.roster, |index, round| Some(world.run(index, round)));
    derive(text, &[&before, &after, &before]);
}

fn simulated(text: &mut String, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let shape = Shape {
        nodes: pick(rng, &[6, 16, 40, 64]),
        nodes_per_leaf: pick(rng, &[4, 8, 16]),
        devices: pick(rng, &[2, 4]),
        rails: pick(rng, &[1, 2, 4]),
        is_rail_optimised: rng.u8(..3) == 0,
        has_heavy_tails: rng.u8(..3) == 0,
        faults_come_and_go: rng.u8(..5) == 0,
        has_two_classes: rng.u8(..5) == 0,
        ..Shape::standard()
    };
    let mut faults = Vec::new();
    for _ in 0..rng.usize(..7) {
        let (node, leaf) = (shape.name(rng.usize(..shape.nodes)), rng.usize(1..=shape.leaves()));
        let leaf = format!("leaf{leaf}{}", if shape.is_rail_optimised { "-rail0" } else { "" });
        let all = [
            format!("node:{node}"),
            format!("device:{node}/1"),
            format!("rail:{node}/0"),
            format!("switch:{leaf}"),
            format!("uplink:{leaf}"),
            format!("{}:{node}", pick(rng, &["wrong", "hang"])),
        ];
        faults.push(pick(rng, &all).parse().unwrap());
    }
    let [before, after] = [&[][..], &faults].map(|faults| {
        let fleet = SimulatedFleet::new(shape.clone(), seed, faults).unwrap();
        let mut plan = Plan::new(Profile::Quick, fleet.names.clone(), seed);
        plan.locate = (!seed.is_multiple_of(3)).then_some(Locate::Active);
        let topology = if seed.is_multiple_of(4) { Default::default() } else { fleet.topology() };
        fleet.rehearse(plan, topology, &info())
    });
    put(text, "result", &after);
    derive(text, &[&before, &after]);
}

fn logs(text: &mut String, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let [before, after] = [0, 1].map(|slow| {
        let mut logs = Logs::new(None, None);
        for file in 0..rng.usize(1..30) {
            let mut hosts: Vec<_> = (0..8).collect();
            rng.shuffle(&mut hosts);
            hosts.truncate(pick(rng, &[1, 2, 2, 2, 2, 4, 8]));
            let speed = if hosts.contains(&0) && slow == 1 {
                0.5
            } else {
                1.0 - hosts.len() as f64 * 0.03 * rng.f64()
            };
            let row = |power: u64| {
                let time_s = 1e-4 + (1u64 << power) as f64 / (50e9 * speed);
                let algbw_bytes_per_s = (1u64 << power) as f64 / time_s;
                Row {
                    size_bytes: 1 << power,
                    time_s,
                    algbw_bytes_per_s,
                    busbw_bytes_per_s: algbw_bytes_per_s * 1.9,
                    repeats: 1,
                }
            };
            let run = Run {
                name: Some(if rng.u8(..9) == 0 { "alltoall_perf" } else { "all_reduce_perf" }.into()),
                ranks: Some(hosts.len() * if rng.u8(..20) == 0 { 7 } else { 8 }),
                node_count: Some(hosts.len()),
                hosts: hosts.iter().map(|host| format!("n{host}")).collect(),
                groups: 1,
                failed: rng.u8(..30) == 0,
                wrong: rng.u8(..60) == 0,
                incomplete: rng.u8(..30) == 0,
                rows: (18..pick(rng, &[31, 31, 31, 31, 31, 31, 29, 22])).map(row).collect(),
                ..Run::default()
            };
            logs.add(&format!("{file}.log"), &run).unwrap();
        }
        let mut plan = Plan::new(Profile::Quick, Vec::new(), 1);
        plan.limits.min_score_pct = seed.is_multiple_of(3).then_some(95.0);
        plan.limits.min_busbw_bytes_per_s = seed.is_multiple_of(4).then_some(85e9);
        let result = logs.conclude(&info(), plan);
        put(text, "result", &result);
        result
    });
    derive(text, &[&before, &after]);
}

fn recorded(text: &mut String, file: &std::path::Path) {
    type Stored = (Plan, Roster, Vec<(Round, RoundOutcome)>);
    let (plan, roster, rounds): Stored = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let result = play(text, plan, &roster, |index, round| {
        let (stored, outcome) = rounds.get(index as usize)?;
        (stored.trials == round.trials && stored.knobs == round.knobs).then(|| outcome.clone())
    });
    put(text, "replayed", &(result.rounds, rounds.len()));
    derive(text, &[&result]);
}

#[test]
fn every_round_and_result_is_as_it_was() {
    let mut digests = BTreeMap::new();
    let mut case = |name: String, run: &dyn Fn(&mut String)| {
        let (mut text, mut hasher) = (String::new(), DefaultHasher::new());
        run(&mut text);
        text.hash(&mut hasher);
        if let Ok(folder) = std::env::var("DIGEST_TEXTS") {
            std::fs::write(format!("{folder}/{name}"), text).unwrap();
        }
        digests.insert(name, format!("{:016x}", hasher.finish()));
    };
    for seed in 0..300 {
        case(format!("ramp-{seed}"), &|text| hostile(text, "ramp", seed));
        case(format!("locate-{seed}"), &|text| hostile(text, "locate", seed + 1000));
        case(format!("check-{seed}"), &|text| hostile(text, "check", seed + 2000));
        case(format!("sweep-{seed}"), &|text| hostile(text, "sweep", seed + 3000));
        case(format!("simulated-{seed}"), &|text| simulated(text, seed));
        case(format!("logs-{seed}"), &|text| logs(text, seed));
    }
    for file in
        std::env::var("RECORDED_RUNS").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap())
    {
        let file = file.unwrap();
        case(format!("recorded-{}", file.file_name().display()), &|text| recorded(text, &file.path()));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/digests/digests.txt");
    if std::env::var_os("WRITE_DIGESTS").is_some() {
        std::fs::write(
            path,
            digests.iter().map(|(name, digest)| format!("{name} {digest}\n")).collect::<String>(),
        )
        .unwrap();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let known: BTreeMap<_, _> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let changed: Vec<_> = digests
        .iter()
        .filter(|(name, digest)| known.get(name.as_str()) != Some(&digest.as_str()))
        .map(|(name, _)| name)
        .collect();
    assert!(
        changed.is_empty(),
        "{} of {} changed: {:?}",
        changed.len(),
        digests.len(),
        &changed[..changed.len().min(40)]
    );
}
