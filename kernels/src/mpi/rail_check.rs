//! A port's own counters show whether a trial's data went through it.
//!
//! A site's configuration can overrule our settings, and a library may fall back to TCP without a word. The
//! figure would then be another port's, and a slow one would be blamed on this.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::outcome::{Fault, RankEnd};
use fleetramp_model::units::show_size;

use super::software_error;
use crate::traffic::Communicator;

const CLASSES: &str = "/sys/class";
/// In one iteration of any collective, a node sends or receives at least half of the size. This share of the
/// size leaves room for nodes with unequal numbers of ranks.
const LEAST_SHARE: f64 = 0.25;
/// Some drivers update their counters only once a second.
const COUNTERS_LAG: Duration = Duration::from_millis(2500);
const POLL: Duration = Duration::from_millis(50);
/// InfiniBand counts data in words of this many bytes.
const WORD_BYTES: u64 = 4;

pub(super) struct RailCheck<'a> {
    rail: &'a Rail,
    bytes_before: u64,
}

impl<'a> RailCheck<'a> {
    /// All ranks have to call this together. It returns `None` if the port has no counters, or if the ranks share
    /// one network stack, which their data then never leaves.
    pub(super) fn begin(
        rail: Option<&'a Rail>,
        world: &mut impl Communicator,
    ) -> Result<Option<Self>, Fault> {
        let own = network_stack();
        let differs = world.greatest(own)? != own;
        let do_any_differ = world.greatest(differs.into())? > 0;
        let Some(rail) = rail.filter(|_| do_any_differ) else { return Ok(None) };
        Ok(bytes_through(Path::new(CLASSES), rail).map(|bytes_before| Self { rail, bytes_before }))
    }

    pub(super) fn finish(self, end: &RankEnd) -> Result<(), Fault> {
        let Some(figures) = end.traffic() else { return Ok(()) };
        let exchanged: f64 =
            figures.points.iter().map(|point| point.size_bytes as f64 * point.iterations as f64).sum();
        let (least, began) = ((exchanged * LEAST_SHARE) as u64, Instant::now());
        // A counter that someone has reset meanwhile shows nothing.
        let growth = || bytes_through(Path::new(CLASSES), self.rail)?.checked_sub(self.bytes_before);
        while let Some(carried) = growth().filter(|&carried| carried < least) {
            if began.elapsed() > COUNTERS_LAG {
                return Err(software_error(format!(
                    "MPI did not use {}, which carried {} of at least {}; look for a setting of the site's that \
                     chooses another port",
                    self.rail.name,
                    show_size(carried),
                    show_size(least)
                )));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

/// Returns a number that is the same only for processes in one network namespace of one machine.
fn network_stack() -> u64 {
    let mut hasher = DefaultHasher::new();
    (fs::read("/proc/sys/kernel/random/boot_id").ok(), fs::read_link("/proc/self/ns/net").ok())
        .hash(&mut hasher);
    hasher.finish()
}

/// Returns the bytes that the port has sent and received, if it counts them.
fn bytes_through(classes: &Path, rail: &Rail) -> Option<u64> {
    // Slingshot's files have the time of the reading after an `@`.
    let read = |folder: &Path, name: &str| {
        fs::read_to_string(folder.join(name)).ok()?.trim().split('@').next()?.parse::<u64>().ok()
    };
    let total = |folder: &Path, names: &[&str]| {
        names.iter().filter_map(|name| read(folder, name)).reduce(u64::wrapping_add)
    };
    if rail.kind != RailKind::Rdma {
        return total(&classes.join("net").join(&rail.name).join("statistics"), &["tx_bytes", "rx_bytes"]);
    }
    let Some((device, port)) = rail.name.split_once(':') else {
        let telemetry = classes.join("cxi").join(&rail.name).join("device/telemetry");
        return total(&telemetry, &["hni_sts_tx_ok_octets", "hni_sts_rx_ok_octets"]);
    };
    let port = classes.join("infiniband").join(device).join("ports").join(port);
    let words = ["counters/port_xmit_data", "counters/port_rcv_data"];
    // An old adapter's counters have 32 bits, and stop when they are full.
    if words.iter().any(|name| read(&port, name) == Some(u32::MAX.into())) {
        return None;
    }
    let of_the_driver = ["tx_bytes", "rx_bytes", "rdma_read_bytes", "rdma_write_bytes"];
    let in_words = total(&port, &words).map(|words| words.wrapping_mul(WORD_BYTES));
    in_words.or_else(|| total(&port.join("hw_counters"), &of_the_driver))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_port_counts_its_bytes_in_its_own_way() {
        let classes = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("infiniband/mlx5_0/ports/1/counters/port_xmit_data", "100\n"),
            ("infiniband/mlx5_0/ports/1/counters/port_rcv_data", "50\n"),
            ("infiniband/mthca0/ports/1/counters/port_xmit_data", "4294967295\n"),
            ("infiniband/rdmap79s0/ports/1/hw_counters/tx_bytes", "7\n"),
            ("cxi/cxi0/device/telemetry/hni_sts_rx_ok_octets", "900@1767225600.25\n"),
        ] {
            let path = classes.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let counted = ["mlx5_0:1", "mthca0:1", "rdmap79s0:1", "cxi0", "rxe0:1"].map(|name| {
            let (kind, port) = (RailKind::Rdma, Default::default());
            bytes_through(
                classes.path(),
                &Rail { name: name.into(), kind, address: None, rate_bits_per_s: None, port },
            )
        });
        assert_eq!(counted, [Some(600), None, Some(7), Some(900), None]);
    }
}
