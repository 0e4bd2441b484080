//! One queue pair, which carries writes one way between this rank and one peer.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::verbs::VerbsSetting;

use crate::abi::{
    self, Path, QueuePairAttributes, QueuePairInitAttributes, ReceiveRequest, Segment, SendRequest,
};
use crate::address::Address;
use crate::library::{created, succeeded};
use crate::memory::AddressAndKey;
use crate::port::Port;
use crate::{Result, memlock, software_error};

/// One call posts at most this many requests, and rings the port's doorbell once for them.
pub(crate) const BATCH: usize = 16;
/// A message of the barrier has this size, and travels inside its request.
pub(crate) const MESSAGE_BYTES: usize = 16;
/// The id of a request has its channel in the upper half. A write has its own count in the lower.
pub(crate) const IS_A_RECEIVE: u64 = 1 << 63;
/// The field allows 7, but Soft-RoCE takes that to mean for ever.
const MOST_RETRIES: u8 = 6;
/// As a number of retries for a receiver that is not ready, 7 means for ever.
const RETRY_FOR_EVER: u8 = 7;
/// This code stands for 0.08 ms.
const RECEIVER_NOT_READY_PAUSE: u8 = 6;

/// One RDMA write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Write {
    pub from: AddressAndKey,
    pub to: AddressAndKey,
    pub bytes: u32,
    /// The receiver is told when this write, and so every earlier one, has arrived.
    pub notifies: bool,
    /// The sender will wait for this write's completion.
    pub is_awaited: bool,
}

/// The sizes of a channel's two queues.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Depths {
    pub writes: u32,
    pub receives: u32,
}

/// All counts of writes wrap.
pub(crate) struct Channel {
    port: Arc<Port>,
    pair: NonNull<abi::QueuePair>,
    id: u64,
    depths: Depths,
    pub peer: Option<Arc<Address>>,
    posted: u32,
    signalled: u32,
    pub completed: u32,
    /// This many of the peer's writes have arrived, and this many of those have been dealt with.
    pub arrived: u32,
    pub taken: u32,
    spent_receives: u32,
}

// SAFETY: a queue pair may be used from any thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for Channel {}

impl Channel {
    /// The completion queue must outlive the channel.
    pub(crate) fn new(
        port: &Arc<Port>,
        completions: NonNull<c_void>,
        index: usize,
        depths: Depths,
    ) -> Result<Self> {
        let mut shape = QueuePairInitAttributes {
            send_cq: completions.as_ptr(),
            recv_cq: completions.as_ptr(),
            max_send_wr: depths.writes,
            max_recv_wr: depths.receives.max(1),
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: MESSAGE_BYTES as u32,
            qp_type: abi::IBV_QPT_RC,
            ..QueuePairInitAttributes::default()
        };
        // SAFETY: the domain and the completion queue are open, and the shape is a local.
        let pair =
            created(unsafe { (port.device.library.ibv_create_qp)(port.device.domain.as_ptr(), &mut shape) })
                .map_err(|cause| {
                    memlock::explain(&format!("make a queue pair on {}", port.address.name), &cause)
                })?;
        let mut channel = Self {
            port: port.clone(),
            pair,
            id: (index as u64) << 32,
            depths,
            peer: None,
            posted: 0,
            signalled: 0,
            completed: 0,
            arrived: 0,
            taken: 0,
            spent_receives: depths.receives,
        };
        let attributes = QueuePairAttributes {
            qp_state: abi::IBV_QPS_INIT,
            pkey_index: port.pkey_index,
            port_num: port.number,
            qp_access_flags: abi::IBV_ACCESS_REMOTE_WRITE,
            ..QueuePairAttributes::default()
        };
        channel
            .modify(attributes, abi::IBV_QP_PKEY_INDEX | abi::IBV_QP_PORT | abi::IBV_QP_ACCESS_FLAGS)
            .map_err(|cause| {
                software_error(format!("cannot start a queue pair on {}: {cause}", port.address.name))
            })?;
        channel.replace_receives()?;
        Ok(channel)
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the queue pair lasts as long as this value.
        unsafe { self.pair.as_ref() }.qp_num
    }

