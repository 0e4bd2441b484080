//! The channels that one thread drives, with the completion queue that they share.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fleetramp_model::outcome::{Fault, FaultKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::abi::{Completion, CompletionChannel, IBV_WC_SUCCESS};
use crate::causes::{History, likely_cause};
use crate::channel::{Channel, Depths, IS_A_RECEIVE, Write};
use crate::library::created;
use crate::memory::AddressAndKey;
use crate::port::Port;
use crate::{Result, memlock};

/// A thread polls for this long before it sleeps. On a link of 200 Mbit/s or more that has traffic, it never
/// sleeps, and so never pays for waking up.
const SPIN: Duration = Duration::from_millis(5);
const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// After this much silence a rank looks at its own port, and probes the peers that it waits for.
const PROBE_AFTER: Duration = Duration::from_secs(1);

/// What the threads of a rank, or the two ends of a loopback, know together.
#[derive(Default)]
pub(crate) struct Shared {
    /// One of them has failed, so the others need not wait.
    pub has_failed: AtomicBool,
    pub has_met_peers: AtomicBool,
    pub has_carried_data: AtomicBool,
}

pub(crate) struct Queues {
    /// These are destroyed before the completion queue, since they are declared before it.
    pub channels: Vec<Channel>,
    completions: CompletionQueue,
    shared: Arc<Shared>,
    quiet_since: Option<Instant>,
    is_armed: bool,
}

struct CompletionQueue {
    port: Arc<Port>,
    events: NonNull<CompletionChannel>,
    queue: *mut c_void,
}

// SAFETY: a completion queue may be used from any thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for CompletionQueue {}

impl Queues {
    pub(crate) fn new(port: &Arc<Port>, depths: &[Depths], shared: &Arc<Shared>) -> Result<Self> {
        // When a connection fails, every request on it completes, signalled or not.
        let entries: u32 = depths.iter().map(|depths| depths.writes + depths.receives).sum();
        let (completions, queue) = CompletionQueue::new(port, entries).map_err(|cause| {
            memlock::explain(&format!("make a completion queue on {}", port.address.name), &cause)
        })?;
        let channels =
            depths.iter().enumerate().map(|(index, &depths)| Channel::new(port, queue, index, depths));
        Ok(Self {
            channels: channels.collect::<Result<_>>()?,
            completions,
            shared: shared.clone(),
            quiet_since: None,
            is_armed: false,
        })
    }

