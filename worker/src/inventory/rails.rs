//! A node's network ports that are up: IP interfaces, and RDMA ports.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fleetramp_model::inventory::{Device, Port, Rail, RailKind};

use super::tree::Tree;

/// These drivers report a made-up speed, or one that the host does not promise.
const VIRTUAL_DRIVERS: [&str; 7] = ["virtio_net", "vmxnet3", "hv_netvsc", "vif", "ena", "gve", "e1000"];
/// A VLAN on a bridge on a bond is three deep.
const DEEPEST_STACK: usize = 5;
const ACTIVE: &str = "4: ACTIVE";

/// Returns each interface's address, and prefers IPv4.
pub(super) fn addresses() -> BTreeMap<String, IpAddr> {
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|interface| !interface.is_link_local());
    interfaces.sort_by_key(|interface| interface.ip().is_ipv6());
    interfaces.into_iter().rev().map(|interface| (interface.name.clone(), interface.ip())).collect()
}

/// `nccl_ports` is the site's `NCCL_IB_HCA`.
pub(super) fn find(tree: &Tree, addresses: &BTreeMap<String, IpAddr>, nccl_ports: Option<&str>) -> Vec<Rail> {
    // `eth0:1` is a second address of eth0.
    let is_up = |name: &str| {
        !name.contains(':') && tree.read(&format!("sys/class/net/{name}/carrier")).as_deref() != Some("0")
    };
    let interfaces = addresses.iter().filter(|(name, _)| is_up(name)).map(|(name, &address)| {
        let (kind, rate_bits_per_s) = if address.is_loopback() {
            (RailKind::Loopback, None)
        } else {
            port_under(tree, name, DEEPEST_STACK)
        };
        Rail { name: name.clone(), kind, address: Some(address), rate_bits_per_s, port: Port::default() }
    });
    interfaces.chain(rdma_ports(tree, nccl_ports)).chain(slingshot_ports(tree)).collect()
}

/// Records how near each rail is to each GPU. A GPU is nearer if it shares more PCI bridges with the NIC, and
/// then if it is on the NIC's NUMA node.
pub(super) fn place_on_the_bus(tree: &Tree, rails: &mut [Rail], devices: &[Device]) {
    for rail in rails {
        let class = match rail.kind {
            RailKind::Rdma if rail.name.contains(':') => "infiniband",
            RailKind::Rdma => "cxi",
            RailKind::Physical | RailKind::Virtual | RailKind::Software | RailKind::Loopback => "net",
        };
        let folder = format!("sys/class/{class}/{}/device", rail.name.split(':').next().unwrap_or_default());
        let Some(nic) = tree.real_path(&folder) else { continue };
        let nearness = |bus_id: &str| {
            let gpu = format!("sys/bus/pci/devices/{bus_id}");
            let shared = tree.real_path(&gpu).map_or(0, |path| {
                path.components().zip(nic.components()).take_while(|(a, b)| a == b).count()
            });
            (shared, tree.read(&format!("{gpu}/numa_node")) == tree.read(&format!("{folder}/numa_node")))
        };
        let mut gpus: Vec<_> = (0..)
            .zip(devices)
            .filter_map(|(index, device)| {
                Some((std::cmp::Reverse(nearness(&device.gpu.as_ref()?.bus_id)), index))
            })
            .collect();
        gpus.sort();
        // Two devices that share a root port, or more of their path than that, are behind one switch.
        let last_shared = gpus.first().and_then(|(nearness, _)| nic.iter().nth(nearness.0.0.checked_sub(1)?));
        rail.port.shares_a_switch_with_a_gpu =
            last_shared.is_some_and(|name| name.to_string_lossy().matches(':').count() == 2);
        read_pcie_link(tree, &folder, &mut rail.port);
        rail.port.equally_near = gpus.chunk_by(|a, b| a.0 == b.0).next().map(|nearest| nearest.len() as u32);
        rail.port.nearest_gpus = gpus.into_iter().map(|(_, index)| index).collect();
        rail.port.bus_id = tree.link_name(&folder).filter(|name| name.contains(':'));
    }
}

