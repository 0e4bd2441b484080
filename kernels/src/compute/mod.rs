//! CPU compute: one pinned thread on each of a device's cores, multiplying and verifying.

mod element;
mod gemm;
pub(crate) mod layers;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fleetramp_model::outcome::{ComputeFigures, Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::round::Role;
use fleetramp_model::stats::cv_pct;
use fleetramp_model::time::Moment;
use fleetramp_model::workload::Precision;

use self::element::Element;
use self::gemm::{FLOPS_PER_PRODUCT, Gemm, Strip};
use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured, pin};
use crate::slices;

/// The instruction set that the products run on here.
pub fn simd_name() -> String {
    let arch = format!("{:?}", pulp::Arch::new());
    let name = match arch.split('(').next().unwrap_or_default() {
        "V3" => "avx2",
        "V4" => "avx512",
        other => other,
    };
    name.to_ascii_lowercase()
}

pub(crate) fn measure(spec: &RankSpec, precision: Precision, link: &Link) -> Result<Measured, Fault> {
    match precision {
        _ if spec.cores.is_empty() => Err(Fault::new(FaultKind::Error, "compute needs a device")),
        Precision::Fp32 => measure_in::<f32>(spec, link),
        Precision::Fp64 => measure_in::<f64>(spec, link),
        other => Err(Fault::new(FaultKind::Error, format!("a CPU device does not run {other}"))),
    }
}

fn measure_in<T: Element>(spec: &RankSpec, link: &Link) -> Result<Measured, Fault> {
    let gemm = Gemm::<T>::new(spec.seed).map_err(|wrong| Fault::new(FaultKind::Wrong, wrong.to_string()))?;
    thread::sleep(spec.delay);
    let failed = AtomicBool::new(false);
    let windows = thread::scope(|scope| {
        let threads = spec.cores.iter().map(|&core| {
            let mut burner = Burner { gemm: &gemm, strip: gemm.strip(), core, spec, link, failed: &failed };
            scope.spawn(move || burner.run().inspect_err(|_| burner.failed.store(true, Relaxed)))
        });
        let threads: Vec<_> = threads.collect();
        thread::sleep(spec.timing.warm_up);
        if !failed.load(Relaxed) {
            link.announce_ready();
        }
        let panicked = |_| Err(Fault::new(FaultKind::Error, "a compute thread panicked"));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(panicked))
            .collect::<Result<Vec<_>, _>>()
    })?;
    Ok(summarise(&windows, spec.timing.window))
}

/// What one thread did in the measured window.
#[derive(Default)]
struct Window {
    late: Duration,
    elapsed: Duration,
    products: u64,
    fastest: Duration,
    slices: Vec<u64>,
}

struct Burner<'a, T> {
    gemm: &'a Gemm<T>,
    strip: Strip,
    core: u32,
    spec: &'a RankSpec,
    link: &'a Link,
    /// Set when any of the device's threads has a fault, which ends them all.
    failed: &'a AtomicBool,
}

impl<T: Element> Burner<'_, T> {
    fn run(&mut self) -> Result<Window, Fault> {
        pin(&[self.core])?;
        let Some(start) = self.warm_up()? else { return Ok(Window::default()) };
        let window = self.measure(start)?;
        let cooled = now() + self.spec.delay;
        while now() < cooled && self.may_go_on() {
            self.product()?;
        }
        Ok(window)
    }

    /// Keeps the core loaded until the next product would run past the start, and returns the start.
    fn warm_up(&mut self) -> Result<Option<Moment>, Fault> {
        let mut fastest = Duration::MAX;
        while self.may_go_on() {
            let before = now();
            if let Some(&start) = self.link.start().get().filter(|&&start| before + fastest >= start) {
                sleep_until(start);
                return Ok(Some(start));
            }
            fastest = fastest.min(self.product()?.since(before));
        }
        Ok(None)
    }

    fn measure(&mut self, start: Moment) -> Result<Window, Fault> {
        let length = self.spec.timing.window;
        let began = now();
        let slices = vec![0; slices::of_compute(self.spec)];
        let mut window =
            Window { late: began.since(start), fastest: Duration::MAX, slices, ..Window::default() };
        let mut before = began;
        loop {
            let after = self.product()?;
            window.products += 1;
            window.fastest = window.fastest.min(after.since(before));
            window.elapsed = after.since(began);
            let slice = window.elapsed.div_duration_f64(length) * window.slices.len() as f64;
            if let Some(count) = window.slices.get_mut(slice as usize) {
                *count += 1;
            }
            let over = match self.spec.role {
                Role::Measured => window.elapsed >= length,
                Role::Background => self.link.told_to_finish(),
            };
            if over || !self.may_go_on() {
                return Ok(window);
            }
            before = after;
        }
    }

    fn may_go_on(&self) -> bool {
        !self.failed.load(Relaxed)
    }

    /// Returns when it ended.
    fn product(&mut self) -> Result<Moment, Fault> {
        let wrong = |wrong| Fault::new(FaultKind::Wrong, format!("on core {}, {wrong}", self.core));
        self.gemm.multiply_and_verify(&mut self.strip).map_err(wrong)?;
        self.link.made_progress();
        Ok(now())
    }
}

fn summarise(windows: &[Window], length: Duration) -> Measured {
    let rate =
        |products: u64, time: Duration| products as f64 * FLOPS_PER_PRODUCT / time.as_secs_f64().max(1e-9);
    let count = windows.iter().map(|window| window.slices.len()).max().unwrap_or(0);
    let in_slice = |slice: usize| windows.iter().filter_map(|window| window.slices.get(slice)).sum();
    let slices: Vec<_> = (0..count).map(|slice| rate(in_slice(slice), length / count as u32)).collect();
    let figures = ComputeFigures {
        flops_per_s: windows.iter().map(|window| rate(window.products, window.elapsed)).sum(),
        fastest_flops_per_s: windows.iter().map(|window| rate(1, window.fastest)).sum(),
        cv_pct: cv_pct(&slices),
        verified_products: windows.iter().map(|window| window.products).sum(),
        slices_flops_per_s: slices,
        burn: None,
    };
    let late = windows.iter().map(|window| window.late).max().unwrap_or_default();
    Measured { end: RankEnd::Computed(figures), late_s: late.as_secs_f64() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slices::SLICES;

    #[test]
    fn a_device_is_the_sum_of_its_threads() {
        let mut slices = [10; SLICES];
        slices[..SLICES / 2].fill(30);
        let window = |seconds| Window {
            late: Duration::from_millis(seconds),
            elapsed: Duration::from_secs(seconds),
            products: 400,
            fastest: Duration::from_millis(2),
            slices: slices.into(),
        };
        let Measured { end, late_s } = summarise(&[window(1), window(2)], Duration::from_secs(20));
        let expected = ComputeFigures {
            flops_per_s: 600.0 * FLOPS_PER_PRODUCT,
            fastest_flops_per_s: 1000.0 * FLOPS_PER_PRODUCT,
            cv_pct: Some(50.0),
            verified_products: 800,
            slices_flops_per_s: slices.map(|count| 2.0 * count as f64 * FLOPS_PER_PRODUCT).into(),
            burn: None,
        };
        assert_eq!((end, late_s), (RankEnd::Computed(expected), 0.002));
    }
}
