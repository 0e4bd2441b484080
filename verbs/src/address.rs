//! How a port is addressed: which of its GIDs and partitions it uses, and whether two ports can be connected.

use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

const FULL_MEMBER: u16 = 0x8000;

/// What a port's packets are. Of two that a port has, the earlier is preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Protocol {
    InfiniBand,
    RoceV2OnIpv4,
    RoceV2OnIpv6,
    RoceV2LinkLocal,
    RoceV1,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    /// Messages call the port by this name, such as `n7/mlx5_0:1`.
    pub name: String,
    pub protocol: Protocol,
    pub gid: Ipv6Addr,
    pub lid: u16,
    pub pkey: u16,
    pub mtu_bytes: u32,
}

impl Protocol {
    /// `kind` is the text of the GID's file in the port's `gid_attrs/types`.
    pub(crate) fn of_roce_gid(gid: Ipv6Addr, kind: &str) -> Self {
        if kind.trim() != "RoCE v2" {
            Self::RoceV1
        } else if gid.to_ipv4_mapped().is_some() {
            Self::RoceV2OnIpv4
        } else if gid.is_unicast_link_local() {
            Self::RoceV2LinkLocal
        } else {
            Self::RoceV2OnIpv6
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV2OnIpv4 => "RoCE v2 on IPv4",
            Self::RoceV2OnIpv6 => "RoCE v2 on IPv6",
            Self::RoceV2LinkLocal => "RoCE v2 on link-local IPv6",
            Self::RoceV1 => "RoCE v1",
        }
    }
}

/// Returns the index of the wanted partition or, by default, of the first that the port is a full member of.
/// Two limited members cannot talk to each other.
pub(crate) fn choose_pkey(table: &[u16], wanted: Option<u16>) -> Option<usize> {
    let partition = |key: u16| key & !FULL_MEMBER;
    let is_allowed =
        |key: u16| partition(key) != 0 && wanted.is_none_or(|wanted| partition(wanted) == partition(key));
    (0..table.len())
        .filter(|&index| is_allowed(table[index]))
        .min_by_key(|&index| table[index] & FULL_MEMBER == 0)
}

impl Address {
    /// Says why packets from this port could never be taken by the other, if that is so.
    pub(crate) fn mismatch(&self, other: &Self) -> Option<String> {
        let (own, theirs) = (&self.name, &other.name);
        if self.protocol != other.protocol {
            let (one, another) = (self.protocol.name(), other.protocol.name());
            Some(format!(
                "{own} uses {one} and {theirs} {another}; give both ports an address of one kind, or --set \
                 verbs:gid_index=N"
            ))
        } else if (self.pkey ^ other.pkey) & !FULL_MEMBER != 0 || (self.pkey | other.pkey) & FULL_MEMBER == 0
        {
            Some(format!(
                "{own} has the P_Key {:#06x} and {theirs} {:#06x}, which cannot talk to each other; choose a \
                 partition with --set verbs:pkey=KEY",
                self.pkey, other.pkey
            ))
        } else {
            None
        }
    }

    /// RoCE always needs the global header, and InfiniBand does between subnets.
    pub(crate) fn needs_global_route_to(&self, other: &Self) -> bool {
        self.protocol != Protocol::InfiniBand || self.gid.segments()[..4] != other.gid.segments()[..4]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_routable_gid_of_roce_v2_is_preferred() {
        let table = [
            ("fe80::1", "IB/RoCE v1"),
            ("fe80::1", "RoCE v2\n"),
            ("::ffff:10.0.0.1", "IB/RoCE v1"),
            ("fd00::1", "RoCE v2"),
            ("::ffff:10.0.0.1", "RoCE v2"),
        ];
        let best = |count| {
            (0..count).min_by_key(|&index: &usize| {
                Protocol::of_roce_gid(table[index].0.parse().unwrap(), table[index].1)
            })
        };
        assert_eq!([5, 4, 3, 1].map(best), [4, 3, 1, 0].map(Some));
    }

    #[test]
    fn a_full_membership_is_preferred_and_a_wanted_partition_has_to_be_there() {
        let table = [0x7fff, 0x0000, 0x8002, 0x0003];
        assert_eq!(
            [None, Some(0x8003), Some(2), Some(4)].map(|wanted| choose_pkey(&table, wanted)),
            [Some(2), Some(3), Some(2), None]
        );
    }

    #[test]
    fn ports_that_could_never_talk_are_told_apart_from_those_that_can() {
        let port = |protocol, pkey| Address {
            name: "p".into(),
            protocol,
            gid: Ipv6Addr::LOCALHOST,
            lid: 1,
            pkey,
            mtu_bytes: 4096,
        };
        let (full, limited) = (port(Protocol::InfiniBand, 0xffff), port(Protocol::InfiniBand, 0x7fff));
        assert_eq!(full.mismatch(&limited), None);
        assert!(limited.mismatch(&limited).unwrap().contains("verbs:pkey"));
        assert!(full.mismatch(&port(Protocol::InfiniBand, 0x8001)).is_some());
        assert!(full.mismatch(&port(Protocol::RoceV1, 0xffff)).unwrap().contains("verbs:gid_index"));
    }
}
