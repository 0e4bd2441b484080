//! A seeded cluster in which anything may go wrong, and a seeded plan for it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fastrand::Rng;
use fleetramp_model::gpu::{Card, Gpu, GpuLibraries, Library, Unused, UnusedGpu};
use fleetramp_model::hostlist::expand;
use fleetramp_model::inventory::{Device, DeviceKind, Inventory, Port, Rail, RailKind};
use fleetramp_model::outcome::*;
use fleetramp_model::plan::{Level, Locate, Only, Plan, Profile};
use fleetramp_model::power::{Energy, NodePower, Scope, Sensor, Source};
use fleetramp_model::roster::{Cable, Leaf, Roster, Skipped};
use fleetramp_model::round::{Rank, Round, Trial};
use fleetramp_model::sweep::{Axis, Pattern, SweepPlan};
use fleetramp_model::telemetry::{Counter, Phase, PhaseTelemetry, Sample, Spread, Telemetry, Throttle};
use fleetramp_model::workload::{Algorithm, Backend, Collective, Precision, Script, Workload};

pub fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

#[derive(Clone)]
pub struct World {
    pub roster: Roster,
    pub seed: u64,
    /// The share of the parts that are slow, and of those that have trouble.
    pub slow: f64,
    pub trouble: f64,
    /// The chance of a mishap in each round.
    pub mishaps: f64,
    pub speed: f64,
    pub slow_copies: bool,
    noise: f64,
    per_leaf: usize,
    has_power: bool,
}

impl World {
    pub fn new(seed: u64, is_alone: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let count = if is_alone { 1 } else { pick(rng, &[1, 2, 3, 4, 5, 6, 8, 9, 12, 16, 21, 32, 40]) };
        let (on_gpus, devices, rails) =
            (rng.u8(..3) > 0, pick(rng, &[1, 2, 3, 4, 4]), pick(rng, &[1, 1, 2, 3, 4]));
        let (rdma, has_nccl, has_mpi) = (rng.bool(), rng.u8(..5) > 0, rng.u8(..4) > 0);
        let (odd, per_machine) = (pick(rng, &[0.0, 0.0, 0.08, 0.2]), pick(rng, &[1, 1, 1, 1, 2, 100]));
        let (rate, per_leaf) =
            (pick(rng, &[None, Some(9e9 as u64), Some(25e9 as u64)]), pick(rng, &[2, 3, 4, 6, 8, 16]));
        let mut roster = Roster::default();
        for (number, name) in expand(&format!("n[1-{count}]")).unwrap().into_iter().enumerate() {
            let mut is_odd = || rng.f64() < odd / 2.0;
            let on_gpus = on_gpus != (is_odd() && is_odd());
            let model = if !on_gpus {
                "CPU"
            } else if is_odd() {
                "NVIDIA A100-SXM4"
            } else {
                "NVIDIA H100 HBM3"
            };
            let device = |index: u32| Device {
                kind: if on_gpus { DeviceKind::Gpu } else { DeviceKind::Cpu },
                model: model.into(),
                cores: vec![index],
                gpu: on_gpus.then(|| Gpu {
                    index: Some(index + (seed % 2) as u32),
                    uuid: format!("GPU-{name}-{index}"),
                    compute_capability_major: if model.contains("A100") { 8 } else { 9 },
                    sm_count: 1,
                    memory_bytes: 80 << 30,
                    default_power_limit_w: Some(700),
                    max_pcie_width: Some(16),
                    ecc: Some(true),
                    ..Gpu::default()
                }),
            };
            let mut node = Inventory::bare(name.clone());
            node.devices = (0..devices - u32::from(devices > 1 && is_odd())).map(device).collect();
            for index in (0..rails).filter(|_| !is_odd()) {
                let host = if seed.is_multiple_of(5) { number / per_machine } else { number };
                node.rails.push(Rail {
                    name: if rdma { format!("mlx5_{index}:1") } else { format!("eth{index}") },
                    kind: if rdma { RailKind::Rdma } else { RailKind::Physical },
                    address: (!rdma).then(|| std::net::Ipv4Addr::from((host as u32) << 8 | index).into()),
                    rate_bits_per_s: rate,
                    port: Port {
                        nearest_gpus: vec![(index + 1) % devices],
                        guid: Some(format!("{name}-{index}")),
                        ..Port::default()
                    },
                });
            }
            (node.boot_id, node.memory_bytes) = (format!("m{}", number / per_machine), 1 << 42);
            let has_nccl = has_nccl && !is_odd();
            node.gpu_libraries = on_gpus.then(|| GpuLibraries {
                nccl: has_nccl.then(Library::default),
                nccl_problem: (!has_nccl).then(|| "it has no NCCL".into()),
                ..GpuLibraries::default()
            });
            node.gpus = node
                .devices
                .iter()
                .filter(|_| on_gpus)
                .map(|_| Card { model: Some(model.into()), ..Card::default() })
                .collect();
            node.mpi = (has_mpi && !is_odd()).then(|| "Open MPI".into());
            node.env = [("nccl", is_odd()), ("kernel", is_odd()), ("bios", is_odd()), ("cublas", is_odd())]
                .map(|(key, odd)| (key.into(), odd.to_string()))
                .into();
            if is_odd() {
                let kind = [Unused::Hidden, Unused::Broken, Unused::Unsupported][number % 3];
                node.unused_gpus.push(UnusedGpu { bus_id: None, kind, reason: "a reason".into() });
            }
            if count > 2 && is_odd() {
                roster.skipped.push(Skipped { name, reason: "it is away".into() });
            } else {
                roster.nodes.push(node);
            }
        }
        // There is no topology, one leaf for each node, or one for each rail with or without cables.
        let layout = pick(rng, &[0, 0, 1, 1, 1, 2, 3]);
        for (group, nodes) in roster.nodes.chunks(per_leaf).enumerate().filter(|_| layout > 0) {
            let nodes: Vec<_> =
                nodes.iter().filter(|_| rng.f64() >= odd / 3.0).map(|node| node.name.clone()).collect();
            for plane in 0..if layout == 1 { 1 } else { rails } {
                let cable = |(port, name)| Cable {
                    switch_port: port,
                    guid: format!("{name}-{plane}"),
                    host: None,
                    rail: None,
                };
                let cables = (1..).zip(&nodes).filter(|_| layout == 2).map(cable).collect();
                roster.topology.leaves.push(Leaf {
                    name: format!("leaf{group}-{plane}"),
                    nodes: nodes.clone(),
                    cables,
                });
            }
        }
        Self {
            roster,
            seed,
            slow: pick(rng, &[0.0, 0.02, 0.05, 0.1, 0.25]),
            trouble: pick(rng, &[0.0, 0.0, 0.0, 0.01, 0.05]),
            mishaps: pick(rng, &[0.0, 0.0, 0.0, 0.03, 0.15]),
            noise: pick(rng, &[0.005, 0.02, 0.05, 0.1]),
            speed: 1.0,
            slow_copies: seed.is_multiple_of(7),
            has_power: rng.u8(..3) == 0,
            per_leaf,
        }
    }

