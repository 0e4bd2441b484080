//! NCCL, with a non-blocking communicator. It has no time-out of its own, so the caller polls.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{
    ncclComm_t as Handle, ncclConfig_t, ncclDataType_t as Type, ncclRedOp_t as Operation, ncclResult_t,
    ncclUniqueId,
};
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::workload::Collective;

use crate::cuda::{Context, Device, HeldSpan, Span, Stream};
use crate::error::{Error, Result};
use crate::ffi::{call, function_table, text};

/// A "system error" that names one of these is caused by the node's set-up, and not by a link.
const SET_UP_PROBLEMS: [&str; 7] = [
    "libnvidia-ml",
    "/dev/shm",
    "shared memory",
    "ibv_reg_mr",
    "Cannot allocate memory",
    "Permission denied",
    "IMEX",
];
const WORD_BYTES: usize = size_of::<u32>();
const IN_PROGRESS: c_int = ncclResult_t::ncclInProgress as c_int;

function_table! {
    Api {
        ncclGetVersion(*mut c_int) -> c_int;
        ncclGetErrorString(c_int) -> *const c_char;
        ncclGetLastError(Handle) -> *const c_char;
        ncclGetUniqueId(*mut ncclUniqueId) -> c_int;
        ncclCommInitRankConfig(*mut Handle, c_int, ncclUniqueId, c_int, *mut ncclConfig_t) -> c_int;
        ncclCommGetAsyncError(Handle, *mut c_int) -> c_int;
        ncclCommFinalize(Handle) -> c_int;
        ncclCommDestroy(Handle) -> c_int;
        ncclCommAbort(Handle) -> c_int;
        ncclGroupStart() -> c_int;
        ncclGroupEnd() -> c_int;
        ncclAllReduce(*const c_void, *mut c_void, usize, Type, Operation, Handle, CUstream) -> c_int;
        ncclReduceScatter(*const c_void, *mut c_void, usize, Type, Operation, Handle, CUstream) -> c_int;
        ncclAllGather(*const c_void, *mut c_void, usize, Type, Handle, CUstream) -> c_int;
        ncclBroadcast(*const c_void, *mut c_void, usize, Type, c_int, Handle, CUstream) -> c_int;
        ncclSend(*const c_void, usize, Type, c_int, Handle, CUstream) -> c_int;
        ncclRecv(*mut c_void, usize, Type, c_int, Handle, CUstream) -> c_int;
    }
}

