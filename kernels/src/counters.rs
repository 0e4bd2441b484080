//! The counters that show congestion and errors on a rank's rail.

use std::collections::BTreeMap;
use std::fs;

use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::metric::{ERROR_COUNTERS, PORT_COUNTERS, RETRANSMITS};

/// A counter that cannot be read is absent.
#[derive(Default)]
pub(crate) struct Counters(BTreeMap<&'static str, u64>);

impl Counters {
    /// An RDMA rail's are summed over its ports. TCP's is the whole node's.
    pub(crate) fn read(rail: &Rail) -> Self {
        let number = |path: String| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
        let (of_rdma, of_ip) = ERROR_COUNTERS.split_at(4);
        if rail.kind != RailKind::Rdma {
            let snmp = fs::read_to_string("/proc/net/snmp").unwrap_or_default();
            let errors = of_ip.iter().filter_map(|&name| {
                let in_folder = |folder| number(format!("/sys/class/net/{}/{folder}/{name}", rail.name));
                Some((name, in_folder("statistics").or_else(|| in_folder("."))?))
            });
            return Self(errors.chain(retransmits(&snmp).map(|total| (RETRANSMITS, total))).collect());
        }
        let totals = PORT_COUNTERS
            .into_iter()
            .chain(of_rdma.iter().map(|&name| ("counters", name)))
            .filter_map(|(folder, name)| {
                let of_port = |port: &str| {
                    let (device, port) = port.split_once(':')?;
                    number(format!("/sys/class/infiniband/{device}/ports/{port}/{folder}/{name}"))
                };
                Some((
                    name,
                    rail.name.split(',').map(of_port).try_fold(0u64, |sum, own| sum.checked_add(own?))?,
                ))
            });
        Self(totals.collect())
    }

    /// Returns each counter's growth. A counter that has been reset meanwhile is left out.
    pub(crate) fn since(self, before: &Self) -> BTreeMap<String, u64> {
        let grown =
            |(name, total): (&str, u64)| Some((name.to_owned(), total.checked_sub(*before.0.get(name)?)?));
        self.0.into_iter().filter_map(grown).collect()
    }
}

/// Each protocol has a line of names and then a line of values.
fn retransmits(snmp: &str) -> Option<u64> {
    let mut lines = snmp.lines().filter_map(|line| line.strip_prefix("Tcp:")).map(str::split_whitespace);
    lines.next()?.zip(lines.next()?).find(|(name, _)| *name == "RetransSegs")?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_was_reset_or_is_new_gives_no_figure() {
        assert_eq!(retransmits("Ip: A\nIp: 1\nTcp: MaxConn RetransSegs InErrs\nTcp: -1 42 7\n"), Some(42));
        let (before, after) =
            (Counters([("a", 5), ("b", 5)].into()), Counters([("a", 8), ("b", 1), ("c", 9)].into()));
        assert_eq!(after.since(&before), [("a".to_owned(), 3)].into());
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["Tcp: InSegs RetransSegs\nTcp: 10 4\n"], 2000, |text| _ = retransmits(text));
    }
}
