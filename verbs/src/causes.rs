//! What the status of a failed request most likely means.

use std::ffi::c_uint;

use crate::abi::{
    IBV_WC_BAD_RESP_ERR, IBV_WC_FATAL_ERR, IBV_WC_LOC_ACCESS_ERR, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_ACCESS_ERR,
    IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR, IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR,
    IBV_WC_WR_FLUSH_ERR,
};

/// What had come of a rank's traffic with the peer before the request failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum History {
    NeverAnswered,
    /// Only the small messages of the barrier had got through.
    OnlySmallMessages,
    CarriedData,
}

pub(crate) fn likely_cause(status: c_uint, history: History, mtu_bytes: u32) -> String {
    match status {
        IBV_WC_RETRY_EXC_ERR => match history {
            History::NeverAnswered => {
                "the peer never answered, so its port is down, or there is no route for this GID and partition"
            }
            History::OnlySmallMessages => {
                return format!(
                    "small packets got through and those of {mtu_bytes} bytes did not, so compare the MTU along \
                     the path"
                );
            }
            History::CarriedData => "the peer stopped answering, so a link went down or its rank has ended",
        },
        IBV_WC_RNR_RETRY_EXC_ERR => "the peer's rank has stopped taking messages",
        IBV_WC_LOC_PROT_ERR | IBV_WC_LOC_ACCESS_ERR => {
            "this port could not reach the memory, so look at the IOMMU and at PCIe's ACS"
        }
        IBV_WC_REM_ACCESS_ERR | IBV_WC_REM_OP_ERR => {
            "the peer's port could not reach its memory, so its rank has ended, or its IOMMU or PCIe is at fault"
        }
        IBV_WC_REM_INV_REQ_ERR | IBV_WC_BAD_RESP_ERR => "the two ports disagree on the MTU, or a packet was damaged",
        IBV_WC_WR_FLUSH_ERR | IBV_WC_FATAL_ERR => "the port closed the connection, so see the kernel's log",
        _ => "see the kernel's log on both nodes",
    }
    .into()
}
