//! The verbs backend: the six collectives, between buffers in the hosts' memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::{Fault, FaultKind, mtu_transport};
use fleetramp_model::pipe::{RankSpec, RankVerbs};
use fleetramp_model::workload::{Algorithm, Collective, Traffic};
use fleetramp_verbs::{Buffers, Mesh, Place, Transfer, Unconnected};

use super::placement::{open_beside, threads_for_sums};
use super::{join, repeats_between_checks};
use crate::link::{Link, Measured};
use crate::traffic::Backend;
use crate::traffic::data::Layout;

struct Ranks<'a> {
    mesh: Mesh,
    link: &'a Link,
    /// A sweep needs a load that does not pause, so it repeats a transfer between two checks of its data.
    keeps_link_busy: bool,
    last_repeats: usize,
}

/// The collective at one size, which uses the start of each of the registered buffers.
struct AtSize {
    layout: Layout,
    transfer: Transfer,
    last_transfer: Duration,
    last_check: Duration,
}

pub(crate) fn measure(
    spec: &RankSpec,
    traffic: &Traffic,
    (rail, verbs): (&Rail, &RankVerbs),
    link: &Arc<Link>,
) -> Result<Measured, Fault> {
    let (rank, ranks, collective) = (spec.rank as usize, spec.rank_count as usize, traffic.collective);
    if ranks < 2 {
        return Err(Fault::new(FaultKind::Error, "a collective needs two ranks or more"));
    }
    let port = open_beside(&rail.name, verbs)?;
    let size_bytes = traffic.sizes_bytes.iter().copied().max().unwrap_or(0);
    let largest = Layout::new(collective, size_bytes, rank, ranks, spec.seed);
    let partial_sums = if collective == Collective::ReduceScatter { largest.input_words } else { 0 };
    // A training step may all-gather into the buffers of its reduce-scatter.
    let is_training = spec.workload.training().is_some();
    let output_words = largest.output_words.max(if is_training { largest.input_words } else { 0 });
    let buffers = Buffers::on_host(&port, largest.input_words, output_words, partial_sums)?;
    let threads = if collective.sums() { threads_for_sums(rail) } else { 1 };
    let place = Place { rank, ranks, collective: Some(collective), threads };
    let mesh = join(Unconnected::new(&port, place, buffers)?, link)?;

    let keeps_link_busy = traffic.algorithm == Algorithm::Library && !collective.sums() && !is_training;
    let mut ranks = Ranks { mesh, link, keeps_link_busy, last_repeats: 1 };
    let measured = crate::traffic::measure(spec, traffic, &mut ranks, link);
    // After wrong data the ranks are still in step, and the peers wait for the news of it.
    if measured
        .as_ref()
        .err()
        .is_none_or(|fault| matches!(fault.kind, FaultKind::Wrong | FaultKind::WrongProduct))
    {
        link.waiting_for_peers(|| ranks.mesh.leave());
    }
    let mut measured = measured?;
    measured.end.set_transports(vec![format!("verbs/{}", port.protocol()), mtu_transport(port.mtu_bytes())]);
    Ok(measured)
}

impl Backend for Ranks<'_> {
    type Buffers = AtSize;

    fn buffers(&mut self, layout: Layout) -> Result<AtSize, Fault> {
        let transfer = self.mesh.plan_as(layout.collective, layout.input_words.max(layout.output_words))?;
        layout.fill(&mut self.mesh.buffers.input.words()[..layout.input_words]);
        self.mesh.buffers.output.words()[..layout.output_words].fill(0);
        Ok(AtSize { layout, transfer, last_transfer: Duration::MAX, last_check: Duration::ZERO })
    }

    fn time(&mut self, size: &mut AtSize) -> Result<Duration, Fault> {
        let wanted = if self.keeps_link_busy {
            repeats_between_checks(size.last_check, size.last_transfer)
        } else {
            1
        };
        let (repeats, elapsed) = self.mesh.run(&size.transfer, wanted, &|| self.link.made_progress())?;
        (self.last_repeats, size.last_transfer) = (repeats, elapsed / repeats as u32);
        Ok(size.last_transfer)
    }

    fn last_repeats(&self) -> u32 {
        self.last_repeats as u32
    }

    fn verify_and_spoil(&mut self, size: &mut AtSize) -> Result<(), Fault> {
        let (began, Buffers { input, output, partial_sums }) = (Instant::now(), &mut self.mesh.buffers);
        let output = &mut output.words()[..size.layout.output_words];
        size.transfer.own_share.copy(input.words(), partial_sums.words(), output);
        size.layout.verify_and_spoil(output)?;
        size.last_check = began.elapsed();
        Ok(())
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        self.mesh.greatest(value)
    }
}
