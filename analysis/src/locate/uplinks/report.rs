//! What the search among the uplinks has found.

use fleetramp_model::name::NodeName;
use fleetramp_model::result::Uplink;

use super::UplinkSearch;
use super::crossing::Crossing;
use super::sides::Side;
use crate::evidence::SlowFabric;
use crate::fleet::{Fleet, LeafId};
use crate::locate::Doubt;
use crate::locate::one_against_many::Member;
use crate::locate::ports::{Port, RailSearch};
use crate::retest::{Decided, RetestRecord, Ruling};

/// A typical crossing of two healthy leaves on one rail.
pub(crate) struct HealthyCrossing {
    /// These are the pairs of nodes of a full load.
    pub pairs: Vec<[Port; 2]>,
    pub busbw: f64,
}

impl UplinkSearch {
    /// Returns the rulings on one rail. A leaf is cleared if only a few of its ports were slow, and those are on
    /// another leaf.
    pub(crate) fn decided(&self, position: usize, search: &RailSearch) -> Vec<(Decided, Option<Doubt>)> {
        let rail = &self.rails[position];
        let mut all = self
            .single_flows
            .as_ref()
            .map(|single_flows| single_flows.decided(position, search))
            .unwrap_or_default();
        for (&side, case) in &rail.cases {
            let Some(mut ruling) = case.ruling else { continue };
            let [slow, fast] = rail.slow_and_fast_ports(&search.table, &self.sides, side);
            if let (Some(&one), Some(&other)) = (slow.first(), fast.first())
                && slow.len() < fast.len()
                && search.is_a_slow_path([one, other])
            {
                ruling = Ruling::Cleared;
            }
            let is_in_doubt = ruling.is_confirmed() && rail.has_uneven_flows(&search.table, side);
            let doubt = is_in_doubt
                .then(|| Doubt::UnevenFlows { nodes: search.table.layout.names(self.sides.ports(side)) });
            all.push((Decided { record: case.record.clone(), ruling }, doubt));
        }
        all
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = &RetestRecord> {
        let single = self.single_flows.iter().flat_map(|single_flows| &single_flows.rails);
        self.rails.iter().chain(single).flat_map(|rail| rail.cases.values()).map(|case| &case.record)
    }

    pub(crate) fn slow_fabric(&self, position: usize, search: &RailSearch) -> Vec<SlowFabric> {
        let searches = [self].into_iter().chain(self.single_flows.as_deref());
        searches.flat_map(|uplinks| uplinks.rails[position].slow_fabric(&search.table)).collect()
    }

    /// Returns what the best crossing on this rail gave as a share of a pair inside a leaf, if even that was slow.
    pub(crate) fn narrow_share(&self, position: usize) -> Option<f64> {
        Some(Some(&self.rails[position]).filter(|rail| rail.is_narrow)?.best()?.share_of_inside())
    }

    fn was_compared(&self, position: usize, side: Side) -> bool {
        let rail = &self.rails[position];
        rail.of_side(side).any(|crossing| rail.counts(&self.sides, crossing))
            || self.hubs.as_ref().is_some_and(|hubs| hubs.has_found_typical(Member(side.0)))
    }

    /// Returns a node of each leaf group whose uplink was loaded as much as its peers' were.
    pub(crate) fn compared_nodes<'a>(&self, nodes: &'a [NodeName]) -> Vec<&'a NodeName> {
        let compared = self
            .sides
            .all()
            .filter(|&side| (0..self.rails.len()).any(|position| self.was_compared(position, side)));
        compared.map(|side| &nodes[self.sides.ports(side)[0].0]).collect()
    }

    /// Returns the result's entry for each uplink that was compared on this rail.
    pub(crate) fn listed(&self, fleet: &Fleet, position: usize, search: &RailSearch) -> Vec<Uplink> {
        let (rail, layout) = (&self.rails[position], &search.table.layout);
        let entry = |side: Side| {
            let port = self.sides.ports(side)[0];
            let key = |crossing: &Crossing| (rail.counts(&self.sides, crossing), crossing.busbw);
            let best = rail
                .of_side(side)
                .max_by(|a, b| key(a).0.cmp(&key(b).0).then(a.busbw.total_cmp(&b.busbw)))?;
            Some(Uplink {
                leaf: fleet.leaf_name(layout.leaf(port)?).into(),
                rail: fleet.rail(layout.node(port), layout.rail)?.name.clone(),
                flows: best.flow_count,
                busbw_bytes_per_s: best.busbw,
            })
        };
        self.sides.all().filter(|&side| self.was_compared(position, side)).filter_map(entry).collect()
    }

    pub(crate) fn healthy_crossing(&self, position: usize, search: &RailSearch) -> Option<HealthyCrossing> {
        let rail = &self.rails[position];
        let is_healthy = |side: &&Side| {
            rail.is_trusted(&search.table, &self.sides, **side)
                && self.sides.ports(**side).len() >= self.sides.full_load
        };
        let mut healthy = self.sides.large.iter().filter(is_healthy).map(|&side| self.sides.ports(side));
        let (near, far) = (healthy.next()?, healthy.next()?);
        let pairs =
            near.iter().zip(far).map(|(&near, &far)| [near, far]).take(self.sides.full_load).collect();
        Some(HealthyCrossing { pairs, busbw: rail.reference? })
    }

    /// Returns the leaves that carried more as hubs than most, by how much at least, on the rails where no uplink
    /// has been confirmed as slow.
    pub(crate) fn faster_leaves(&self, searches: &[RailSearch]) -> Vec<(LeafId, f64)> {
        let mut all = Vec::new();
        for (rail, search) in self.rails.iter().zip(searches) {
            if rail.is_narrow && !rail.may_be_slow_all_over()
                || rail.cases.values().any(|case| case.ruling.is_some_and(Ruling::is_confirmed))
            {
                continue;
            }
            let layout = &search.table.layout;
            for (_, member, factor) in
                self.hubs.iter().flat_map(|hubs| hubs.faster()).filter(|hub| hub.0 == layout.rail)
            {
                all.extend(layout.leaf(self.sides.ports(Side(member.0))[0]).map(|leaf| (leaf, factor)));
            }
        }
        all
    }
}
