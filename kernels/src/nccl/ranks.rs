//! One rank of an NCCL communicator, under a watchdog.
//!
//! A collective that hangs looks the same from every rank, so each reports only that it waited.
//! Which GPU is the cause is for trials of fewer ranks to find.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fleetramp_gpu::cuda::{Event, Pinned, Span};
use fleetramp_gpu::kernels::Answer;
use fleetramp_gpu::nccl::{Communicator, Nccl};
use fleetramp_model::inventory::RailKind;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankGpu, RankSpec};
use fleetramp_model::round::Role;
use fleetramp_model::units::show_duration;
use fleetramp_model::workload::{Algorithm, Traffic};

use crate::gpu_context::GpuContext;
use crate::link::Link;
use crate::traffic::Backend;
use crate::traffic::data::Layout;

/// A dead InfiniBand link takes about 30 s to surface as an error, which says more than a time-out.
const LEAST_PATIENCE_ON_RDMA: Duration = Duration::from_secs(45);
const TO_LEAVE: Duration = Duration::from_secs(3);
/// Times come from the GPU's events, so the host need not spin.
const POLL: Duration = Duration::from_micros(50);
/// Setting up takes seconds, and NCCL's own threads need the cores meanwhile.
const SETUP_POLL: Duration = Duration::from_millis(5);
/// The GPU idles for about a millisecond before a timed collective. From NCCL 2.23 each call starts a
/// thread, and the GPU must not run out of work meanwhile.
const HEAD_START_CYCLES: u64 = 2_000_000;
/// The watchdog fires after this share of the worker's time-out for setting up.
const SETUP_SHARE: f64 = 0.8;

pub(crate) struct Ranks<'a> {
    gpu_context: GpuContext,
    communicator: Communicator,
    link: &'a Link,
    /// How long one operation may take. The first of each kind also connects, so it has until `set_up_by`.
    patience: Duration,
    set_up_by: Instant,
    is_set_up: bool,
    /// The ranks go on setting up after their first collective, each at its own pace.
    sets_up_until_ready: bool,
    /// This rank and the number of ranks, if the sums are of floats.
    floats: Option<(usize, usize)>,
    is_timed: bool,
    word: (Span, Pinned),
    answer: Answer,
    events: [Event; 2],
}

pub(crate) struct Buffers {
    layout: Layout,
    input: Span,
    output: Span,
}

impl<'a> Ranks<'a> {
    pub(crate) fn join(
        spec: &RankSpec,
        gpu: &RankGpu,
        traffic: &Traffic,
        link: &'a Link,
    ) -> Result<Self, Fault> {
        let set_up_by = Instant::now() + spec.timing.setup_timeout.mul_f64(SETUP_SHARE) + spec.delay;
        let lacking = || Fault::new(FaultKind::Error, gpu.libraries.nccl_problem.clone().unwrap_or_default());
        let gpu_context = GpuContext::open(gpu)?;
        let nccl = Nccl::load(gpu.libraries.nccl.as_ref().ok_or_else(lacking)?.path.as_ref())?;
        let context = gpu_context.context;
        let (word, answer) = ((context.allocate(8)?, context.pin(1)?), Answer::new(context)?);
        let events = [context.event()?, context.event()?];

        let offers = link.rendezvous(if spec.rank == 0 { nccl.unique_id()? } else { String::new() });
        let unique_id = offers.first().map_or("", |offer| &offer.data);
        let communicator = link.waiting_for_peers(|| {
            nccl.join(context, unique_id, spec.rank as usize, spec.rank_count as usize)
        })?;
        let is_on_rdma = spec.rail.as_ref().is_some_and(|rail| rail.kind == RailKind::Rdma);
        let patience = (spec.timing.progress_timeout + traffic.longest_iteration(gpu.ranks_on_node))
            .max(if is_on_rdma { LEAST_PATIENCE_ON_RDMA } else { Duration::ZERO });
        // NVLS, which the library may choose, sums floats four at a time and integers one at a time.
        let floats = (traffic.algorithm == Algorithm::Library)
            .then_some((spec.rank as usize, spec.rank_count as usize));
        Ok(Self {
            gpu_context,
            communicator,
            link,
            patience,
            set_up_by,
            is_set_up: false,
            sets_up_until_ready: spec.workload.training().is_some(),
            floats,
            is_timed: spec.role == Role::Measured && spec.workload.training().is_none(),
            word,
            answer,
            events,
        })
    }