    /// `start_psns` has the sequence number that this end starts at, and then the peer's.
    pub(crate) fn connect(
        &mut self,
        peer: &Arc<Address>,
        number: u32,
        start_psns: [u32; 2],
        timeout: u8,
    ) -> Result<()> {
        let port = self.port.clone();
        let setting = |name| port.settings.get(name).unwrap_or(0) as u8;
        let attributes = QueuePairAttributes {
            path_mtu: abi::IBV_MTU_256 + (port.address.mtu_bytes.min(peer.mtu_bytes) / 256).max(1).ilog2(),
            dest_qp_num: number,
            sq_psn: start_psns[0],
            rq_psn: start_psns[1],
            max_rd_atomic: 1,
            max_dest_rd_atomic: 1,
            min_rnr_timer: RECEIVER_NOT_READY_PAUSE,
            timeout,
            retry_cnt: MOST_RETRIES,
            rnr_retry: RETRY_FOR_EVER,
            ah_attr: Path {
                is_global: u8::from(port.needs_global_route || port.address.needs_global_route_to(peer)),
                dgid: abi::Gid(peer.gid.octets()),
                sgid_index: port.gid_index,
                hop_limit: u8::MAX,
                traffic_class: setting(VerbsSetting::TrafficClass),
                dlid: peer.lid,
                sl: setting(VerbsSetting::ServiceLevel),
                port_num: port.number,
                ..Path::default()
            },
            ..QueuePairAttributes::default()
        };
        let to_receive = abi::IBV_QP_AV
            | abi::IBV_QP_PATH_MTU
            | abi::IBV_QP_DEST_QPN
            | abi::IBV_QP_RQ_PSN
            | abi::IBV_QP_MAX_DEST_RD_ATOMIC
            | abi::IBV_QP_MIN_RNR_TIMER;
        let to_send = abi::IBV_QP_TIMEOUT
            | abi::IBV_QP_RETRY_CNT
            | abi::IBV_QP_RNR_RETRY
            | abi::IBV_QP_SQ_PSN
            | abi::IBV_QP_MAX_QP_RD_ATOMIC;
        self.peer = Some(peer.clone());
        // On RoCE the kernel looks the peer's MAC address up here, so a dead path shows at once.
        self.modify(QueuePairAttributes { qp_state: abi::IBV_QPS_RTR, ..attributes }, to_receive)
            .and_then(|()| {
                self.modify(QueuePairAttributes { qp_state: abi::IBV_QPS_RTS, ..attributes }, to_send)
            })
            .map_err(|cause| {
                let is_the_path = matches!(
                    cause.raw_os_error(),
                    Some(libc::ETIMEDOUT | libc::EHOSTUNREACH | libc::ENETUNREACH | libc::ENODATA)
                );
                let detail = format!(
                    "{} cannot connect to {} at {}: {cause}",
                    port.address.name,
                    peer.name,
                    peer.gid.to_canonical()
                );
                Fault::new(if is_the_path { FaultKind::Disconnected } else { FaultKind::Error }, detail)
            })
    }

    fn modify(&mut self, mut attributes: QueuePairAttributes, fields: c_uint) -> std::io::Result<()> {
        let (library, fields) = (self.port.device.library, (fields | abi::IBV_QP_STATE) as c_int);
        // SAFETY: the queue pair is ours, and the attributes are a local.
        succeeded(unsafe { (library.ibv_modify_qp)(self.pair.as_ptr(), &mut attributes, fields) })
    }

    pub(crate) fn in_flight(&self) -> u32 {
        self.posted.wrapping_sub(self.completed)
    }

    /// Returns how many writes the next call of `post` may take.
    pub(crate) fn room(&self) -> usize {
        ((self.depths.writes - self.in_flight()) as usize).min(BATCH)
    }

    pub(crate) fn has_arrival(&self) -> bool {
        self.arrived != self.taken
    }

    /// Posts the writes, for which there must be room. Only about one in each quarter of the queue is signalled.
    pub(crate) fn post(&mut self, writes: impl Iterator<Item = Write>) -> Result<()> {
        self.post_with_flags(writes, 0)
    }

