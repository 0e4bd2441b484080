//! The `copy` workload: copies between a GPU and pinned memory of its host, each way and both at once.

use fleetramp_gpu::cuda::Pinned;
use fleetramp_gpu::kernels::Pattern;
use fleetramp_model::measurement::{HOST_BOTH_WAYS, HOST_COPY, HOST_DOWNLOAD};
use fleetramp_model::outcome::Fault;
use fleetramp_model::pipe::{RankGpu, RankSpec};

use super::buffers::Buffers;
use super::timing::{Rate, Start, Timer, repeat_until};
use crate::gpu_context::GpuContext;
use crate::link::{Link, Measured};

/// This takes milliseconds to copy, and little time to pin.
const COPY_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(super) struct Rates {
    pub upload: Rate,
    download: Rate,
    both_ways: Rate,
}

/// The host never reads the data. Whatever goes there comes back, and is checked on the GPU.
pub(super) struct HostCopies {
    buffers: Buffers,
    on_host: Pinned,
    uploads: Timer,
    downloads: Timer,
}

pub(crate) fn measure(spec: &RankSpec, gpu: &RankGpu, link: &Link) -> Result<Measured, Fault> {
    let gpu = GpuContext::open(gpu)?;
    let mut copies = HostCopies::new(gpu, spec.seed)?;
    let spare = gpu.context.pin(copies.buffers.source.bytes() / size_of::<u64>())?;
    let mut turn = |rates: &mut Rates| {
        let on_host = copies.there_and_back(rates)?;
        copies.both_ways(on_host, &spare, rates)
    };
    let start = Start::after_turns(link, || turn(&mut Rates::default()))?;
    let mut rates = Rates::default();
    repeat_until(start.at + spec.timing.window, link, || turn(&mut rates))?;
    Ok(start.report(&[
        (&HOST_COPY, rates.upload.sustained()),
        (&HOST_DOWNLOAD, rates.download.sustained()),
        (&HOST_BOTH_WAYS, rates.both_ways.sustained()),
    ]))
}

impl HostCopies {
    pub(super) fn new(gpu: GpuContext, seed: u64) -> Result<Self, Fault> {
        let buffers = Buffers::allocate(gpu, COPY_BYTES, seed)?;
        Ok(Self {
            on_host: gpu.context.pin(buffers.source.bytes() / size_of::<u64>())?,
            buffers,
            uploads: Timer::new(gpu)?,
            downloads: Timer::new(GpuContext { stream: gpu.context.stream()?, ..gpu })?,
        })
    }

    /// Copies new data to the host and then back, and returns the pattern that the host is left with.
    pub(super) fn there_and_back(&mut self, rates: &mut Rates) -> Result<Pattern, Fault> {
        let pattern = self.buffers.renew_source()?;
        let Buffers { source, target, .. } = self.buffers;
        rates
            .download
            .add(source.bytes(), self.downloads.time(|stream| stream.download(source, &self.on_host))?);
        rates.upload.add(source.bytes(), self.uploads.time(|stream| stream.upload(&self.on_host, target))?);
        self.buffers.verify_target(pattern, "a copy to the host and back")?;
        Ok(pattern)
    }

    /// Uploads what the host has while it downloads new data. The slower of the two sets the time, so a GPU that
    /// takes them in turn gets no more than its rate one way.
    fn both_ways(&mut self, on_host: Pattern, spare: &Pinned, rates: &mut Rates) -> Result<(), Fault> {
        let pattern = self.buffers.renew_source()?;
        let Buffers { source, target, .. } = self.buffers;
        self.uploads.queue(|stream| stream.upload(&self.on_host, target))?;
        self.downloads.queue(|stream| stream.download(source, spare))?;
        rates.both_ways.add(2 * source.bytes(), self.uploads.wait()?.max(self.downloads.wait()?));
        self.buffers.verify_target(on_host, "a copy from the host, beside one to it,")?;

        self.uploads.time(|stream| stream.upload(spare, target))?;
        self.buffers.verify_target(pattern, "a copy to the host, beside one from it,")
    }

    pub(super) fn free(self) -> Result<(), Fault> {
        self.buffers.free()
    }
}
