//! The pause frames of a RoCE port. Only the network driver's own statistics have them, as `ethtool -S` shows.

use std::ffi::{CStr, c_char};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

// These are from `linux/ethtool.h`.
const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_GSTATS: u32 = 0x1d;
const ETH_SS_STATS: u32 = 1;
const ETH_GSTRING_LEN: usize = 32;
/// The kernel writes as many entries as the driver has, and refuses a number whose names take more than this.
/// So a buffer of this size is safe whatever the driver says, and only the pages that it writes cost anything.
const MOST_BYTES: usize = i32::MAX as usize;

/// Returns the pause frames that the interface has received and sent, if its driver counts them as mlx5 or bnxt does.
pub fn received_and_sent(interface: &str) -> Option<[u64; 2]> {
    count_pauses(&statistics(interface)?)
}

fn count_pauses(statistics: &[(String, u64)]) -> Option<[u64; 2]> {
    let total = |direction: &str| {
        let is_pause = |name: &str| {
            let name = name.strip_prefix(direction).unwrap_or_default().replace(char::is_numeric, "");
            ["global_pause", "prio_pause", "pfc_ena_frames_pri"].contains(&name.as_str())
        };
        statistics
            .iter()
            .filter(|(name, _)| is_pause(name))
            .map(|&(_, count)| count)
            .reduce(u64::wrapping_add)
    };
    Some([total("rx_")?, total("tx_")?])
}

/// Returns every statistic of the interface's driver, with its name.
pub fn statistics(interface: &str) -> Option<Vec<(String, u64)>> {
    let names = ask(interface, &[ETHTOOL_GSTRINGS, ETH_SS_STATS], ETH_GSTRING_LEN)?;
    let values = ask(interface, &[ETHTOOL_GSTATS], size_of::<u64>())?;
    let names = names
        .chunks(ETH_GSTRING_LEN)
        .map(|name| CStr::from_bytes_until_nul(name).unwrap_or_default().to_string_lossy().into_owned());
    let values = values.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
    (names.len() == values.len()).then(|| names.zip(values).collect())
}

/// Makes a request that starts with these words, and returns the entries of the answer. The kernel puts their
/// number into the word after the request, and the entries after that.
fn ask(interface: &str, request: &[u32], entry_bytes: usize) -> Option<Vec<u8>> {
    let socket = UnixDatagram::unbound().ok()?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (place, byte) in ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *place = byte as c_char;
    }
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
    // SAFETY: the mapping is new and private, it holds the longest answer, and it is not used after it is unmapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), MOST_BYTES, access, kind, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        let words = start.cast::<u32>();
        words.copy_from_nonoverlapping(request.as_ptr(), request.len());
        let mut call =
            libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: start.cast() } };
        let entries = (libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut call) == 0).then(|| {
            let count = *words.add(request.len()) as usize;
            std::slice::from_raw_parts(words.add(request.len() + 1).cast::<u8>(), count * entry_bytes)
                .to_vec()
        });
        libc::munmap(start, MOST_BYTES);
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_summed_over_priorities_and_their_durations_are_left_out() {
        let statistics = [
            ("rx_prio3_pause", 5),
            ("rx_prio3_pause_duration", 900),
            ("rx_global_pause", 2),
            ("tx_prio3_pause", 1),
        ];
        assert_eq!(count_pauses(&statistics.map(|(name, count)| (name.to_owned(), count))), Some([7, 1]));
        let of_bnxt = [("rx_pfc_ena_frames_pri3".into(), 4), ("tx_pfc_ena_frames_pri3".into(), 6)];
        assert_eq!(count_pauses(&of_bnxt), Some([4, 6]));
        assert_eq!(count_pauses(&[("rx_packets".into(), 9)]), None);
        assert_eq!(received_and_sent("no such interface at all"), None);
    }
}