    pub(crate) fn connect(&self) -> Result<(), Fault> {
        let left = self.set_up_by.saturating_duration_since(Instant::now());
        self.link.waiting_for_peers(|| {
            self.watch("NCCL's set-up", left, SETUP_POLL, || self.communicator.is_ready())
        })
    }

    /// A rank that just left could take away memory or messages that a slower peer still needs.
    pub(crate) fn leave(self, fault: Option<&Fault>) {
        let is_in_step =
            fault.is_none_or(|fault| matches!(fault.kind, FaultKind::Wrong | FaultKind::WrongProduct));
        self.link.waiting_for_peers(|| {
            let is_finalized = is_in_step
                && self.communicator.finalize().is_ok()
                && self.watch("NCCL's end", TO_LEAVE, POLL, || self.communicator.is_ready()).is_ok();
            self.communicator.end(is_finalized, TO_LEAVE);
        });
    }

    /// While this polls, the rank counts as making progress: the worker's deadline is for a call
    /// that never returns.
    fn watch(
        &self,
        what: &str,
        limit: Duration,
        poll: Duration,
        is_done: impl Fn() -> fleetramp_gpu::Result<bool>,
    ) -> Result<(), Fault> {
        let began = Instant::now();
        while !is_done()? {
            if began.elapsed() > limit {
                return Err(Fault::new(
                    FaultKind::Waited,
                    format!("{what} hung for {}", show_duration(limit)),
                ));
            }
            self.link.made_progress();
            sleep(poll);
        }
        Ok(())
    }

    fn wait_for(&self, is_done: impl Fn() -> fleetramp_gpu::Result<bool>) -> Result<(), Fault> {
        let to_set_up = self.set_up_by.saturating_duration_since(Instant::now());
        let limit = if self.is_set_up { self.patience } else { self.patience.max(to_set_up) };
        self.watch("an NCCL collective", limit, POLL, is_done)
    }

    fn wait_until_queued(&self) -> Result<(), Fault> {
        self.wait_for(|| self.communicator.is_ready())
    }

    fn wait_until_done(&self) -> Result<(), Fault> {
        self.wait_for(|| Ok(self.gpu_context.stream.is_done()? & self.communicator.is_ready()?))
    }

    fn queue_greatest(&self) -> Result<(), Fault> {
        self.communicator.queue_greatest(self.gpu_context.stream, self.word.0)?;
        self.wait_until_queued()
    }
}

impl Backend for Ranks<'_> {
    type Buffers = Buffers;

    fn buffers(&mut self, mut layout: Layout) -> Result<Buffers, Fault> {
        if let Some((rank, ranks)) = self.floats {
            layout = layout.into_floats(rank, ranks);
        }
        let GpuContext { context, kernels, stream } = self.gpu_context;
        let (input, output) =
            (context.allocate(4 * layout.input_words)?, context.allocate(4 * layout.output_words)?);
        kernels.fill_words(stream, input, layout.own)?;
        stream.set(output, 0)?;
        stream.wait()?;
        Ok(Buffers { layout, input, output })
    }

    fn time(&mut self, buffers: &mut Buffers) -> Result<Duration, Fault> {
        let (stream, [before, after]) = (self.gpu_context.stream, self.events);
        if self.is_timed {
            self.gpu_context.kernels.idle(stream, HEAD_START_CYCLES)?;
        }
        // This is a barrier on the GPUs, so that the time leaves out how far the hosts are apart.
        self.queue_greatest()?;
        stream.record(before)?;
        self.communicator.queue(
            stream,
            buffers.layout.collective,
            buffers.layout.own.shift > 0,
            buffers.input,
            buffers.output,
        )?;
        self.wait_until_queued()?;
        stream.record(after)?;
        self.wait_until_done()?;
        self.is_set_up = !self.sets_up_until_ready || self.link.start().get().is_some();
        Ok(after.since(before)?)
    }

    fn verify_and_spoil(&mut self, buffers: &mut Buffers) -> Result<(), Fault> {
        buffers.layout.verify_and_spoil_on_gpu(&self.gpu_context, buffers.output, &self.answer)
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        self.word.1.set(0, value);
        self.gpu_context.stream.upload(&self.word.1, self.word.0)?;
        self.queue_greatest()?;
        self.gpu_context.stream.download(self.word.0, &self.word.1)?;
        self.wait_until_done()?;
        Ok(self.word.1.words().next().unwrap_or_default())
    }
}
