//! What each port of one rail can do in the coming pass, and the pairs that have been booked for it.

use super::layout::{Layout, Port};
use super::table::{Planned, Reason};

/// A suspect's partner is chosen among this many free ports that are nearest to it.
const NEAREST_CANDIDATES: usize = 8;
/// A suspect meets this many partners, and then the same ones again. A partner that is good at one time and
/// bad at another shows that the fault does not lie in the way to that partner.
const PARTNERS: usize = 3;

/// From the least trusted to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// The node lacks the rail or is out of the search, or the port's trials fail. It gets no load but its own
    /// retests.
    Unusable,
    /// The port may be slow. It can load an uplink, but its figures say nothing of other parts.
    Suspected,
    /// The port has had a good pair, and a slow one that has yet to be explained.
    Weak,
    Full,
}

pub(super) enum Partner {
    Chosen(Port),
    /// The suitable ones are all needed elsewhere in this pass.
    Later,
    Nobody,
}

#[derive(Debug, Clone)]
pub(crate) struct Bookings {
    trust: Vec<Trust>,
    is_free: Vec<bool>,
    pub pairs: Vec<Planned>,
}

impl Bookings {
    pub(super) fn new(trust: Vec<Trust>, is_free: Vec<bool>) -> Self {
        Self { trust, is_free, pairs: Vec::new() }
    }

    pub(crate) fn trust(&self, port: Port) -> Trust {
        self.trust[port.0]
    }

    pub(crate) fn is_free(&self, port: Port) -> bool {
        self.is_free[port.0]
    }

    pub(crate) fn is_a_free_witness(&self, port: Port) -> bool {
        self.is_free(port) && self.trust(port) == Trust::Full
    }

    /// Books the pair if both of its ports are free, and says whether it did.
    pub(crate) fn book(&mut self, ends: [Port; 2], reason: Reason) -> bool {
        let are_free = ends.iter().all(|&port| self.is_free(port));
        if are_free {
            for port in ends {
                self.is_free[port.0] = false;
            }
            self.pairs.push(Planned { ends, reason });
        }
        are_free
    }

    /// Chooses the next partner of a suspect that has met these. It is on the suspect's own leaf if that has a
    /// trusted port, since across leaves a slow uplink would be blamed on the suspect. `can_serve_outsiders`
    /// says whether a port may be the partner of one on another leaf.
    pub(super) fn partner_for(
        &self,
        layout: &Layout,
        suspect: Port,
        met: &[Port],
        can_serve_outsiders: impl Fn(Port) -> bool,
    ) -> Partner {
        let turn = met.len();
        for trust in [Trust::Full, Trust::Weak] {
            let is_trusted = |&port: &Port| {
                self.trust(port) == trust
                    && (!layout.crosses_leaves([suspect, port]) || can_serve_outsiders(port))
            };
            if layout.near(suspect, turn).any(|port| is_trusted(&port)) {
                return self.least_met(layout.near(suspect, turn).filter(is_trusted), met);
            }
        }
        let outsiders = || {
            layout
                .outside(suspect, turn)
                .filter(|&port| self.trust(port) == Trust::Full && can_serve_outsiders(port))
        };
        if outsiders().next().is_none() { Partner::Nobody } else { self.least_met(outsiders(), met) }
    }

    fn least_met(&self, candidates: impl Iterator<Item = Port>, met: &[Port]) -> Partner {
        let times_met = |port: &Port| met.iter().filter(|other| *other == port).count();
        let has_met_enough =
            met.iter().enumerate().filter(|&(at, port)| !met[..at].contains(port)).count() >= PARTNERS;
        let nearest = candidates.filter(|&port| self.is_free(port)).take(NEAREST_CANDIDATES);
        nearest
            .min_by_key(|port| (has_met_enough && times_met(port) == 0, times_met(port)))
            .map_or(Partner::Later, Partner::Chosen)
    }
}
