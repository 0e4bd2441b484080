//! The search that follows a pair screen, on one group of rails.
//!
//! Each pass retests the suspects on every rail, loads the uplinks with the ports that those leave, and pairs
//! the rest as controls. The slow ports' cabling is checked last, once the slow parts of the fabric are known.

mod findings;
mod pass;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use fleetramp_model::name::NodeName;

pub(crate) use self::findings::CrossingExample;
use self::pass::Pass;
use super::across::{self, Across};
use super::one_against_many::OneAgainstMany;
use super::ports::{Port, RailSearch, Reason};
use super::{RailGroup, RailScreen};
use crate::evidence::{Evidence, Place, SlowFabric};
use crate::fleet::{Class, Fleet, LeafId, RailId};
use crate::judge::SEVERE_UNDER_SHARE;
use crate::retest::Part;

/// What a search looks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It looks for any slow link. If `doubts_the_majority`, nothing shows that the typical pair is as fast as it
    /// should be, so each port also runs against two others.
    Links { doubts_the_majority: bool },
    /// The screen's pairs crossed leaves and may be slow by design, so it only suspects paths.
    Paths,
}

/// What the ports that no retest needs do in a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Usual,
    /// They meet fresh partners, to find faults that come and go.
    Pairs,
    /// They load the uplinks again.
    Across,
}

#[derive(Debug)]
pub(crate) struct LinkSearch {
    /// These are the nodes of the screen, in leaf order.
    nodes: Arc<[NodeName]>,
    group: RailGroup,
    twice_over: Vec<RailGroup>,
    scope: Scope,
    /// There is one for each rail on which some pair gave a figure.
    rails: Vec<RailSearch>,
    /// This is chosen when the uplinks are first loaded.
    across: Option<Across>,
    needs_a_crossing: bool,
    /// The halves have met while retests kept some nodes from it.
    were_halves_short: bool,
    /// Most flows between the halves got only this share of what a pair inside a leaf gets.
    share_between_halves: Option<f64>,
    hubs: Option<OneAgainstMany>,
    /// Earlier searches have put these leaves in doubt, and found these slow parts.
    doubted_leaves: BTreeSet<LeafId>,
    known_fabric: Vec<(RailId, SlowFabric)>,
    /// These nodes' compute is slow too.
    slow_inside: BTreeSet<Port>,
    pass: Pass,
    /// Nothing could be planned in this many passes in a row.
    idle_passes: usize,
    is_done: bool,
}

impl LinkSearch {
    pub(crate) fn new(
        fleet: &Fleet,
        class: &Class,
        nodes: &[NodeName],
        group: &RailGroup,
        screens: &[RailScreen],
        scope: Scope,
    ) -> Self {
        let nodes: Arc<[NodeName]> = nodes.into();
        let reason = if scope == Scope::Paths { Reason::Crossing } else { Reason::Screen };
        let rails: Vec<_> = screens
            .iter()
            .filter_map(|screen| RailSearch::new(fleet, &nodes, screen, reason, screens.len()))
            .collect();
        Self {
            needs_a_crossing: scope != Scope::Paths && !group.is_all_rails_as_one() && !rails.is_empty(),
            nodes,
            group: group.clone(),
            twice_over: group.twice_over(class),
            scope,
            rails,
            across: None,
            were_halves_short: false,
            share_between_halves: None,
            hubs: None,
            doubted_leaves: BTreeSet::new(),
            known_fabric: Vec::new(),
            slow_inside: BTreeSet::new(),
            pass: Pass::default(),
            idle_passes: 0,
            is_done: false,
        }
    }

    /// Leaves out what earlier searches have dealt with, and makes suspects of what the screen points at.
    pub(crate) fn begin(&mut self, fleet: &Fleet, class: &Class, evidence: &Evidence) {
        self.known_fabric = evidence.fabric.slow_parts().to_vec();
        self.doubted_leaves = self
            .nodes
            .iter()
            .flat_map(|node| fleet.leaves(node))
            .filter(|&leaf| evidence.fabric.is_doubted(leaf))
            .collect();
        for search in &mut self.rails {
            let dealt_with: Vec<_> = (0..self.nodes.len())
                .map(Port)
                .filter(|&port| is_dealt_with(fleet, evidence, search, port, self.scope))
                .collect();
            search.leave_out(dealt_with);
            search.list_hosts(fleet, class, |node| evidence.is_out(fleet, node));
            if self.scope == Scope::Paths {
                across::suspect_slow_flows(search, true);
            } else {
                search.suspect_from_screen();
                search.suspect_from_all_pairs(|_| false);
            }
        }
    }

    pub(crate) fn nodes(&self) -> &[NodeName] {
        &self.nodes
    }

    pub(crate) fn has_links(&self) -> bool {
        !self.rails.is_empty()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.is_done
    }

    /// Takes nodes out of the search, because they are at fault as a whole or have dropped out.
    pub(crate) fn leave_out(&mut self, is_out: impl Fn(&NodeName) -> bool) {
        let ports = self.ports_where(is_out);
        for search in &mut self.rails {
            search.leave_out(ports.iter().copied());
        }
    }

    /// Notes the nodes whose compute is slow. If their links are slow too, the fabric is not the cause.
    pub(crate) fn note_slow_compute(&mut self, nodes: &HashSet<&NodeName>) {
        self.slow_inside = self.ports_where(|node| nodes.contains(node));
    }

    /// Says whether the next pass will load the uplinks, even if no link is a suspect.
    pub(crate) fn will_cross(&self, fleet: &Fleet) -> bool {
        let bookings: Vec<_> =
            self.rails.iter().map(|search| search.empty_bookings(&BTreeSet::new())).collect();
        self.needs_a_crossing
            && !matches!(
                Across::choose(fleet, &self.nodes, &self.rails, &bookings, &self.doubted_leaves),
                Across::Nothing
            )
    }

    /// Returns the nodes that have a port under retest.
    pub(crate) fn suspected_nodes(&self) -> HashSet<&NodeName> {
        self.rails.iter().flat_map(RailSearch::records).flat_map(|record| record.part.nodes()).collect()
    }

    fn ports_where(&self, holds: impl Fn(&NodeName) -> bool) -> BTreeSet<Port> {
        (0..self.nodes.len()).filter(|&position| holds(&self.nodes[position])).map(Port).collect()
    }
}

/// Says whether an earlier search has said all that there is to say of the port. One that has only had a warning
/// is searched again if its pairs fail or are severely slow.
fn is_dealt_with(fleet: &Fleet, evidence: &Evidence, search: &RailSearch, port: Port, scope: Scope) -> bool {
    let (table, rail) = (&search.table, search.table.layout.rail);
    let node = table.layout.node(port);
    if evidence.is_settled(node) {
        return true;
    }
    if rail == RailId::All || scope == Scope::Paths {
        return evidence.retests.has_an_uncleared_rail(node)
            || fleet.leaves(node).any(|leaf| evidence.fabric.is_doubted(leaf));
    }
    let is_slow_switch =
        |leaf| evidence.fabric.slow_parts().iter().any(|(_, part)| part.place == Place::Switch(leaf));
    let is_much_worse = table.of_port(port).all(|sample| {
        sample.failure.is_some()
            || (table.threshold.bottleneck().is_bound_by_cores() && sample.raw_share < SEVERE_UNDER_SHARE)
    });
    fleet.leaf(node, rail).is_some_and(is_slow_switch)
        || (evidence.retests.is_not_cleared(&Part::Rail(node.clone(), rail)) && !is_much_worse)
}