    pub fn plan(&self, kind: &str) -> Plan {
        let rng = &mut Rng::with_seed(!self.seed);
        let present = self.roster.nodes.iter().map(|node| node.name.clone());
        let names = present.chain(self.roster.skipped.iter().map(|node| node.name.clone())).collect();
        let profile =
            pick(rng, &[Profile::Quick, Profile::Quick, Profile::Quick, Profile::Standard, Profile::Prolog]);
        let mut plan = Plan::new(profile, names, self.seed);
        let mut one_in = |n: u8| rng.u8(..n) == 0;
        plan.only = one_in(4).then(|| if one_in(3) { Only::Compute } else { Only::Collective });
        plan.backend = one_in(4).then(|| Backend::ALL[self.seed as usize % 3]);
        plan.collective =
            if one_in(3) { Collective::ALL[self.seed as usize % 6] } else { Collective::AllReduce };
        plan.algorithm = if one_in(8) { Algorithm::Library } else { Algorithm::Ring };
        (plan.keep_failed, plan.strict, plan.allow_missing) = (one_in(5), one_in(8), usize::from(one_in(3)));
        plan.max_parallel = one_in(8).then_some(3);
        plan.max_power_w = (self.has_power && one_in(3)).then_some(900.0 * plan.nodes.len() as f64);
        if plan.profile.is_thorough() || one_in(6) {
            plan.precisions = vec![Precision::Fp8, Precision::Fp32];
        }
        if one_in(8) {
            plan.settings.insert("gpu:clock_mhz".parse().unwrap(), "1500".into());
            plan.settings.insert("file:/a".parse().unwrap(), "1".into());
        }
        plan.expect = one_in(12).then(|| "count=4".parse().unwrap());
        plan.require = one_in(12).then(|| "count=4".parse().unwrap());
        match kind {
            "locate" => plan.locate = Some(if one_in(8) { Locate::Passive } else { Locate::Active }),
            "check" => {
                plan.profile = Profile::Prolog;
                plan.check = Some(if one_in(4) { Level::Passive } else { Level::Active });
            }
            "sweep" => {
                let values = (0..if one_in(6) { 14 } else { 3 }).map(|value| value.to_string()).collect();
                let script = Script {
                    name: "s".into(),
                    reader: None,
                    patterns: BTreeMap::new(),
                    nodes: String::new(),
                };
                plan.node_counts = if one_in(4) { vec![3, 6] } else { Vec::new() };
                plan.deadline_s = one_in(4).then_some(190.0);
                plan.sweep = Some(SweepPlan {
                    axes: vec![Axis { knob: "env:A".parse().unwrap(), values }],
                    pattern: Pattern::ALL[self.seed as usize % 4],
                    script: one_in(6).then_some(script),
                    script_timeout: Duration::from_secs(1),
                    objective: None,
                    goal: None,
                    constraints: Vec::new(),
                    repeats: 3,
                    settle: Duration::ZERO,
                    read_back: !one_in(8),
                    sm_host: None,
                    sm_host_is_idle: false,
                    policy_template: None,
                });
            }
            _ => {
                plan.node_counts = if one_in(6) { vec![1, 3, 7] } else { Vec::new() };
                plan.phases.soak = Duration::from_secs(if one_in(3) { 60 } else { 0 });
                plan.limits.min_score_pct = one_in(6).then_some(93.0);
                plan.limits.min_busbw_bytes_per_s = one_in(6).then_some(0.9e9);
                plan.limits.min_flops_per_s.extend(one_in(6).then_some((Precision::Fp32, 3e12)));
            }
        }
        plan
    }

