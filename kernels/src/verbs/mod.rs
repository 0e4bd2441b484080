//! What a rank runs on an RDMA port by itself: collectives, loopbacks, and the latency between two nodes.

pub(crate) mod collective;
pub(crate) mod latency;
pub(crate) mod loopback;
mod placement;

use std::sync::Arc;
use std::time::Duration;

use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankSpec, RankVerbs};
use fleetramp_verbs::{Mesh, Unconnected};

use crate::counters::Counters;
use crate::link::{Link, Measured};

/// A packet that comes before its queue pair is connected is lost, and is sent again only after a time-out. The
/// peers get their offers at about the same time, so this pause usually saves that.
const PAUSE_AFTER_CONNECTING: Duration = Duration::from_millis(50);

/// Runs a measurement on the rank's port. A failure carries the growth of the port's counters as its evidence.
pub(crate) fn on_port(
    spec: &RankSpec,
    measure: impl FnOnce(&Rail, &RankVerbs) -> Result<Measured, Fault>,
) -> Result<Measured, Fault> {
    let (Some(rail), Some(verbs)) = (&spec.rail, &spec.verbs) else {
        return Err(Fault::new(FaultKind::Error, "this rank has no RDMA port"));
    };
    let before = Counters::read(rail);
    measure(rail, verbs).map_err(|fault| Fault { counters: Counters::read(rail).since(&before), ..fault })
}

fn join(unconnected: Unconnected, link: &Arc<Link>) -> Result<Mesh, Fault> {
    let offers = link.rendezvous(unconnected.offer());
    let offer_of = |rank: usize| {
        let place = offers.binary_search_by_key(&(rank as u32), |offer| offer.rank).ok()?;
        Some(offers[place].data.as_str())
    };
    let mesh = link.waiting_for_peers(|| unconnected.connect(offer_of))?;
    std::thread::sleep(PAUSE_AFTER_CONNECTING);
    Ok(mesh)
}

/// Returns how often to repeat a transfer, so that the link is busy for nine tenths of the time although the
/// data is checked in between.
fn repeats_between_checks(check: Duration, transfer: Duration) -> usize {
    const MOST_REPEATS: f64 = 4096.0;
    (9.0 * check.div_duration_f64(transfer)).clamp(1.0, MOST_REPEATS) as usize
}
