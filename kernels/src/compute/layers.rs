//! A training step's products on a CPU: one pinned thread on each of the device's cores, which waits between layers.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::time::Moment;
use fleetramp_model::workload::{Precision, Training};

use super::element::Element;
use super::gemm::{FLOPS_PER_PRODUCT, Gemm};
use crate::clock::now;
use crate::link::{Link, pin};
use crate::training::Products;

struct CoreThread {
    orders: Sender<()>,
    /// It answers each order with the moment at which its products ended.
    ends: Receiver<Result<Moment, Fault>>,
}

struct CpuProducts {
    threads: Vec<CoreThread>,
    per_core: u32,
    began: Moment,
}

pub(crate) fn with_products<T>(
    spec: &RankSpec,
    training: &Training,
    link: &Link,
    run: impl FnOnce(&mut dyn Products) -> Result<T, Fault>,
) -> Result<T, Fault> {
    match training.precision {
        _ if spec.cores.is_empty() => Err(Fault::new(FaultKind::Error, "training needs a device")),
        Precision::Fp32 => in_precision::<f32, T>(spec, training.products, link, run),
        Precision::Fp64 => in_precision::<f64, T>(spec, training.products, link, run),
        other => Err(Fault::new(FaultKind::Error, format!("a CPU device does not run {other}"))),
    }
}

fn in_precision<E: Element, T>(
    spec: &RankSpec,
    per_core: u32,
    link: &Link,
    run: impl FnOnce(&mut dyn Products) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let gemm = &Gemm::<E>::new(spec.seed).map_err(|wrong| Fault::new(FaultKind::Wrong, wrong.to_string()))?;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for &core in &spec.cores {
            let ((orders, ordered), (ended, ends)) = (channel(), channel());
            scope.spawn(move || {
                let (pinned, mut strip) = (pin(&[core]), gemm.strip());
                let mut layer = || {
                    pinned.clone()?;
                    for _ in 0..per_core {
                        let wrong = |wrong| Fault::new(FaultKind::Wrong, format!("on core {core}, {wrong}"));
                        gemm.multiply_and_verify(&mut strip).map_err(wrong)?;
                        link.made_progress();
                    }
                    Ok(now())
                };
                // The thread ends once the products are dropped, however the trial has gone.
                while ordered.recv().is_ok() && ended.send(layer()).is_ok() {}
            });
            threads.push(CoreThread { orders, ends });
        }
        run(&mut CpuProducts { threads, per_core, began: now() })
    })
}

fn thread_has_ended() -> Fault {
    Fault::new(FaultKind::Error, "a compute thread panicked")
}

impl Products for CpuProducts {
    fn flops_per_layer(&self) -> f64 {
        self.threads.len() as f64 * f64::from(self.per_core) * FLOPS_PER_PRODUCT
    }

    fn start(&mut self) -> Result<(), Fault> {
        self.began = now();
        self.threads.iter().try_for_each(|thread| thread.orders.send(()).map_err(|_| thread_has_ended()))
    }

    fn finish(&mut self) -> Result<Duration, Fault> {
        let mut last_end = self.began;
        for thread in &self.threads {
            last_end = last_end.max(thread.ends.recv().map_err(|_| thread_has_ended())??);
        }
        Ok(last_end.since(self.began))
    }
}