impl Api {
    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 || status == IN_PROGRESS {
            return Ok(());
        }
        let link_errors =
            [ncclResult_t::ncclSystemError, ncclResult_t::ncclRemoteError, ncclResult_t::ncclTimeout];
        // SAFETY: the library takes any status, and returns a static string.
        let name = unsafe { text((self.ncclGetErrorString)(status)) };
        // SAFETY: the library ignores the communicator, and returns a static, terminated buffer.
        let detail = unsafe { text((self.ncclGetLastError)(null_mut())) };
        let is_link_error = link_errors.iter().any(|&result| result as c_int == status)
            && !SET_UP_PROBLEMS.iter().any(|cause| detail.contains(cause));
        Err(Error {
            kind: if is_link_error { FaultKind::Disconnected } else { FaultKind::Error },
            message: format!("{function} gave \"{name}\" {detail}").trim_end().into(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Nccl(&'static Api);

/// After any call, do nothing else with the communicator or its stream until [`Self::is_ready`].
pub struct Communicator {
    api: &'static Api,
    /// The handle stays valid until [`Self::end`], which takes the communicator.
    handle: Handle,
    device: Device,
    rank: usize,
    ranks: usize,
    /// A call returns before one of NCCL's threads has put its work on the stream, so its buffers stay
    /// held until the communicator is ready. If it is dropped before that, they stay held for good.
    pending: ManuallyDrop<Mutex<Vec<HeldSpan>>>,
}

impl Nccl {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the table has the signatures of nccl.h. The tests call each function on a stand-in
        // that is compiled against that header.
        unsafe { Api::load(path) }.map(Self)
    }

    pub fn version(self) -> Result<[usize; 3]> {
        let mut code = 0;
        // SAFETY: the library writes one integer to a local.
        unsafe { call!(self.0, ncclGetVersion(&mut code)) }?;
        // Up to 2.8, the minor version had one digit.
        let (code, major) = (code as usize, if code < 10_000 { 1000 } else { 10_000 });
        Ok([code / major, code % major / 100, code % 100])
    }

    /// Makes the id that all ranks join with, in hex. This opens a listener in this process, which
    /// therefore has to be rank 0's.
    pub fn unique_id(self) -> Result<String> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        // SAFETY: the library writes one id to a local.
        unsafe { call!(self.0, ncclGetUniqueId(&mut id)) }?;
        Ok(id.internal.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn join(self, context: Context, unique_id: &str, rank: usize, ranks: usize) -> Result<Communicator> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        for (at, byte) in id.internal.iter_mut().enumerate() {
            let read =
                unique_id.get(2 * at..2 * at + 2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            *byte = read.ok_or_else(|| Error::of_software("rank 0 sent no NCCL unique id"))? as c_char;
        }
        let (mut handle, mut config) = (null_mut(), non_blocking());
        // SAFETY: though the set-up goes on in another thread, the library copies the settings and writes
        // the handle before it returns. It checks the rank and their number.
        unsafe {
            call!(self.0, ncclCommInitRankConfig(&mut handle, ranks as c_int, id, rank as c_int, &mut config))
        }?;
        Ok(Communicator {
            api: self.0,
            handle,
            device: context.device,
            rank,
            ranks,
            pending: ManuallyDrop::default(),
        })
    }
}

/// This is NCCL_CONFIG_INITIALIZER, but for `blocking`. A library reads as much of it as it knows.
fn non_blocking() -> ncclConfig_t {
    const UNSET: c_int = c_int::MIN;
    ncclConfig_t {
        size: size_of::<ncclConfig_t>(),
        magic: 0xcafe_beef,
        version: 23_000,
        blocking: 0,
        cgaClusterSize: UNSET,
        minCTAs: UNSET,
        maxCTAs: UNSET,
        netName: null(),
        splitShare: UNSET,
        trafficClass: UNSET,
        commName: null(),
        collnetEnable: UNSET,
        CTAPolicy: UNSET,
        shrinkShare: UNSET,
        nvlsCTAs: UNSET,
        nChannelsPerNetPeer: UNSET,
        nvlinkCentricSched: UNSET,
        graphUsageMode: UNSET,
        numRmaCtx: UNSET,
        maxP2pPeers: UNSET,
    }
}

impl Communicator {
    /// Whether the last call has finished, or has put its work on its stream.
    ///
    /// From NCCL 2.26 this also frees the finished call's job, without a lock, so two threads that ask at once
    /// can hang. The raw handle keeps a communicator on one thread.
    pub fn is_ready(&self) -> Result<bool> {
        let mut state = 0;
        // SAFETY: the handle is valid, and the library writes one status to a local.
        unsafe { call!(self.api, ncclCommGetAsyncError(self.handle, &mut state)) }?;
        self.api.check("NCCL", state)?;
        if state == IN_PROGRESS {
            return Ok(false);
        }
        self.pending().clear();
        Ok(true)
    }

    /// Queues a collective of 32-bit words. The root of a broadcast is rank 0, which has no output, and
    /// the others have no input. `sendrecv` sends to the next rank. A span that is too short is an error.
    pub fn queue(
        &self,
        stream: Stream,
        collective: Collective,
        are_floats: bool,
        input: Span,
        output: Span,
    ) -> Result<()> {
        let Self { api, handle, rank, ranks, .. } = *self;
        let word = if are_floats { Type::ncclFloat32 } else { Type::ncclUint32 };
        let sum = Operation::ncclSum;
        match collective {
            Collective::AllReduce => {
                let count = words(input);
                let (from, to) = (self.lend(input, count)?, self.lend(output, count)?);
                // SAFETY: the handles are valid, and both buffers are held and have `count` words.
                unsafe { call!(api, ncclAllReduce(from, to, count, word, sum, handle, stream.handle)) }
            }
            Collective::AllGather => {
                let count = words(input);
                let (from, to) = (self.lend(input, count)?, self.lend(output, count.saturating_mul(ranks))?);
                // SAFETY: the handles are valid, and both buffers are held. The input has `count` words,
                // and the output has that many for each rank.
                unsafe { call!(api, ncclAllGather(from, to, count, word, handle, stream.handle)) }
            }
            Collective::ReduceScatter => {
                let count = words(output);
                let (from, to) = (self.lend(input, count.saturating_mul(ranks))?, self.lend(output, count)?);
                // SAFETY: the handles are valid, and both buffers are held. The output has `count` words,
                // and the input has that many for each rank.
                unsafe { call!(api, ncclReduceScatter(from, to, count, word, sum, handle, stream.handle)) }
            }
            Collective::Broadcast => {
                let own = if rank == 0 { input } else { output };
                let count = words(own);
                let buffer = self.lend(own, count)?;
                // SAFETY: the handles are valid, and the buffer is held and has `count` words.
                unsafe { call!(api, ncclBroadcast(buffer, buffer, count, word, 0, handle, stream.handle)) }
            }
            // ncclAlltoAll needs NCCL 2.28, and makes these same exchanges.
            Collective::Alltoall => self.in_one_group(|| {
                for peer in 0..ranks {
                    self.send(stream, word, input.share(peer, ranks), peer)?;
                    self.receive(stream, word, output.share(peer, ranks), peer)?;
                }
                Ok(())
            }),
            Collective::Sendrecv => self.in_one_group(|| {
                self.send(stream, word, input, (rank + 1) % ranks)?;
                self.receive(stream, word, output, (rank + ranks - 1) % ranks)
            }),
        }
    }

    /// Queues the replacement of one 64-bit word with the greatest of all ranks' words.
    pub fn queue_greatest(&self, stream: Stream, word: Span) -> Result<()> {
        let word = self.lend(word, size_of::<u64>() / WORD_BYTES)?;
        let (kind, max) = (Type::ncclUint64, Operation::ncclMax);
        // SAFETY: the handles are valid, and the buffer is held and has 64 bits.
        unsafe { call!(self.api, ncclAllReduce(word, word, 1, kind, max, self.handle, stream.handle)) }
    }

    /// Once the communicator is ready again after this, no peer needs this rank any more.
    pub fn finalize(&self) -> Result<()> {
        // SAFETY: the handle is valid, and finalizing does not free it.
        unsafe { call!(self.api, ncclCommFinalize(self.handle)) }
    }

    /// Destroys the communicator if it `is_finalized`, and else aborts it. Either call can block, so it
    /// runs on a thread of its own, and this waits no longer than `patience`.
    pub fn end(self, is_finalized: bool, patience: Duration) {
        let end = if is_finalized { self.api.ncclCommDestroy } else { self.api.ncclCommAbort };
        let (handle, (ended, on_ended)) = (self.handle as usize, mpsc::channel());
        let device = self.device;
        thread::spawn(move || {
            // NCCL ends by selecting the device that the thread had. That of a new thread is the first visible
            // GPU, which would get a context of ours. A GPU too broken to enter still needs the abort.
            let _ = Context::enter(device);
            // SAFETY: `self` had the only copy of the handle and is consumed, so this is its last use.
            let status = unsafe { end(handle as Handle) };
            ended.send(status)
        });
        let _ = on_ended.recv_timeout(patience);
    }

    fn send(&self, stream: Stream, word: Type, span: Span, peer: usize) -> Result<()> {
        let count = words(span);
        let from = self.lend(span, count)?;
        // SAFETY: the handles are valid, and the buffer is held and has `count` words.
        unsafe { call!(self.api, ncclSend(from, count, word, peer as c_int, self.handle, stream.handle)) }
    }

    fn receive(&self, stream: Stream, word: Type, span: Span, peer: usize) -> Result<()> {
        let count = words(span);
        let to = self.lend(span, count)?;
        // SAFETY: the handles are valid, and the buffer is held and has `count` words.
        unsafe { call!(self.api, ncclRecv(to, count, word, peer as c_int, self.handle, stream.handle)) }
    }

    /// Sends and receives in one group run at once, so they cannot wait for each other.
    fn in_one_group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: the call takes no argument.
        unsafe { call!(self.api, ncclGroupStart()) }?;
        let called = calls();
        // SAFETY: this ends the group that this thread has just started.
        let ended = unsafe { call!(self.api, ncclGroupEnd()) };
        called.and(ended)
    }

    /// Holds the first `words` of a span until the communicator is next ready, and returns their pointer.
    fn lend(&self, span: Span, words: usize) -> Result<*mut c_void> {
        let held = span.hold_first(words.saturating_mul(WORD_BYTES))?;
        let pointer = held.pointer();
        self.pending().push(held);
        Ok(pointer)
    }

    fn pending(&self) -> MutexGuard<'_, Vec<HeldSpan>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn words(span: Span) -> usize {
    span.bytes() / WORD_BYTES
}
