//! One seed's schedule: a few overlapping runs on four nodes, while the network and both sides fail.
//!
//! It is harsher than gRPC, which loses a message only together with its connection.

mod head;
mod network;
mod node;
mod promises;

use std::time::Duration;

use fastrand::Rng;
use fleetramp_engine::worker::TICK;
use fleetramp_model::name::NodeName;
use fleetramp_model::time::Moment;

use self::head::Head;
use self::network::Weather;
use self::node::Node;

const NODES: usize = 4;
const FAULTS_FOR: Duration = Duration::from_secs(150);
const ENDS_WITHIN: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub events: u64,
    pub dropped: u64,
    pub repeated: u64,
    pub restarts: u64,
    pub leases_ended: u64,
    pub rounds: u64,
    pub retries: u64,
    pub figures: u64,
}

/// What the head and the nodes share.
pub(crate) struct World<'a> {
    now: Moment,
    rng: Rng,
    weather: Weather,
    /// Every figure that a rank has given. Each is its own place here.
    figures: Vec<promises::Figure>,
    tally: &'a mut Tally,
}

impl World<'_> {
    fn within(&mut self, most: Duration) -> Moment {
        self.now + most.mul_f64(self.rng.f64().powi(2))
    }
}

/// Names the seed when a promise is broken.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the schedule of seed {}", self.0);
        }
    }
}

pub(crate) fn run(seed: u64, tally: &mut Tally) {
    let (_seed, mut rng) = (Seed(seed), Rng::with_seed(seed));
    let names: Vec<NodeName> = (0..NODES).map(|node| format!("n{node}").parse().unwrap()).collect();
    let mut nodes: Vec<_> =
        names.iter().map(|name| Node::new(name, Duration::from_secs(rng.u64(..100_000)))).collect();
    let (mut head, faults_per_s) = (Head::new(&names, &mut rng), [0.02, 0.1, 0.4][rng.usize(..3)]);
    let mut world =
        World { now: Moment(0), weather: Weather::random(&mut rng), rng, figures: Vec::new(), tally };

    while world.now < Moment(0) + FAULTS_FOR && !head.is_done() {
        if world.rng.f64() < faults_per_s * TICK.as_secs_f64() {
            strike(&mut world, &mut head, &mut nodes);
        }
        tick(&mut world, &mut head, &mut nodes);
    }
    world.weather = Weather::default();
    let mut until =
        |world: &mut World, nodes: &mut [Node], what: &str, holds: &dyn Fn(&Head, &[Node]) -> bool| {
            let give_up = world.now + ENDS_WITHIN;
            while !holds(&head, nodes) {
                assert!(world.now < give_up, "{what}");
                tick(world, &mut head, nodes);
            }
        };
    until(&mut world, &mut nodes, "a run never ended", &|head, _| head.is_done());
    // A new connection makes up for whatever the last one lost.
    for node in &mut nodes {
        node.break_connection(world.now);
    }
    until(&mut world, &mut nodes, "a node kept a load, a knob or a report", &|_, nodes| {
        nodes.iter().all(Node::is_clean)
    });
}

fn strike(world: &mut World, head: &mut Head, nodes: &mut [Node]) {
    let (node, until) = (&mut nodes[world.rng.usize(..NODES)], world.within(Duration::from_secs(60)));
    match world.rng.u8(..12) {
        0 | 1 => node.kill(world, until),
        2 | 3 => node.paused_until = until,
        4..=6 => node.cut_off_until = until,
        7 | 8 => node.break_connection(world.now),
        9 => {
            head.kill(world, until);
            for node in nodes.iter_mut() {
                node.break_connection(world.now);
            }
        }
        10 => head.paused_until = until,
        _ => head.cancel_one(world),
    }
}

fn tick(world: &mut World, head: &mut Head, nodes: &mut [Node]) {
    world.now = world.now + TICK;
    head.on_time(world, nodes);
    for node in nodes.iter_mut() {
        node.on_time(world, head.is_up());
    }
    // Each answer may be on its way at once.
    while nodes.iter_mut().fold(false, |any, node| node.receive(world) | any) | head.receive(world, nodes) {}
}
