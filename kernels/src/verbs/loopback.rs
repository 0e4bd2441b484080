//! A verified stream from a port to itself or to another of its node, in the host's memory or in a GPU's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fleetramp_gpu::cuda::Span;
use fleetramp_gpu::kernels::Answer;
use fleetramp_model::inventory::Rail;
use fleetramp_model::outcome::{Fault, RankEnd, ScriptFigures};
use fleetramp_model::pipe::{RankGpu, RankSpec, RankVerbs};
use fleetramp_model::stats::median;
use fleetramp_model::verbs::VerbsSetting;
use fleetramp_model::workload::{self, Collective};
use fleetramp_verbs::{GpuMemory, Loopback, Port, Region};

use super::placement::open_beside;
use crate::clock::{now, sleep_until};
use crate::counters::Counters;
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};
use crate::traffic::data::Layout;

/// A message takes about a millisecond at the port's rate, within these sizes.
const LEAST_BYTES: u64 = 1 << 20;
const MOST_BYTES: u64 = 32 << 20;
/// The message is repeated for this long between two checks, so that starting and stopping do not count.
const BURST: Duration = Duration::from_millis(20);
const LEAST_BURSTS: usize = 3;
/// Two ports that no switch joins give up after two seconds with this time-out.
const TIMEOUT: &str = "16";

/// Where the stream ends up, and so what checks it.
enum Target {
    Host,
    Gpu { gpu: GpuContext, span: Span, answer: Answer },
}

pub(crate) fn measure(
    spec: &RankSpec,
    loopback: &workload::Loopback,
    (rail, verbs): (&Rail, &RankVerbs),
    link: &Link,
) -> Result<Measured, Fault> {
    let mut verbs = verbs.clone();
    verbs.settings.set_unless_given(VerbsSetting::Timeout, TIMEOUT);
    let from = open_beside(&rail.name, &verbs)?;
    let to = loopback.target.as_ref().map_or(Ok(from.clone()), |port| open_beside(port, &verbs))?;
    let size_bytes =
        (rail.rate_bits_per_s.unwrap_or(0) / 8000).next_power_of_two().clamp(LEAST_BYTES, MOST_BYTES);
    let (regions, target, layout) = match spec.gpu.as_ref().filter(|_| loopback.in_gpu_memory) {
        Some(gpu) => on_gpu(gpu, [&from, &to], size_bytes, spec.seed)?,
        None => on_host([&from, &to], size_bytes, spec.seed)?,
    };
    let [source, target_region] = regions;
    let mut stream = Loopback::connect((&from, source), (&to, target_region))?;

    let mut repeats = 1;
    let mut burst = || -> Result<f64, Fault> {
        let elapsed = link.waiting_for_peers(|| stream.run(repeats, &|| link.made_progress()))?;
        target.verify_and_spoil(&layout, stream.target())?;
        let each = elapsed / repeats as u32;
        repeats = BURST.div_duration_f64(each).clamp(1.0, 1024.0) as usize;
        Ok(layout.size_bytes() as f64 / each.as_secs_f64())
    };
    burst()?;
    let before = Counters::read(rail);
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let (late_s, began, mut rates) = (now().since(start).as_secs_f64(), Instant::now(), Vec::new());
    while rates.len() < LEAST_BURSTS || began.elapsed() < spec.timing.window {
        rates.push(burst()?);
    }
    let figures = ScriptFigures {
        metrics: median(&rates).map(|rate| (loopback.metric().name.to_owned(), rate)).into_iter().collect(),
        counters: Counters::read(rail).since(&before),
    };
    Ok(Measured { end: RankEnd::Scripted(figures), late_s })
}

/// The stream's data is that of a broadcast to a second rank.
fn layouts(size_bytes: u64, seed: u64) -> [Layout; 2] {
    [0, 1].map(|rank| Layout::new(Collective::Broadcast, size_bytes, rank, 2, seed))
}

fn on_host(
    [from, to]: [&Arc<Port>; 2],
    size_bytes: u64,
    seed: u64,
) -> Result<([Region; 2], Target, Layout), Fault> {
    let [sent, received] = layouts(size_bytes, seed);
    let mut source = Region::on_host(from, sent.input_words)?;
    sent.fill(source.words());
    Ok(([source, Region::on_host(to, received.output_words)?], Target::Host, received))
}

fn on_gpu(
    gpu: &RankGpu,
    [from, to]: [&Arc<Port>; 2],
    size_bytes: u64,
    seed: u64,
) -> Result<([Region; 2], Target, Layout), Fault> {
    let gpu = GpuContext::open(gpu)?;
    let GpuContext { context, kernels, stream } = gpu;
    let (free_bytes, _) = context.memory()?;
    let bytes = (size_bytes as usize).min(1 << (free_bytes / 4).max(1).ilog2());
    let [sent, received] = layouts(bytes as u64, seed);
    let share = |port| -> Result<_, Fault> {
        let shared = context.allocate_for_a_port(bytes)?;
        let memory = GpuMemory { address: shared.address, bytes, dma_buf: shared.dma_buf };
        Ok((Region::on_gpu(port, memory)?, shared.span))
    };
    let ((source, input), (target, span)) = (share(from)?, share(to)?);
    kernels.fill_words(stream, input, sent.own)?;
    stream.set(span, 0)?;
    stream.wait()?;
    Ok(([source, target], Target::Gpu { gpu, span, answer: Answer::new(context)? }, received))
}

impl Target {
    /// Launching a kernel after the port's completion is what makes its writes visible to the GPU.
    fn verify_and_spoil(&self, layout: &Layout, region: &mut Region) -> Result<(), Fault> {
        match self {
            Self::Host => layout.verify_and_spoil(region.words()),
            Self::Gpu { gpu, span, answer } => layout.verify_and_spoil_on_gpu(gpu, *span, answer),
        }
    }
}