    /// Posts a small message, whose bytes are copied before this returns.
    pub(crate) fn post_message(&mut self, message: [u8; MESSAGE_BYTES], to: AddressAndKey) -> Result<()> {
        let from = AddressAndKey { address: message.as_ptr() as u64, key: 0 };
        let write = Write { from, to, bytes: MESSAGE_BYTES as u32, notifies: true, is_awaited: true };
        self.post_with_flags([write].into_iter(), abi::IBV_SEND_INLINE)
    }

    fn post_with_flags(&mut self, writes: impl Iterator<Item = Write>, flags: c_uint) -> Result<()> {
        let (mut requests, mut segments) = ([SendRequest::default(); BATCH], [Segment::default(); BATCH]);
        let (requests, segments, mut count) = (requests.as_mut_ptr(), segments.as_mut_ptr(), 0);
        for write in writes.take(BATCH) {
            self.posted = self.posted.wrapping_add(1);
            let is_signalled =
                write.is_awaited || self.posted.wrapping_sub(self.signalled) >= self.depths.writes / 4;
            if is_signalled {
                self.signalled = self.posted;
            }
            // SAFETY: `count` is under `BATCH`, which is the length of both arrays.
            unsafe {
                *segments.add(count) =
                    Segment { addr: write.from.address, length: write.bytes, lkey: write.from.key };
                *requests.add(count) = SendRequest {
                    wr_id: self.id | u64::from(self.posted),
                    sg_list: segments.add(count),
                    num_sge: c_int::from(write.bytes > 0),
                    opcode: if write.notifies {
                        abi::IBV_WR_RDMA_WRITE_WITH_IMM
                    } else {
                        abi::IBV_WR_RDMA_WRITE
                    },
                    send_flags: if is_signalled { flags | abi::IBV_SEND_SIGNALED } else { flags },
                    imm_data: self.posted.to_be(),
                    remote_addr: write.to.address,
                    rkey: write.to.key,
                    ..SendRequest::default()
                };
                if count > 0 {
                    (*requests.add(count - 1)).next = requests.add(count);
                }
            }
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        // SAFETY: the requests are a chain of locals, and the port checks every address against its key.
        self.check_posted(unsafe {
            (self.port.device.operations().post_send)(self.pair.as_ptr(), requests, &mut null_mut())
        })
    }

    /// Takes note of a write that has notified us, and has used up one receive request for that.
    pub(crate) fn on_arrival(&mut self, immediate: u32) -> Result<()> {
        self.arrived = u32::from_be(immediate);
        self.spent_receives += 1;
        if self.spent_receives >= (self.depths.receives / 4).min(BATCH as u32) {
            self.replace_receives()
        } else {
            Ok(())
        }
    }

    /// The requests have no buffers, since the data goes where the sender says.
    fn replace_receives(&mut self) -> Result<()> {
        while self.spent_receives > 0 {
            let count = (self.spent_receives as usize).min(BATCH);
            let mut requests =
                [ReceiveRequest { wr_id: self.id | IS_A_RECEIVE, ..ReceiveRequest::default() }; BATCH];
            let first = requests.as_mut_ptr();
            // SAFETY: `count` is at most the array's length, and the chain is of locals.
            let status = unsafe {
                for index in 1..count {
                    (*first.add(index - 1)).next = first.add(index);
                }
                (self.port.device.operations().post_recv)(self.pair.as_ptr(), first, &mut null_mut())
            };
            self.check_posted(status)?;
            self.spent_receives -= count as u32;
        }
        Ok(())
    }

    /// Some drivers refuse requests once a connection has failed, so this may be the first news of that.
    fn check_posted(&self, status: c_int) -> Result<()> {
        succeeded(status).map_err(|cause| match &self.peer {
            Some(peer) => Fault::new(
                FaultKind::Disconnected,
                format!(
                    "the connection between {} and {} has broken: {cause}",
                    self.port.address.name, peer.name
                ),
            ),
            None => software_error(format!("{} refused a request: {cause}", self.port.address.name)),
        })
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: the queue pair is ours, and is not used again.
        unsafe { (self.port.device.library.ibv_destroy_qp)(self.pair.as_ptr()) };
    }
}
