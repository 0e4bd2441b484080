//! The time that a small message takes between two nodes, as half of a round trip.

use std::sync::Arc;
use std::time::Instant;

use fleetramp_model::inventory::Rail;
use fleetramp_model::measurement::{LATENCY_MEDIAN, LATENCY_P99};
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::{RankSpec, RankVerbs};
use fleetramp_model::time::{Moment, nanos};
use fleetramp_verbs::{Buffers, Mesh, Place, Unconnected};

use super::join;
use super::placement::open_beside;
use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured};
use crate::traffic::times::Times;

/// Every other message has its own number, which starts at 1.
const ENOUGH: u64 = 0;
/// It takes this many round trips for the 99th percentile to differ from the slowest.
const LEAST_ROUND_TRIPS: u64 = 100;

/// The first rank times the round trips, and the second only answers.
pub(crate) fn measure(
    spec: &RankSpec,
    (rail, verbs): (&Rail, &RankVerbs),
    link: &Arc<Link>,
) -> Result<Measured, Fault> {
    let port = open_beside(&rail.name, verbs)?;
    let place = Place { rank: spec.rank as usize, ranks: 2, collective: None, threads: 1 };
    let mut mesh = join(Unconnected::new(&port, place, Buffers::on_host(&port, 0, 0, 0)?)?, link)?;
    let mut exchange = |until| {
        link.waiting_for_peers(|| {
            if spec.rank == 0 {
                ask(&mut mesh, until, link).map(Some)
            } else {
                answer(&mut mesh, link).map(|()| None)
            }
        })
    };
    exchange(now() + spec.timing.warm_up)?;
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let late_s = now().since(start).as_secs_f64();
    let point = exchange(start + spec.timing.window)?.map(|times| times.into_point(0));
    link.waiting_for_peers(|| mesh.leave());

    let figures =
        point.into_iter().flat_map(|point| [(&LATENCY_MEDIAN, point.median_s), (&LATENCY_P99, point.p99_s)]);
    let metrics =
        figures.map(|(metric, round_trip_s)| (metric.name.to_owned(), round_trip_s / 2.0)).collect();
    Ok(Measured { end: RankEnd::of_metrics(metrics), late_s })
}

fn ask(mesh: &mut Mesh, until: Moment, link: &Link) -> Result<Times, Fault> {
    let mut times = Times::default();
    for number in 1.. {
        let began = Instant::now();
        mesh.send(number)?;
        if mesh.receive()? != number {
            return Err(Fault::new(FaultKind::Wrong, "a small message came back changed"));
        }
        times.record(nanos(began.elapsed()));
        link.made_progress();
        if number >= LEAST_ROUND_TRIPS && now() >= until {
            break;
        }
    }
    mesh.send(ENOUGH)?;
    Ok(times)
}

fn answer(mesh: &mut Mesh, link: &Link) -> Result<(), Fault> {
    loop {
        match mesh.receive()? {
            ENOUGH => return Ok(()),
            number => mesh.send(number)?,
        }
        link.made_progress();
    }
}