/// A virtual function has no link of its own, and gives its speed as `Unknown`.
fn read_pcie_link(tree: &Tree, folder: &str, port: &mut Port) {
    let number = |file| tree.read(&format!("{folder}/{file}"))?.split(' ').next()?.parse::<f64>().ok();
    let (Some(lanes @ 1.0..), Some(gigatransfers)) =
        (number("current_link_width"), number("current_link_speed"))
    else {
        return;
    };
    port.pcie_bits_per_s = Some((lanes * gigatransfers * 1e9) as u64);
    port.is_pcie_narrowed = number("max_link_width").is_some_and(|most| lanes < most);
}

/// Returns the best port under an interface. A bond's rate is one member's, which is all that a flow gets.
fn port_under(tree: &Tree, name: &str, depth: usize) -> (RailKind, Option<u64>) {
    let folder = format!("sys/class/net/{name}");
    if tree.exists(&format!("{folder}/device")) {
        let driver = tree.link_name(&format!("{folder}/device/driver")).unwrap_or_default();
        if VIRTUAL_DRIVERS.contains(&driver.as_str()) {
            return (RailKind::Virtual, None);
        }
        let megabits = tree.read(&format!("{folder}/speed")).and_then(|speed| speed.parse::<u64>().ok());
        return (RailKind::Physical, megabits.filter(|&speed| speed > 0).map(|speed| speed * 1_000_000));
    }
    if depth == 0 {
        return (RailKind::Software, None);
    }
    let entries = tree.list(&folder);
    let lower = entries.iter().filter_map(|entry| entry.strip_prefix("lower_"));
    let ports = lower.map(|lower| port_under(tree, lower, depth - 1));
    ports.min_by_key(|&(kind, rate)| (kind, std::cmp::Reverse(rate))).unwrap_or((RailKind::Software, None))
}

/// Says whether a list of `DEVICE[:PORT]` selects this port. The entries are prefixes unless the list starts
/// with `=`, and a `^` before that inverts the list.
fn is_in_nccl_list(list: &str, device: &str, port: &str) -> bool {
    let (is_inverted, is_exact) = (list.starts_with('^'), list.trim_start_matches('^').starts_with('='));
    let names = |entry: &str| {
        let mut parts = entry.trim().split(':');
        let name = parts.next().unwrap_or_default();
        (if is_exact { device == name } else { device.starts_with(name) })
            && parts.next().is_none_or(|own| own.is_empty() || own == port)
    };
    list.trim_start_matches(['^', '=']).split(',').filter(|entry| !entry.is_empty()).any(names) != is_inverted
}

/// Returns the active port of the adapter that this device is a virtual function of. The two are one cable. A guest
/// or a pod has only the virtual function, although a pod may see the adapter in /sys.
fn adapters_own_port(tree: &Tree, device: &str) -> Option<(String, String)> {
    let adapter = format!("sys/class/infiniband/{device}/device/physfn");
    let can_open = |folder: &str| {
        tree.list(&format!("{folder}/infiniband_verbs"))
            .iter()
            .any(|file| tree.exists(&format!("dev/infiniband/{file}")))
    };
    let names = tree.list(&format!("{adapter}/infiniband"));
    if names.is_empty() || (can_open(&format!("sys/class/infiniband/{device}/device")) && !can_open(&adapter))
    {
        return None;
    }
    let mut ports = tree.rdma_ports();
    ports
        .find(|(name, _, read)| names.contains(name) && read("state") == ACTIVE)
        .map(|(name, port, _)| (name, port))
}

/// Slingshot's adapters are not among the kernel's RDMA devices. Each has an interface that shows its link.
fn slingshot_ports(tree: &Tree) -> Vec<Rail> {
    let mut rails = Vec::new();
    for name in tree.list("sys/class/cxi") {
        let Some(interface) = tree.list(&format!("sys/class/cxi/{name}/device/net")).pop() else { continue };
        let is_virtual = tree.exists(&format!("sys/class/cxi/{name}/device/physfn"));
        if !is_virtual && tree.read(&format!("sys/class/net/{interface}/carrier")).as_deref() == Some("1") {
            let (_, rate_bits_per_s) = port_under(tree, &interface, 0);
            rails.push(Rail {
                name,
                kind: RailKind::Rdma,
                address: None,
                rate_bits_per_s,
                port: Port::default(),
            });
        }
    }
    rails
}

