//! The leaf groups that load each other's uplinks, and the flows between two of them.
//!
//! Every pairing of large sides has the same number of flows. So an uplink that is as oversubscribed as its
//! peers gives what they give, and is not blamed for the fabric's design.

use crate::locate::ports::{Bookings, Port, Table, Trust};

/// One side of a pairing. It is a leaf group, by its position among those that take part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Side(pub usize);

pub(super) type Pairing = [Side; 2];

#[derive(Debug)]
pub(super) struct Sides {
    ports: Vec<Vec<Port>>,
    /// A pairing has up to this many flows on each rail.
    pub full_load: usize,
    /// These sides have enough nodes for a full load, so they are each other's peers.
    pub large: Vec<Side>,
    pub small: Vec<Side>,
}

/// Says whether the port can load an uplink. One behind a slow switch would make its uplink look slow.
pub(crate) fn can_load(table: &Table, bookings: &Bookings, port: Port) -> bool {
    bookings.trust(port) > Trust::Unusable && !table.is_behind_a_slow_switch(port)
}

impl Sides {
    /// Takes the nodes of three or more leaf groups.
    pub(super) fn new(ports: Vec<Vec<Port>>) -> Self {
        // A few small leaves must not lighten the load on all the others.
        let mut sizes: Vec<_> = ports.iter().map(Vec::len).collect();
        sizes.sort_unstable();
        let third_largest = sizes[sizes.len().saturating_sub(3)];
        sizes.retain(|size| 2 * size >= third_largest);
        let full_load = sizes[(sizes.len() - 1) / 10];
        let (large, small) = (0..ports.len()).map(Side).partition(|side| ports[side.0].len() >= full_load);
        Self { ports, full_load, large, small }
    }

    /// Returns the same sides for pairings of one flow each, which every side is large enough for.
    pub(super) fn for_single_flows(&self) -> Self {
        Self { ports: self.ports.clone(), full_load: 1, large: self.all().collect(), small: Vec::new() }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Side> + use<> {
        (0..self.ports.len()).map(Side)
    }

    pub(super) fn ports(&self, side: Side) -> &[Port] {
        &self.ports[side.0]
    }

    pub(super) fn is_large(&self, side: Side) -> bool {
        self.small.binary_search(&side).is_err()
    }

    /// Returns the number of flows that the side could carry on this rail, up to a full load.
    pub(super) fn possible_load(&self, table: &Table, bookings: &Bookings, side: Side) -> usize {
        self.ports(side).iter().filter(|&&port| can_load(table, bookings, port)).count().min(self.full_load)
    }

    /// Says whether the side has a trusted port on this rail, so that its flows there could be judged.
    pub(super) fn can_be_judged(&self, table: &Table, bookings: &Bookings, side: Side) -> bool {
        self.ports(side)
            .iter()
            .any(|&port| can_load(table, bookings, port) && bookings.trust(port) == Trust::Full)
    }

    /// Returns the flows of a pairing on one rail, and the number that it would have if no port were needed
    /// elsewhere. Trusted ports meet each other, and the others only add to the load.
    pub(super) fn flows(
        &self,
        table: &Table,
        bookings: &Bookings,
        pairing: Pairing,
    ) -> (Vec<[Port; 2]>, usize) {
        let [mut near, mut far] = pairing.map(|side| {
            Vec::from_iter(self.ports(side).iter().copied().filter(|&port| can_load(table, bookings, port)))
        });
        let possible = near.len().min(far.len()).min(self.full_load);
        for ports in [&mut near, &mut far] {
            ports.retain(|&port| bookings.is_free(port));
            ports.sort_by_key(|&port| bookings.trust(port) != Trust::Full);
        }
        let flows = near.into_iter().zip(far).map(<[Port; 2]>::from).take(self.full_load);
        (flows.filter(|&ends| table.layout.crosses_leaves(ends)).collect(), possible)
    }
}
