//! A training step, the same way on every backend and every device.
//!
//! In each layer the device's products are started, the collective runs while they do, and the layer ends when both
//! have. The data is then checked and the ranks agree on the times. That is left out of the layer's time, and makes
//! every layer start together, so no rank's time holds a wait for another's compute.

mod tally;

use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::time::nanos;
use fleetramp_model::workload::Training;

use self::tally::{LayerTimes, Tally};
use crate::clock::{now, sleep_until};
use crate::counters::Counters;
use crate::link::{Link, Measured};
use crate::traffic::Backend;
use crate::traffic::data::Layout;
use crate::{burn, compute};

/// The fewest steps that a median is taken of, however slow they are.
const LEAST_STEPS: u64 = 3;
/// A rank gives this in place of a time, which no other rank's can beat.
const SAW_WRONG_DATA: u64 = u64::MAX;

/// The verified products of one layer, which run while the calling thread does something else.
pub(crate) trait Products {
    fn flops_per_layer(&self) -> f64;

    fn start(&mut self) -> Result<(), Fault>;

    /// Waits for the products that were started, and returns the time that they took.
    fn finish(&mut self) -> Result<Duration, Fault>;
}

pub(crate) fn measure<B: Backend>(
    spec: &RankSpec,
    training: &Training,
    backend: &mut B,
    link: &Link,
) -> Result<Measured, Fault> {
    let (Some(&size), 1..=Training::MOST_PRODUCTS) = (training.traffic.sizes_bytes.last(), training.products)
    else {
        return Err(Fault::new(FaultKind::Error, "a training step needs a size and a number of products"));
    };
    let (mut buffers, mut size_bytes) = (Vec::new(), 0);
    for &collective in training.parallelism.collectives() {
        let layout = Layout::new(collective, size, spec.rank as usize, spec.rank_count as usize, spec.seed);
        size_bytes = layout.size_bytes();
        buffers.push(backend.buffers(layout)?);
    }
    // A library takes memory when a collective first runs, and the products take nearly all that is left.
    for buffers in &mut buffers {
        link.waiting_for_peers(|| backend.time(buffers))?;
        let verified = backend.verify_and_spoil(buffers);
        agree(backend, link, verified.map(|()| 0))?;
    }
    let run = |products: &mut dyn Products| {
        Steps { backend, buffers, products, link }.measure(spec, training, size_bytes)
    };
    match &spec.gpu {
        Some(gpu) => burn::layers::with_products(spec, gpu, training, link, run),
        None => compute::layers::with_products(spec, training, link, run),
    }
}

/// Returns the greatest of all ranks' values. A rank that has seen wrong data reports it, and tells the others.
fn agree(backend: &mut impl Backend, link: &Link, own: Result<u64, Fault>) -> Result<u64, Fault> {
    let value = match &own {
        Ok(value) => *value,
        Err(fault) if matches!(fault.kind, FaultKind::Wrong | FaultKind::WrongProduct) => {
            link.announce_fault(fault.clone());
            SAW_WRONG_DATA
        }
        Err(_) => return own,
    };
    let greatest = link.waiting_for_peers(|| backend.greatest(value));
    own?;
    match greatest? {
        SAW_WRONG_DATA => Err(Fault::new(FaultKind::Wrong, "another rank had wrong data")),
        greatest => Ok(greatest),
    }
}

struct Steps<'a, B: Backend> {
    backend: &'a mut B,
    /// There is one for each of the step's collectives.
    buffers: Vec<B::Buffers>,
    products: &'a mut dyn Products,
    link: &'a Link,
}

impl<B: Backend> Steps<'_, B> {
    fn measure(mut self, spec: &RankSpec, training: &Training, size_bytes: u64) -> Result<Measured, Fault> {
        self.warm_up(spec)?;
        let counters = || spec.rail.as_ref().map(Counters::read).unwrap_or_default();
        let before = counters();
        self.link.announce_ready();
        let start = *self.link.start().wait();
        sleep_until(start);
        let (late_s, end) = (now().since(start).as_secs_f64(), start + spec.timing.window);

        let mut tally = Tally::new(spec, self.products.flops_per_layer(), size_bytes);
        self.agree(0)?;
        loop {
            for layer in 0..Training::LAYERS {
                let times = self.layer(layer, true)?;
                tally.add_layer(times, now().since(start));
            }
            let steps = tally.end_step();
            if self.agree(u64::from(steps >= LEAST_STEPS && now() >= end))? > 0 {
                break;
            }
        }
        let mut figures = tally.into_figures(self.compute_alone()?, training.products);
        figures.traffic.counters = counters().since(&before);
        let cooled = now() + spec.delay;
        while now() < cooled {
            self.compute_alone()?;
        }
        // No rank leaves while another still computes, since a library allows its peers little time to leave.
        self.agree(0)?;
        Ok(Measured { end: RankEnd::Trained(Box::new(figures)), late_s })
    }

    /// The ranks go in step, so one whose delay has not passed takes part in the traffic and does not compute yet.
    /// That spreads the rise in power as it does in the other workloads.
    fn warm_up(&mut self, spec: &RankSpec) -> Result<(), Fault> {
        self.agree(0)?;
        let computes_from = now() + spec.delay;
        loop {
            let computes = now() >= computes_from;
            for layer in 0..Training::LAYERS {
                self.layer(layer, computes)?;
            }
            let is_cold = !computes || now() < computes_from + spec.timing.warm_up;
            if self.agree(u64::from(is_cold))? == 0 {
                return Ok(());
            }
        }
    }

    fn layer(&mut self, number: usize, computes: bool) -> Result<LayerTimes, Fault> {
        let collective = number * self.buffers.len() / Training::LAYERS;
        let began = now();
        if computes {
            self.products.start()?;
        }
        let traffic = self.link.waiting_for_peers(|| self.backend.time(&mut self.buffers[collective]))?;
        let compute = if computes { self.finish_products() } else { Ok(Duration::ZERO) };
        let whole = now().since(began);

        let verified =
            compute.clone().and_then(|_| self.backend.verify_and_spoil(&mut self.buffers[collective]));
        let traffic_ns = agree(self.backend, self.link, verified.map(|()| nanos(traffic)))?;
        Ok(LayerTimes { own_compute: compute?, traffic_ns, whole_ns: self.agree(nanos(whole))? })
    }

    /// Returns the time of a step's products with no traffic. It goes by the fastest layer, which the host's other
    /// work has disturbed least.
    fn compute_alone(&mut self) -> Result<Duration, Fault> {
        let mut fastest = Duration::MAX;
        for _ in 0..Training::LAYERS {
            let began = now();
            self.products.start()?;
            self.finish_products()?;
            fastest = fastest.min(now().since(began));
        }
        Ok(fastest * Training::LAYERS as u32)
    }

    /// Wrong data from the collective could come from any rank, but a wrong product is this one's own.
    fn finish_products(&mut self) -> Result<Duration, Fault> {
        let as_own = |fault: Fault| match fault.kind {
            FaultKind::Wrong => Fault { kind: FaultKind::WrongProduct, ..fault },
            _ => fault,
        };
        self.products.finish().map_err(as_own)
    }

    fn agree(&mut self, own: u64) -> Result<u64, Fault> {
        agree(self.backend, self.link, Ok(own))
    }
}
