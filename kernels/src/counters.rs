//! The counters that show congestion and errors on a rank's rail.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fleetramp_model::counter::{self, PAUSES_RECEIVED, PAUSES_SENT, RESENT};
use fleetramp_model::inventory::{Rail, RailKind};
use fleetramp_model::metric::{ERROR_COUNTERS, RETRANSMITS};

/// A counter that cannot be read is absent.
#[derive(Default)]
pub(crate) struct Counters {
    totals: BTreeMap<&'static str, u64>,
    /// These have stopped at their greatest value, on at least one port.
    saturated: Vec<&'static str>,
}

impl Counters {
    /// An RDMA rail's are summed over its ports. TCP's is the whole node's.
    pub(crate) fn read(rail: &Rail) -> Self {
        if rail.kind == RailKind::Rdma {
            return Self::of_rdma_ports("/sys/class/infiniband".as_ref(), &rail.name);
        }
        let (interface, snmp) =
            (Path::new("/sys/class/net").join(&rail.name), fs::read_to_string("/proc/net/snmp"));
        let errors = ERROR_COUNTERS.into_iter().filter_map(|name| {
            Some((
                name,
                ["statistics", "."]
                    .into_iter()
                    .find_map(|folder| number(&interface.join(folder).join(name)))?,
            ))
        });
        let resent = retransmits(&snmp.unwrap_or_default()).map(|total| (RETRANSMITS, total));
        Self { totals: errors.chain(resent).collect(), saturated: Vec::new() }
    }

    fn of_rdma_ports(devices: &Path, ports: &str) -> Self {
        let ports = ports.split(',').filter_map(|port| port.split_once(':'));
        let each: Vec<_> = ports
            .map(|(device, port)| of_rdma_port(&devices.join(device).join("ports").join(port)))
            .collect();
        let mut all = Self::default();
        for name in counter::all() {
            let values: Option<Vec<u64>> = each.iter().map(|port| port.get(name).copied()).collect();
            let Some(values) = values.filter(|values| !values.is_empty()) else { continue };
            if counter::greatest_value(name).is_some_and(|greatest| values.contains(&greatest)) {
                all.saturated.push(name);
            }
            all.totals.insert(name, values.into_iter().fold(0, u64::wrapping_add));
        }
        all
    }

    /// Returns each counter's growth. A counter that has been reset meanwhile is left out. A saturated one is
    /// said to be so, and its growth is left out unless it has some, since none would be a false figure.
    pub(crate) fn since(self, before: &Self) -> BTreeMap<String, u64> {
        let grown = |(&name, total): (&&str, &u64)| {
            let growth = total.checked_sub(*before.totals.get(name)?)?;
            (growth > 0 || !self.saturated.contains(&name)).then(|| (name.to_owned(), growth))
        };
        let saturated = self.saturated.iter().map(|name| (counter::saturation_key(name), 1));
        self.totals.iter().filter_map(grown).chain(saturated).collect()
    }
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn of_rdma_port(port: &Path) -> BTreeMap<&'static str, u64> {
    let read = |name| {
        ["counters", "hw_counters"].into_iter().find_map(|folder| number(&port.join(folder).join(name)))
    };
    let mut values: BTreeMap<_, _> = counter::all().filter_map(|name| Some((name, read(name)?))).collect();
    let resent = RESENT.iter().filter_map(|name| values.get(name).copied()).reduce(u64::wrapping_add);
    values.extend(resent.map(|total| (RETRANSMITS, total)));
    // The first GID of a RoCE port is on the network interface of the port itself, and not on a VLAN.
    let interface = fs::read_to_string(port.join("gid_attrs/ndevs/0")).ok();
    let pauses = interface.and_then(|name| fleetramp_verbs::pauses::received_and_sent(name.trim()));
    values.extend([PAUSES_RECEIVED, PAUSES_SENT].into_iter().zip(pauses.into_iter().flatten()));
    values
}

/// Each protocol has a line of names and then a line of values.
fn retransmits(snmp: &str) -> Option<u64> {
    let mut lines = snmp.lines().filter_map(|line| line.strip_prefix("Tcp:")).map(str::split_whitespace);
    lines.next()?.zip(lines.next()?).find(|(name, _)| *name == "RetransSegs")?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_files(files: &[(&str, u64)]) -> Counters {
        let devices = tempfile::tempdir().unwrap();
        for (name, value) in files {
            let path = devices.path().join("mlx5_0/ports/1").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{value}\n")).unwrap();
        }
        Counters::of_rdma_ports(devices.path(), "mlx5_0:1")
    }

    fn growth(before: &[(&str, u64)], after: &[(&str, u64)]) -> Vec<String> {
        of_files(after)
            .since(&of_files(before))
            .iter()
            .map(|(name, grown)| format!("{name} {grown}"))
            .collect()
    }

    #[test]
    fn a_counter_that_was_reset_or_is_new_gives_no_figure() {
        assert_eq!(retransmits("Ip: A\nIp: 1\nTcp: MaxConn RetransSegs InErrs\nTcp: -1 42 7\n"), Some(42));
        let before = [("counters/symbol_error", 5), ("counters/link_downed", 5)];
        let after =
            [("counters/symbol_error", 8), ("counters/link_downed", 1), ("hw_counters/np_cnp_sent", 9)];
        assert_eq!(growth(&before, &after), ["symbol_error 3"]);
    }

    #[test]
    fn a_saturated_counter_is_said_to_be_so_and_never_reads_as_quiet() {
        let before = [("counters/symbol_error", 65535), ("counters/link_downed", 250)];
        let after = [("counters/symbol_error", 65535), ("counters/link_downed", 255)];
        assert_eq!(
            growth(&before, &after),
            ["link_downed 5", "link_downed_saturated 1", "symbol_error_saturated 1"]
        );
    }

    #[test]
    fn a_ports_retransmits_are_those_after_a_gap_and_those_after_a_time_out() {
        let at =
            |count| [("hw_counters/packet_seq_err", count), ("hw_counters/local_ack_timeout_err", 2 * count)];
        assert_eq!(growth(&at(1), &at(4)), ["local_ack_timeout_err 6", "packet_seq_err 3", "retransmits 9"]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["Tcp: InSegs RetransSegs\nTcp: 10 4\n"], 2000, |text| _ = retransmits(text));
    }
}