fn rdma_ports(tree: &Tree, nccl_ports: Option<&str>) -> Vec<Rail> {
    let mut rails = Vec::new();
    for (device, port, read) in tree.rdma_ports() {
        if read("state") == ACTIVE {
            let gigabits = read("rate").split(' ').next().and_then(|rate| rate.parse::<f64>().ok());
            // Soft-RoCE names the interface that it runs on as its parent, and its rate is made up.
            let is_software = tree.exists(&format!("sys/class/infiniband/{device}/parent"));
            // The kernel shows a speed that it does not know as SDR, which only InfiniBand really has.
            let is_unknown = read("rate").contains("SDR") && read("link_layer") != "InfiniBand";
            let rate_bits_per_s =
                gigabits.filter(|_| !is_software && !is_unknown).map(|rate| (rate * 1e9) as u64);
            let is_wanted =
                |device: &str, port: &str| nccl_ports.is_none_or(|list| is_in_nccl_list(list, device, port));
            let is_a_second_name =
                adapters_own_port(tree, &device).is_some_and(|(name, port)| is_wanted(&name, &port));
            rails.push(Rail {
                name: format!("{device}:{port}"),
                kind: RailKind::Rdma,
                address: None,
                rate_bits_per_s,
                port: Port {
                    // The first GID is the subnet's prefix and then the port's GUID.
                    guid: if read("link_layer") == "InfiniBand" {
                        read("gids/0").replace(':', "").get(16..32).map(|digits| format!("0x{digits}"))
                    } else {
                        None
                    },
                    is_ethernet: read("link_layer") == "Ethernet",
                    is_passed_over: is_a_second_name || !is_wanted(&device, &port),
                    ..Port::default()
                },
            });
        }
    }
    rails
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nccls_list_of_ports_reads_as_nccl_reads_it() {
        let lists = ["mlx5_1", "=mlx5_1", "^=mlx5_1", "mlx5_0,mlx5_10:2", "^mlx5"];
        assert_eq!(
            lists.map(|list| is_in_nccl_list(list, "mlx5_10", "1")),
            [true, false, true, false, false]
        );
    }

    #[test]
    fn a_port_knows_its_guid_and_the_gpu_behind_its_own_bridge() {
        let (_root, tree) = Tree::of(&[
            ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("sys/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand"),
            ("sys/class/infiniband/mlx5_0/ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:00aa:00b1"),
            ("sys/class/infiniband/mlx5_0/device", "->../../../devices/root/0:0:2/0:9"),
            ("sys/devices/root/0:0:2/0:9/current_link_width", "8"),
            ("sys/devices/root/0:0:2/0:9/max_link_width", "16"),
            ("sys/devices/root/0:0:2/0:9/current_link_speed", "32.0 GT/s PCIe"),
            ("sys/devices/root/b1/g0/class", ""),
            ("sys/devices/root/0:0:2/g1/class", ""),
            ("sys/bus/pci/devices/g0", "->../../../devices/root/b1/g0"),
            ("sys/bus/pci/devices/g1", "->../../../devices/root/0:0:2/g1"),
        ]);
        let gpu = |bus_id: &str| Device {
            kind: fleetramp_model::inventory::DeviceKind::Gpu,
            model: String::new(),
            cores: Vec::new(),
            gpu: Some(fleetramp_model::gpu::Gpu { bus_id: bus_id.into(), ..Default::default() }),
        };
        let mut rails = find(&tree, &BTreeMap::new(), None);
        place_on_the_bus(&tree, &mut rails, &["g0", "g1"].map(gpu));
        let Port { guid, bus_id, nearest_gpus, .. } = &rails[0].port;
        assert_eq!(
            (guid.as_deref(), bus_id.as_deref(), &nearest_gpus[..]),
            (Some("0x0002c90300aa00b1"), Some("0:9"), &[1, 0][..])
        );
        assert_eq!(rails[0].port.equally_near, Some(1));
        assert_eq!(
            (rails[0].port.pcie_bits_per_s, rails[0].port.is_pcie_narrowed),
            (Some(256_000_000_000), true)
        );
        assert!(rails[0].port.shares_a_switch_with_a_gpu);
        place_on_the_bus(&tree, &mut rails, &["g0", "g0"].map(gpu));
        assert!(!rails[0].port.shares_a_switch_with_a_gpu);
        assert_eq!(rails[0].port.equally_near, Some(2));
    }

    #[test]
    fn only_real_ports_have_a_rate() {
        let (_root, tree) = Tree::of(&[
            ("sys/class/net/bond0/lower_eno1", ""),
            ("sys/class/net/bond0/speed", "50000"),
            ("sys/class/net/eno1/device/driver", "->../ice"),
            ("sys/class/net/eno1/speed", "25000"),
            ("sys/class/net/down0/carrier", "0"),
            ("sys/class/net/ens3/device/driver", "->../virtio_net"),
            ("sys/class/net/ens3/speed", "-1"),
            ("sys/class/net/veth0/speed", "10000"),
            ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("sys/class/infiniband/mlx5_0/ports/1/rate", "400 Gb/sec (4X NDR)"),
            ("sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN"),
        ]);
        let addresses =
            ["bond0", "down0", "ens3", "veth0"].map(|name| (name.to_owned(), [192, 0, 2, 1].into()));
        let rails = find(&tree, &addresses.into(), None);
        let found: Vec<_> =
            rails.iter().map(|rail| (rail.name.as_str(), rail.kind, rail.rate_bits_per_s)).collect();
        let expected = [
            ("bond0", RailKind::Physical, Some(25_000_000_000)),
            ("ens3", RailKind::Virtual, None),
            ("veth0", RailKind::Software, None),
            ("mlx5_0:1", RailKind::Rdma, Some(400_000_000_000)),
        ];
        assert_eq!(found, expected);
    }

    fn rdma_rails(files: &[(&str, &str)]) -> Vec<(String, Option<u64>)> {
        let (_root, tree) = Tree::of(files);
        find(&tree, &BTreeMap::new(), None)
            .into_iter()
            .filter(|rail| !rail.port.is_passed_over)
            .map(|rail| (rail.name, rail.rate_bits_per_s))
            .collect()
    }

    #[test]
    fn a_virtual_function_is_a_rail_only_where_its_adapter_is_not_seen() {
        let virtual_function = [
            ("sys/class/infiniband/mlx5_2/ports/1/state", ACTIVE),
            ("sys/class/infiniband/mlx5_2/device/physfn/infiniband/mlx5_0/node_type", "1: CA"),
        ];
        let adapter = [("sys/class/infiniband/mlx5_0/ports/1/state", ACTIVE)];
        assert_eq!(rdma_rails(&[&virtual_function[..], &adapter].concat()), [("mlx5_0:1".into(), None)]);
        assert_eq!(rdma_rails(&virtual_function), [("mlx5_2:1".into(), None)]);
        let in_a_pod = [
            ("sys/class/infiniband/mlx5_2/device/infiniband_verbs/uverbs2/dev", ""),
            ("dev/infiniband/uverbs2", ""),
        ];
        assert!(
            rdma_rails(&[&virtual_function[..], &adapter, &in_a_pod].concat())
                .contains(&("mlx5_2:1".into(), None))
        );
    }

    #[test]
    fn slingshot_with_a_link_is_a_rail_and_a_speed_that_the_kernel_does_not_know_is_no_rate() {
        let found = rdma_rails(&[
            ("sys/class/cxi/cxi0/device/net/hsn1/mtu", "9000"),
            ("sys/class/cxi/cxi1/device/net/hsn0/mtu", "9000"),
            ("sys/class/net/hsn0/carrier", "0"),
            ("sys/class/net/hsn1/carrier", "1"),
            ("sys/class/net/hsn1/speed", "200000"),
            ("sys/class/net/hsn1/device/driver", "->../cxi_ss1"),
            ("sys/class/infiniband/roce0/ports/1/state", ACTIVE),
            ("sys/class/infiniband/roce0/ports/1/link_layer", "Ethernet"),
            ("sys/class/infiniband/roce0/ports/1/rate", "10 Gb/sec (4X SDR)"),
        ]);
        assert_eq!(found, [("roce0:1".into(), None), ("cxi0".into(), Some(200_000_000_000))]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["^=mlx5_0:1,mlx5_1"], 2000, |text| _ = is_in_nccl_list(text, "mlx5_0", "1"));
    }
}
