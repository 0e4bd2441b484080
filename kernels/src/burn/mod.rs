//! GPU compute: matrix products at full speed, each one verified on the device.

mod gemm_bench;
pub(crate) mod layers;
mod operands;
pub(crate) mod pulse;
mod queue;
mod reference;
mod window;

use fleetramp_model::outcome::{Burn, Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::round::Role;
use fleetramp_model::workload::{Compute, Precision};

use self::gemm_bench::GemmBench;
use self::queue::{Judged, Queue};
use self::window::Window;
use crate::clock::now;
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};
use crate::{gpu_memory, slices};

pub(crate) fn measure(
    spec: &RankSpec,
    gpu: &RankGpu,
    compute: &Compute,
    link: &Link,
) -> Result<Measured, Fault> {
    let (gpu_context, precision) = (GpuContext::open(gpu)?, compute.precision);
    std::thread::sleep(spec.delay);
    let copies = gpu_memory::sample(gpu_context, compute, spec.seed)?;
    let bench = GemmBench::new(gpu_context, gpu, precision, spec.seed)?;
    let algorithm = bench.describe_algorithm()?;
    let known = reference::establish(&bench)?;
    let mut burner =
        Burner { queue: Queue::start(&bench, &known)?, link, precision, right: 0, planted_caught: 0 };

    let warm = now() + spec.timing.warm_up;
    while now() < warm || burner.right == 0 {
        burner.next(true)?;
    }
    link.announce_ready();
    let start = loop {
        burner.next(true)?;
        if let Some(&start) = link.start().get().filter(|&&start| now() >= start) {
            break start;
        }
    };
    let (late_s, end) = (now().since(start).as_secs_f64(), start + spec.timing.window);
    let mut window = Window::new(spec.timing.window, slices::of_compute(spec));
    let is_over = || match spec.role {
        Role::Measured => now() >= end,
        Role::Background => link.told_to_finish(),
    };
    while !is_over() || window.is_empty() {
        if let Some(judged) = burner.next(true)? {
            window.add(judged.time);
        }
    }
    let cooled = now() + spec.delay;
    while burner.next(now() < cooled)?.is_some() {}

    let mut figures = window.figures(bench.shape.flops());
    figures.burn = Some(Box::new(Burn {
        side: bench.shape.side as u64,
        depth: bench.shape.depth as u64,
        streams: 1,
        algorithms_tried: bench.algorithms_tried,
        algorithm: Some(algorithm),
        operand_bytes: (bench.pool.len() * bench.shape.operand_bytes()) as u64,
        planted_errors_caught: burner.planted_caught,
        ..copies
    }));
    Ok(Measured { end: RankEnd::Computed(figures), late_s })
}

struct Burner<'a> {
    queue: Queue<'a>,
    link: &'a Link,
    precision: Precision,
    right: u64,
    planted_caught: u32,
}

impl Burner<'_> {
    fn next(&mut self, refill: bool) -> Result<Option<Judged>, Fault> {
        let Some(judged) = self.queue.next(refill)? else { return Ok(None) };
        self.link.made_progress();
        match (judged.is_planted, judged.is_right) {
            (false, true) => self.right += 1,
            (true, false) => self.planted_caught += 1,
            (false, false) => return Err(self.count_wrong()),
            (true, true) => {
                return Err(Fault::new(
                    FaultKind::Error,
                    "verification missed a bit that was flipped on purpose",
                ));
            }
        }
        Ok(Some(judged))
    }

    /// Counts the wrong products, with those still in flight, and starts no more. A trial that went on
    /// could be cut short, and the evidence lost with it.
    fn count_wrong(&mut self) -> Fault {
        let mut wrong = 1;
        while let Ok(Some(judged)) = self.queue.next(false) {
            if judged.is_right {
                self.right += 1;
            } else {
                wrong += 1;
            }
        }
        let (all, precision) = (self.right + wrong, self.precision);
        Fault::new(
            FaultKind::Wrong,
            format!("{wrong} of {all} {precision} products differed from the checked reference"),
        )
    }
}