    /// Takes the completions that are there, and says whether there were any.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        let mut entries = [Completion::default(); 32];
        let CompletionQueue { port, queue, .. } = &self.completions;
        // SAFETY: the queue is open, and the port writes at most as many entries as the array has.
        let count = unsafe {
            (port.device.operations().poll_cq)(*queue, entries.len() as c_int, entries.as_mut_ptr())
        };
        let Ok(count) = usize::try_from(count) else {
            let detail =
                format!("the completion queue of {} has failed; see the kernel's log", port.address.name);
            return Err(Fault::new(FaultKind::Disconnected, detail));
        };
        for entry in &entries[..count] {
            let index = ((entry.wr_id & !IS_A_RECEIVE) >> 32) as usize;
            if entry.status != IBV_WC_SUCCESS {
                return Err(self.describe(entry, &self.channels[index]));
            } else if entry.wr_id & IS_A_RECEIVE == 0 {
                self.channels[index].completed = entry.wr_id as u32;
            } else {
                self.channels[index].on_arrival(entry.imm_data)?;
            }
        }
        if count > 0 {
            self.quiet_since = None;
        }
        Ok(count > 0)
    }

    /// Passes a little time when there is nothing to do. The caller then polls again.
    ///
    /// Only a sender learns that its peer is dead. So a rank that has long waited for these channels sends an
    /// empty write back over each, which fails if nobody is there.
    pub(crate) fn idle(&mut self, awaited: impl Iterator<Item = usize>) -> Result<()> {
        if self.shared.has_failed.load(Relaxed) {
            return Err(Fault::new(FaultKind::Aborted, "another thread of the rank failed"));
        }
        let quiet = self.quiet_since.get_or_insert_with(Instant::now).elapsed();
        if quiet < SPIN {
            std::hint::spin_loop();
        } else if quiet >= PROBE_AFTER {
            self.quiet_since = None;
            self.completions.port.check_is_active()?;
            let probe = Write {
                from: AddressAndKey::default(),
                to: AddressAndKey::default(),
                bytes: 0,
                notifies: false,
                is_awaited: true,
            };
            for index in awaited {
                if self.channels[index].in_flight() == 0 {
                    self.channels[index].post([probe].into_iter())?;
                }
            }
        } else if self.is_armed {
            self.is_armed = !self.completions.nap();
        } else {
            // A completion from before this call raises no event, which is why the caller polls once more.
            self.is_armed = self.completions.arm();
        }
        Ok(())
    }

    fn describe(&self, entry: &Completion, channel: &Channel) -> Fault {
        let port = &self.completions.port;
        if let Err(own_port_is_down) = port.check_is_active() {
            return own_port_is_down;
        }
        let history = if self.shared.has_carried_data.load(Relaxed) {
            History::CarriedData
        } else if self.shared.has_met_peers.load(Relaxed) {
            History::OnlySmallMessages
        } else {
            History::NeverAnswered
        };
        let peer = channel.peer.as_deref().unwrap_or(&port.address);
        let detail = format!(
            "RDMA from {} to {} failed with \"{}\" (status {}, vendor error {:#x}): {}",
            port.address.name,
            peer.name,
            port.device.library.status_text(entry.status),
            entry.status,
            entry.vendor_err,
            likely_cause(entry.status, history, port.address.mtu_bytes.min(peer.mtu_bytes))
        );
        Fault::new(FaultKind::Disconnected, detail)
    }
}

impl CompletionQueue {
    fn new(port: &Arc<Port>, entries: u32) -> std::io::Result<(Self, NonNull<c_void>)> {
        let (library, context) = (port.device.library, port.device.context.as_ptr());
        // SAFETY: the context is open.
        let events = created(unsafe { (library.ibv_create_comp_channel)(context) })?;
        let mut own = Self { port: port.clone(), events, queue: null_mut() };
        // SAFETY: the context and the channel of events are open.
        own.queue =
            unsafe { (library.ibv_create_cq)(context, entries as c_int, null_mut(), events.as_ptr(), 0) };
        created(own.queue).map(|queue| (own, queue))
    }

    /// Asks for an event at the next completion, and says whether the port agreed.
    fn arm(&mut self) -> bool {
        // SAFETY: the queue is open.
        unsafe { (self.port.device.operations().req_notify_cq)(self.queue, 0) == 0 }
    }

    /// Sleeps for a while or until the event, and says whether that came.
    fn nap(&mut self) -> bool {
        // SAFETY: the channel of events, and so its file, lasts as long as this value.
        let file = unsafe { BorrowedFd::borrow_raw(self.events.as_ref().fd) };
        if poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&NAP)) != Ok(1) {
            return false;
        }
        let library = self.port.device.library;
        // SAFETY: an event is waiting, it is of the channel's only queue, and the pointers are to locals.
        unsafe {
            if (library.ibv_get_cq_event)(self.events.as_ptr(), &mut null_mut(), &mut null_mut()) == 0 {
                (library.ibv_ack_cq_events)(self.queue, 1);
            }
        }
        true
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        let library = self.port.device.library;
        // SAFETY: the queue pairs that used the queue are gone, and every event has been acknowledged.
        unsafe {
            if !self.queue.is_null() {
                (library.ibv_destroy_cq)(self.queue);
            }
            (library.ibv_destroy_comp_channel)(self.events.as_ptr());
        }
    }
}
