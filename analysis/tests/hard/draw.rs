//! Drawing a hard fleet at random: its shape, its faults, and the topology that the run is given.

use std::time::Duration;

use fastrand::Rng;
use fleetramp_analysis::simulation::{Shape, SimulatedFleet};
use fleetramp_analysis::strategy::RunInfo;
use fleetramp_model::finding::Code;
use fleetramp_model::plan::{Locate, Plan, Profile};
use fleetramp_model::result::RunResult;

use super::topology::Claim;
use super::truth::{Course, Injected, Kind, part_count};

const SOAK: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct HardFleet {
    pub seed: u64,
    pub shape: Shape,
    pub faults: Vec<Injected>,
    pub claim: Claim,
    pub is_ramp: bool,
    /// The run is a `locate --for` of this many seconds, unless it is a ramp.
    pub look_for_s: Option<f64>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn by_chance(rng: &mut Rng, pct: u32) -> bool {
    rng.u32(..100) < pct
}

impl HardFleet {
    /// Draws a fleet. A quarter are healthy, a tenth have one part that is 10% slow, and the rest have faults
    /// of 15% or more.
    pub(crate) fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let shape = draw_shape(rng);
        let mut kinds = vec![Kind::Node, Kind::Device, Kind::Rail];
        if shape.leaves() > 1 {
            kinds.extend([Kind::Switch, Kind::Uplink]);
        }
        let mut faults = Vec::new();
        match rng.u32(..100) {
            0..25 => {}
            25..35 => faults.push(draw_one(rng, &shape, &kinds, 10, Course::Lasting)),
            _ => faults = draw_faults(rng, &shape, kinds),
        }
        let is_ramp = by_chance(rng, 15) || faults.iter().any(|fault| fault.course == Course::Hot);
        Self { seed, claim: Claim::draw(rng), shape, faults, is_ramp, look_for_s: None }
    }

    /// Runs `locate` on the fleet, or a ramp with a soak.
    pub(crate) fn run(&self) -> Result<RunResult, Box<dyn std::error::Error>> {
        let faults =
            self.faults.iter().map(|fault| fault.text(&self.shape).parse()).collect::<Result<Vec<_>, _>>()?;
        let fleet = SimulatedFleet::new(self.shape.clone(), self.seed, &faults)?;
        let rng = &mut Rng::with_seed(!self.seed);
        let topology = self.claim.topology(&fleet, rng);
        let mut plan = Plan::new(Profile::Quick, self.claim.host_list(&fleet, &topology, rng), self.seed);
        // That a file lacks nodes is true, and says nothing of the fleet either way.
        plan.ignore = vec![Code::TopologyIncomplete];

        if self.is_ramp {
            plan.phases.soak = SOAK;
        } else {
            (plan.locate, plan.look_for_s) = (Some(Locate::Active), self.look_for_s);
        }

        Ok(fleet.simulate(plan, topology, &RunInfo::new("hard".parse()?, String::new())))
    }
}

/// Draws from 4 to 256 nodes, evenly on a logarithmic scale, and now and then up to 1,024.
fn draw_shape(rng: &mut Rng) -> Shape {
    let doublings = if by_chance(rng, 2) { 6.0 + 2.0 * rng.f64() } else { 6.0 * rng.f64() };
    let (mut nodes, nodes_per_leaf) =
        ((4.0 * doublings.exp2()) as usize, pick(rng, &[4, 5, 8, 8, 12, 16, 18, 32]));
    if nodes > nodes_per_leaf && rng.bool() {
        nodes = nodes.next_multiple_of(nodes_per_leaf);
    }
    let rails = pick(rng, &[1, 2, 4, 8]);
    Shape {
        nodes,
        nodes_per_leaf,
        rails,
        devices: pick(rng, &[1, 2, 4, 8]),
        is_rail_optimised: rails > 1 && by_chance(rng, 25),
        oversubscription: if by_chance(rng, 20) { pick(rng, &[1.5, 2.0, 3.0]) } else { 1.0 },
        has_heavy_tails: by_chance(rng, 10),
        ..Shape::standard()
    }
}

/// Draws lasting faults of one to three kinds. Some fleets also get a fault that comes and goes, one that
/// sets in with heat, or a node that hangs or gives wrong data.
fn draw_faults(rng: &mut Rng, shape: &Shape, mut kinds: Vec<Kind>) -> Vec<Injected> {
    let mut faults = Vec::new();
    rng.shuffle(&mut kinds);
    for &kind in kinds.iter().take(pick(rng, &[1, 1, 1, 2, 2, 3])) {
        let mut parts: Vec<_> = (0..part_count(kind, shape)).collect();
        rng.shuffle(&mut parts);
        let faulty_share = match rng.u32(..100) {
            0..55 => 0.0,
            55..75 => 0.1 * rng.f64(),
            75..90 => 0.3 * rng.f64(),
            _ => 0.3 + 0.67 * rng.f64(),
        };
        // Parts that share a cause, such as their firmware, are all slow by the same share.
        let common_pct = by_chance(rng, 30).then(|| draw_slowdown_pct(rng));
        let course =
            if kind == Kind::Rail && by_chance(rng, 15) { Course::Stalling } else { Course::Lasting };
        let count = ((faulty_share * parts.len() as f64) as usize).max(1);
        for &number in &parts[..count] {
            let slowdown_pct = common_pct.unwrap_or_else(|| draw_slowdown_pct(rng));
            faults.push(Injected { kind, number, slowdown_pct, course });
        }
    }
    let (slowdown_pct, share_pct) = (draw_slowdown_pct(rng), pick(rng, &[10, 30, 50]));
    let extra = match rng.u32(..100) {
        0..15 => draw_one(rng, shape, &kinds, slowdown_pct, Course::Sometimes(share_pct)),
        15..19 => draw_one(rng, shape, &[Kind::Node, Kind::Device, Kind::Rail], slowdown_pct, Course::Hot),
        19..27 => draw_one(rng, shape, &[Kind::Wrong, Kind::Hang], 100, Course::Lasting),
        _ => return faults,
    };
    faults.retain(|fault| (fault.kind, fault.number) != (extra.kind, extra.number));
    faults.push(extra);
    faults
}

fn draw_one(rng: &mut Rng, shape: &Shape, kinds: &[Kind], slowdown_pct: u32, course: Course) -> Injected {
    let kind = pick(rng, kinds);
    Injected { kind, number: rng.usize(..part_count(kind, shape)), slowdown_pct, course }
}

/// One slowdown in five is the least that has to be found.
fn draw_slowdown_pct(rng: &mut Rng) -> u32 {
    if by_chance(rng, 20) { 15 } else { rng.u32(15..=60) }
}
