//! The counters of a network port that a rank reads, and what each says.
//!
//! An RDMA port's names and widths are those of the Linux drivers: `core/sysfs.c`, mlx5, bnxt_re and rxe.

use crate::metric::{ERROR_COUNTERS, PORT_COUNTERS, RETRANSMITS};

/// Each of these counts a time that a port went back and sent packets again. Their sum is its `retransmits`.
pub const RESENT: [&str; 6] = [
    "packet_seq_err",
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "seq_err_naks_rcvd",
    "to_retransmits",
    "completer_retry_err",
];

/// These grow when packets are lost, at both ends of the path, so they are evidence and never a verdict.
pub const LOSS_COUNTERS: [&str; 11] = [
    "packet_seq_err",
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "out_of_sequence",
    "duplicate_request",
    "seq_err_naks_rcvd",
    "to_retransmits",
    "completer_retry_err",
    "retry_exceeded_err",
    "rcvd_seq_err",
    "out_of_seq_request",
];

/// These are Broadcom's names for CNPs and ECN marks.
const FURTHER_CONGESTION: [&str; 4] = ["tx_cnp_pkts", "np_cnp_pkts", "rx_cnp_pkts", "rx_ecn_marked_pkts"];

/// These are the pause frames of a RoCE port, over all priorities.
pub const PAUSES_RECEIVED: &str = "pauses_received";
pub const PAUSES_SENT: &str = "pauses_sent";

/// A rank reports a counter that has stopped at its greatest value under its name with this ending.
const SATURATED: &str = "_saturated";

/// Returns the name of every counter, each once.
pub fn all() -> impl Iterator<Item = &'static str> {
    let congestion = PORT_COUNTERS.map(|(_, name)| name);
    let further = LOSS_COUNTERS.into_iter().filter(move |name| !congestion.contains(name));
    [RETRANSMITS]
        .into_iter()
        .chain(congestion)
        .chain(ERROR_COUNTERS)
        .chain(further)
        .chain(FURTHER_CONGESTION)
        .chain([PAUSES_RECEIVED, PAUSES_SENT])
}

/// Returns the value at which one of InfiniBand's narrow counters stops, until someone clears it.
pub fn greatest_value(name: &str) -> Option<u64> {
    match name {
        "link_error_recovery" | "link_downed" => Some(u8::MAX.into()),
        "symbol_error" | "port_rcv_errors" | "port_xmit_discards" => Some(u16::MAX.into()),
        "port_xmit_wait" => Some(u32::MAX.into()),
        _ => None,
    }
}

/// Returns the key that says of this counter that it is saturated.
pub fn saturation_key(name: &str) -> String {
    format!("{name}{SATURATED}")
}

/// Returns the counter that the key says is saturated, if it is such a key.
pub fn saturated_counter(key: &str) -> Option<&str> {
    key.strip_suffix(SATURATED)
}
