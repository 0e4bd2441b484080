//! NCCL, with a non-blocking communicator. It has no time-out of its own, so the caller polls.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{
    ncclComm_t as Handle, ncclConfig_t, ncclDataType_t as Type, ncclRedOp_t as Operation, ncclResult_t,
    ncclUniqueId,
};
use fleetramp_model::outcome::FaultKind;
use fleetramp_model::workload::Collective;

use crate::cuda::{Context, Span, Stream};
use crate::error::{Error, Result};
use crate::ffi::{call, raw, table, text};

/// What a "system error" names when the cause is the node's set-up, and not a link.
const OF_THE_SET_UP: [&str; 7] = [
    "libnvidia-ml",
    "/dev/shm",
    "shared memory",
    "ibv_reg_mr",
    "Cannot allocate memory",
    "Permission denied",
    "IMEX",
];
const IN_PROGRESS: c_int = ncclResult_t::ncclInProgress as c_int;

table! {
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
        let of_links =
            [ncclResult_t::ncclSystemError, ncclResult_t::ncclRemoteError, ncclResult_t::ncclTimeout];
        let (name, detail) =
            (text(raw!(self, ncclGetErrorString(status))), text(raw!(self, ncclGetLastError(null_mut()))));
        let is_of_a_link = of_links.iter().any(|&result| result as c_int == status)
            && !OF_THE_SET_UP.iter().any(|cause| detail.contains(cause));
        Err(Error {
            kind: if is_of_a_link { FaultKind::Disconnected } else { FaultKind::Error },
            message: format!("{function} gave \"{name}\" {detail}").trim_end().into(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Nccl(&'static Api);

/// After any call, nothing else may be done with it or its stream until [`Self::is_ready`].
pub struct Communicator {
    api: &'static Api,
    handle: Handle,
    rank: usize,
    ranks: usize,
}

impl Nccl {
    pub fn load(path: &Path) -> Result<Self> {
        Api::load(path).map(Self)
    }

    pub fn version(self) -> Result<[usize; 3]> {
        let mut code = 0;
        call!(self.0, ncclGetVersion(&mut code))?;
        // Up to 2.8, the minor version had one digit.
        let (code, major) = (code as usize, if code < 10_000 { 1000 } else { 10_000 });
        Ok([code / major, code % major / 100, code % 100])
    }

    /// In hex. It opens a listener in this process, which therefore has to be rank 0's.
    pub fn unique_id(self) -> Result<String> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        call!(self.0, ncclGetUniqueId(&mut id))?;
        Ok(id.internal.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn join(self, _current: Context, unique_id: &str, rank: usize, ranks: usize) -> Result<Communicator> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        for (at, byte) in id.internal.iter_mut().enumerate() {
            let read =
                unique_id.get(2 * at..2 * at + 2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            *byte = read.ok_or_else(|| Error::of_software("rank 0 sent no NCCL unique id"))? as c_char;
        }
        let (mut handle, mut config) = (null_mut(), non_blocking());
        call!(self.0, ncclCommInitRankConfig(&mut handle, ranks as c_int, id, rank as c_int, &mut config))?;
        Ok(Communicator { api: self.0, handle, rank, ranks })
    }
}

/// NCCL_CONFIG_INITIALIZER. A library reads as much of it as it knows.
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
    pub fn is_ready(&self) -> Result<bool> {
        let mut state = 0;
        call!(self.api, ncclCommGetAsyncError(self.handle, &mut state))?;
        self.api.check("NCCL", state).map(|()| state != IN_PROGRESS)
    }

    /// Over 32-bit words. The root of a broadcast is rank 0, which has no output, and the others no
    /// input. `sendrecv` sends to the next rank.
    pub fn queue(
        &self,
        stream: Stream,
        collective: Collective,
        are_floats: bool,
        input: Span,
        output: Span,
    ) -> Result<()> {
        let Self { api, handle, rank, ranks } = *self;
        let (word, sum, stream) = (
            if are_floats { Type::ncclFloat32 } else { Type::ncclUint32 },
            Operation::ncclSum,
            stream.handle,
        );
        let words = |span: Span| span.bytes() / size_of::<u32>();
        let (from, to) = (input.pointer(), output.pointer());
        let exchange = |next: usize, sent: Span, previous: usize, received: Span| {
            call!(api, ncclSend(sent.pointer(), words(sent), word, next as c_int, handle, stream))?;
            call!(api, ncclRecv(received.pointer(), words(received), word, previous as c_int, handle, stream))
        };
        let grouped = |calls: &dyn Fn() -> Result<()>| {
            call!(api, ncclGroupStart())?;
            calls().and(call!(api, ncclGroupEnd()))
        };
        match collective {
            Collective::AllReduce => {
                call!(api, ncclAllReduce(from, to, words(input), word, sum, handle, stream))
            }
            Collective::AllGather => call!(api, ncclAllGather(from, to, words(input), word, handle, stream)),
            Collective::ReduceScatter => {
                call!(api, ncclReduceScatter(from, to, words(output), word, sum, handle, stream))
            }
            Collective::Broadcast => {
                let own = if rank == 0 { input } else { output };
                call!(api, ncclBroadcast(own.pointer(), own.pointer(), words(own), word, 0, handle, stream))
            }
            // ncclAlltoAll needs 2.28, and is this inside.
            Collective::Alltoall => grouped(&|| {
                (0..ranks).try_for_each(|peer| {
                    exchange(peer, input.share(peer, ranks), peer, output.share(peer, ranks))
                })
            }),
            Collective::Sendrecv => {
                grouped(&|| exchange((rank + 1) % ranks, input, (rank + ranks - 1) % ranks, output))
            }
        }
    }

    /// Replaces one 64-bit word with the greatest of all ranks'.
    pub fn queue_greatest(&self, stream: Stream, word: Span) -> Result<()> {
        let word = word.part(0, size_of::<u64>()).pointer();
        call!(
            self.api,
            ncclAllReduce(word, word, 1, Type::ncclUint64, Operation::ncclMax, self.handle, stream.handle)
        )
    }

    /// Once it is ready again, no peer needs this rank any more.
    pub fn finalize(&self) -> Result<()> {
        call!(self.api, ncclCommFinalize(self.handle))
    }

    /// Destroys it, or aborts it unless it `is_finalized`. Either can block, so each gets `patience`.
    pub fn end(self, is_finalized: bool, patience: Duration) {
        let (api, handle, (ended, on_ended)) = (self.api, self.handle as usize, mpsc::channel());
        thread::spawn(move || {
            let handle = handle as Handle;
            ended.send(if is_finalized {
                raw!(api, ncclCommDestroy(handle))
            } else {
                raw!(api, ncclCommAbort(handle))
            })
        });
        let _ = on_ended.recv_timeout(patience);
    }
}