    fn chance(&self, key: impl Hash) -> f64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, key).hash(&mut hasher);
        Rng::with_seed(hasher.finish()).f64()
    }

    fn speed_of(&self, key: impl Hash, share: f64, round: u32) -> f64 {
        let is_there = self.chance((&key, "fitful")) < 0.8 || self.chance((&key, round)) < 0.5;
        if self.chance(&key) < share && is_there { 0.25 + 0.7 * self.chance((&key, 1)) } else { 1.0 }
    }

    fn leaf(&self, rank: &Rank) -> usize {
        self.roster.nodes.iter().position(|node| node.name == rank.node).unwrap() / self.per_leaf
    }

    pub fn run(&self, index: u32, round: &Round) -> RoundOutcome {
        let rng = &mut Rng::with_seed((self.chance(("round", index, self.speed.to_bits())) * 1e15) as u64);
        let mut outcome =
            RoundOutcome { elapsed_s: 1.0, start_skew_s: Some(rng.f64()), ..Default::default() };
        let victim = pick(rng, &Vec::from_iter(round.nodes())).clone();
        let mishap = if rng.f64() < self.mishaps { rng.u8(..10) } else { 99 };
        for trial in &round.trials {
            let mut attempts = vec![self.attempt(index, round, trial, rng)];
            let (attempt, is_hit) = (&mut attempts[0], trial.nodes().any(|node| *node == victim));
            if is_hit && mishap < 3 {
                attempt.lost.push(victim.clone());
                attempt.ranks.retain(|report| trial.ranks[report.rank as usize].node != victim);
                attempts.extend((mishap == 0).then(|| self.attempt(index, round, trial, rng)));
            } else if is_hit && (3..6).contains(&mishap) {
                let kind = FaultKind::ALL[(self.chance(("kind", index)) * 12.0) as usize];
                attempt.ranks[0].end = RankEnd::Failed(Fault::new(kind, "once"));
            }
            outcome.trials.push(TrialOutcome { attempts });
        }
        outcome.gone.extend((mishap == 1).then(|| Gone { node: victim.clone(), reason: "it died".into() }));
        outcome.cancelled = mishap == 6 || mishap == 7 || (mishap == 1 && rng.bool());
        outcome.taken.extend((mishap == 7).then(|| victim.clone()));
        if (mishap == 8 || mishap == 9) && !round.knobs.is_empty() {
            outcome.knob_errors.push(KnobError {
                node: victim,
                message: "no".into(),
                kind: pick(rng, KnobErrorKind::ALL),
            });
        }
        outcome
    }

    fn attempt(&self, index: u32, round: &Round, trial: &Trial, rng: &mut Rng) -> AttemptOutcome {
        let is_between = trial.nodes().count() > 1;
        let is_across = trial.ranks.iter().any(|rank| self.leaf(rank) != self.leaf(&trial.ranks[0]));
        let (mut speed, mut fault) = (1.0f64, None);
        for (place, rank) in trial.ranks.iter().enumerate() {
            let mut parts = vec![(rank.node.to_string(), 0.5)];
            if is_between {
                parts.extend(
                    rank.rail
                        .iter()
                        .flat_map(|rails| rails.split(','))
                        .map(|rail| (format!("{}/{rail}", rank.node), 1.0)),
                );
                parts.push((format!("switch{}", self.leaf(rank)), 1.0));
                parts.extend(is_across.then(|| (format!("uplink{}", self.leaf(rank)), 2.0)));
            } else {
                parts.push((format!("{}/{:?}", rank.node, rank.device), 1.0));
            }
            for (part, weight) in parts {
                speed = speed.min(self.speed_of(&part, self.slow * weight, index));
                let in_traffic = trial.workload.traffic().is_some();
                if self.speed_of(
                    (&part, "trouble", in_traffic),
                    self.trouble * if is_between { 1.0 } else { 2.0 },
                    index,
                ) < 1.0
                {
                    let kinds = [
                        FaultKind::Wrong,
                        FaultKind::Hung,
                        FaultKind::Crashed,
                        FaultKind::Waited,
                        FaultKind::Error,
                        FaultKind::Inexact,
                    ];
                    fault = Some((place, kinds[(self.chance((&part, 2)) * 6.0) as usize]));
                }
            }
        }
        if is_across && self.seed.is_multiple_of(6) {
            speed *= 0.6;
        }
        if self.seed.is_multiple_of(9) {
            speed *= 1.0 - 0.3 * (round.trials.len() + trial.ranks.len()).min(30) as f64 / 30.0;
        }
        if self.seed.is_multiple_of(4) && round.label == "the soak" {
            speed *= 0.6;
        }
        let arm: f64 = round.knobs.first().and_then(|knob| knob.value.parse().ok()).unwrap_or(0.0);
        speed *= self.speed * (1.0 + self.noise * (rng.f64() + rng.f64() - 1.0)) * (1.0 + 0.03 * (arm % 5.0));
        let fastest = 1.0 + 3.0 * self.noise * rng.f64();
        let mut attempt = AttemptOutcome::default();
        for (number, rank) in trial.ranks.iter().enumerate() {
            let node = self.roster.nodes.iter().find(|node| node.name == rank.node).unwrap();
            let is_gpu = node.loads_gpus() && rank.device.is_some();
            let is_sick = |what: &str| self.chance((&rank.node, rank.device, what)) < self.trouble / 2.0;
            let counters: BTreeMap<_, _> =
                is_sick("port").then(|| ("link_downed".to_owned(), 2)).into_iter().collect();
            let end = match (&trial.workload, fault) {
                (_, Some((place, kind))) if place == number => RankEnd::Failed(Fault::new(kind, "detail")),
                (_, Some(_)) => RankEnd::Failed(Fault::new(FaultKind::Aborted, "stopped")),
                (Workload::Compute(_), _) => {
                    let share = if self.slow_copies { 0.1 } else { 0.0 };
                    let copy = |what: &str| self.speed_of((&rank.node, rank.device, what), share, index);
                    let burn = Burn {
                        memory_bytes_per_s: 3e12 * copy("hbm"),
                        host_to_device_bytes_per_s: 5e10 * copy("pcie"),
                        ..Burn::default()
                    };
                    RankEnd::Computed(ComputeFigures {
                        flops_per_s: 3.4e12 * speed,
                        fastest_flops_per_s: 3.4e12 * speed * fastest,
                        cv_pct: Some(rng.f64()),
                        burn: is_gpu.then(|| Box::new(burn)),
                        ..Default::default()
                    })
                }
                (Workload::Traffic(traffic), _) => {
                    let point = |&size_bytes: &u64| {
                        let time = 1e-4
                            + size_bytes as f64 * traffic.collective.bus_factor(trial.ranks.len())
                                / (1e9 * speed);
                        SizePoint {
                            size_bytes,
                            iterations: 3,
                            median_s: time,
                            mean_s: time * 1.1,
                            p99_s: time * 2.0,
                            fastest_s: time / fastest,
                        }
                    };
                    let points: Vec<_> = traffic.sizes_bytes.iter().map(point).collect();
                    let transports = vec![if is_sick("sockets") { "NET/Socket" } else { "TCP/cubic" }.into()];
                    let goodput_bytes_per_s =
                        points.last().map(|point| point.size_bytes as f64 / point.mean_s);
                    RankEnd::Exchanged(TrafficFigures { points, transports, goodput_bytes_per_s, counters })
                }
                (Workload::Script(_), _) => RankEnd::Scripted(ScriptFigures {
                    metrics: [("goodput_bytes_per_s".into(), speed)].into(),
                }),
                _ => RankEnd::Watched(Watched {
                    counters,
                    rate_bits_per_s: Some((1e9 * speed) as u64),
                    cpu_clock_mhz: Some(3e3 * speed),
                }),
            };
            attempt.ranks.push(RankReport { rank: number as u32, end, late_s: None });
            if is_gpu {
                let spread = |mean| Some(Spread { mean, p95: mean, max: mean, cv_pct: Some(1.0) });
                let errors = Counter::ALL
                    .iter()
                    .filter(|counter| is_sick(counter.word()) && is_sick("") == (index > 2));
                let errors: BTreeMap<_, _> = errors.map(|&counter| (counter, 100)).collect();
                let phase = |phase, watts| PhaseTelemetry {
                    phase,
                    duration_s: 0.4,
                    power_w: spread(watts),
                    temperature_c: spread(60.0 / speed),
                    memory_temperature_c: None,
                    sm_clock_mhz: spread(if self.seed.is_multiple_of(2) { 1500.0 } else { 1900.0 * speed }),
                    memory_clock_mhz: None,
                    utilization_pct: spread(100.0 * speed),
                    throttle_s: Throttle::ALL
                        .iter()
                        .map(|&cause| (cause, f64::from(is_sick(cause.word())) / 9.0))
                        .collect(),
                    errors: if self.seed.is_multiple_of(3) { BTreeMap::new() } else { errors.clone() },
                    pcie_width: Some(if is_sick("width") { 8 } else { 16 }),
                    samples: vec![Sample { power_mw: Some(1000), ..Sample::default() }; 2],
                };
                attempt.telemetry.push(Telemetry {
                    rank: number as u32,
                    phases: vec![phase(Phase::Idle, 10.0), phase(Phase::Steady, 200.0)],
                    totals: [(Counter::EccUncorrected, 0)]
                        .into_iter()
                        .chain(errors.iter().map(|(&counter, _)| (counter, 100 + u64::from(index / 3))))
                        .collect(),
                    power_limit_w: Some(if is_sick("limit") { 300 } else { 700 }),
                    xids: [13, 79, 63].into_iter().filter(|xid| is_sick(&xid.to_string())).collect(),
                    lost: is_sick("lost") && index > 4,
                    problem: is_sick("problem").then(|| "it is mute".into()),
                });
            }
            if self.has_power {
                let ranks = round
                    .trials
                    .iter()
                    .flat_map(|trial| &trial.ranks)
                    .filter(|other| other.node == rank.node)
                    .count();
                let watts = 200.0 + ranks as f64 * (100.0 + 200.0 * self.chance(&rank.node));
                let sensor = Sensor {
                    source: Source::Ipmi,
                    name: "node".into(),
                    scope: Scope::Node,
                    is_counter: false,
                };
                let energy = Energy {
                    sensor,
                    mean_w: Some(watts),
                    joules: Some(watts),
                    coverage_pct: 99.0,
                    readings: 20,
                    discarded: 0,
                };
                let power = NodePower {
                    duration_s: 1.0,
                    idle_w: Some(200.0),
                    loaded_w: Some(watts),
                    sensors: vec![energy],
                    problem: None,
                };
                attempt.power.insert(rank.node.clone(), power);
            }
        }
        attempt
    }
}
