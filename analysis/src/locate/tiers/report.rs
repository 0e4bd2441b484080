//! A tier's figures, and the leaves and pods that are short of bandwidth.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::result::{Culprit, CulpritKind, Tier, TierKind, Uplink};
use fleetramp_model::stats::{mean, median};
use fleetramp_model::text::{count, shortened};

use super::TierSearch;
use super::crossing::{Crossing, Flow, Side};
use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::scores::fabric_share;

/// A pod is blamed once it has been slow beside this many others, each of which has been fast beside a third.
const LEAST_PARTNERS: usize = 2;

impl TierSearch {
    /// Returns what the first turn gave. Where the topology has only leaves, it goes by the search's `uplinks`.
    pub(crate) fn figures(&self, fleet: &Fleet, uplinks: &[Uplink]) -> Option<Tier> {
        let (class, example) = (fleet.class(self.class), self.sides.first()?.first()?.first()?);
        let named = |rail| Some(fleet.rail(example, rail)?.name.clone());
        let rails: Vec<_> = self.references.iter().filter_map(|reference| named(reference.rail)).collect();
        let first_turn: Vec<_> = self.crossings.iter().filter(|crossing| crossing.turn == 0).collect();
        let (busbw, share, flows_in_each) = if first_turn.is_empty() {
            self.figures_of_uplinks(fleet, uplinks, &rails)?
        } else {
            let flows = || first_turn.iter().flat_map(|crossing| &crossing.flows);
            let mean_of = |figure: fn(&Flow) -> f64| mean(&flows().map(figure).collect::<Vec<_>>());
            let most = first_turn.iter().map(|crossing| crossing.flows.len()).max()?;
            (mean_of(|flow| flow.busbw)?, mean_of(|flow| flow.share)?, most)
        };
        let ranks = self.group.trial(fleet, [example, example], 0)?.ranks.len();
        let senders = if fleet.plan.collective.sends_from_every_rank() { ranks / 2 } else { 1 };
        let bytes_per_s = busbw * fabric_share(fleet.plan.collective, ranks, ranks / 2) * senders as f64;
        let ports = self.sides.iter().flatten().map(Vec::len).sum::<usize>() * rails.len();
        Some(Tier {
            uplinks_of: self.kind,
            class: class.name.clone(),
            rails,
            nodes_in_each: self.full_load,
            flows_in_each,
            bisection_bytes_per_s: bytes_per_s * ports as f64 / 2.0,
            oversubscription: Some(share.recip()).filter(|ratio| ratio.is_finite())?,
        })
    }

    /// Returns the typical uplink's mean flow, the same as a share of a pair inside a leaf, and its flows.
    fn figures_of_uplinks(
        &self,
        fleet: &Fleet,
        uplinks: &[Uplink],
        rails: &[String],
    ) -> Option<(f64, f64, usize)> {
        let nodes = fleet.class(self.class).nodes.iter().filter(|_| self.kind == TierKind::Leaf);
        let leaves: BTreeSet<_> =
            nodes.flat_map(|node| fleet.leaves(node)).map(|leaf| fleet.leaf_name(leaf)).collect();
        let own: Vec<_> = uplinks
            .iter()
            .filter(|uplink| rails.contains(&uplink.rail) && leaves.contains(uplink.leaf.as_str()))
            .collect();
        let busbw = median(&own.iter().map(|uplink| uplink.busbw_bytes_per_s).collect::<Vec<_>>())?;
        let inside = median(&self.references.iter().map(|reference| reference.goodput).collect::<Vec<_>>())?;
        Some((
            busbw,
            busbw / inside,
            own.iter().filter(|uplink| uplink.leaf == own[0].leaf).map(|uplink| uplink.flows).sum(),
        ))
    }

    pub(crate) fn report(&self, fleet: &Fleet, evidence: &mut Evidence) {
        let slow_pods =
            if self.compares_means { self.report_slow_pods(fleet, evidence) } else { BTreeSet::new() };
        let mut by_pod: BTreeMap<_, Vec<(Side, Flow)>> = BTreeMap::new();
        for (side, flow) in self.lone_flows.iter().flat_map(|lone_flows| lone_flows.confirmed()) {
            if !flow.sides.iter().any(|side| slow_pods.contains(side)) {
                by_pod.entry(side.parent(fleet)).or_default().push((side, flow));
            }
        }
        for (pod, found) in by_pod {
            let all: BTreeSet<_> = self
                .crossings
                .iter()
                .flat_map(|crossing| crossing.sides)
                .filter(|side| side.parent(fleet) == pod)
                .collect();
            if 2 * found.len() > all.len() {
                self.report_shared_loss(fleet, evidence, &found);
                continue;
            }
            for (side, flow) in &found {
                let message = format!(
                    "{} {}",
                    self.slow_flows_in_words(side.name(fleet), &[*side]),
                    lone_flow_in_words(flow)
                );
                let (kind, code) = kind_and_code(*side);
                let culprit = Culprit::new(kind, side.name(fleet).into(), side.nodes(fleet), code, &message);
                evidence.findings.blame_fabric(Status::Warn, Culprit { in_traffic: true, ..culprit });
            }
        }
    }

    /// Where most sides have slow flows, no one of them is the cause.
    fn report_shared_loss(&self, fleet: &Fleet, evidence: &mut Evidence, found: &[(Side, Flow)]) {
        let sides: Vec<_> = found.iter().map(|&(side, _)| side).collect();
        let names = shortened(&sides.iter().map(|side| side.name(fleet)).collect::<Vec<_>>().join(", "), 120);
        let message = format!(
            "{} The cause lies between them or above them. {}",
            self.slow_flows_in_words(&names, &sides),
            lone_flow_in_words(&found[0].1)
        );
        let (kind, code) = kind_and_code(sides[0]);
        let culprit = Culprit::new(kind, names, Vec::new(), code, &message);
        evidence.findings.blame_fabric(Status::Warn, Culprit { in_traffic: true, ..culprit });
    }

    fn slow_flows_in_words(&self, name: &str, sides: &[Side]) -> String {
        let own = || {
            self.crossings.iter().filter(|crossing| crossing.sides.iter().any(|side| sides.contains(side)))
        };
        let (slow, all): (usize, usize) = (
            own().map(|crossing| crossing.slow_flows).sum(),
            own().map(|crossing| crossing.flows.len()).sum(),
        );
        let lost = |crossing: &Crossing| -> f64 {
            crossing.flows[..crossing.slow_flows]
                .iter()
                .map(|flow| 1.0 - flow.share / crossing.usual_share)
                .sum()
        };
        let missing_pct = 100.0 * own().map(lost).sum::<f64>() / all as f64;
        format!(
            "Of the flows that left {name}, {slow} of {all} were slow, so {missing_pct:.1}% of the bandwidth is missing."
        )
    }

    /// Blames each pod that was slow beside healthy ones, lists the healthy ones, and returns the first kind.
    fn report_slow_pods(&self, fleet: &Fleet, evidence: &mut Evidence) -> BTreeSet<Side> {
        let (slow, fast): (Vec<_>, Vec<_>) = self.comparable().partition(|crossing| self.is_slow(crossing));
        let (Some(best), true) = (self.best(), slow.len() + fast.len() > 1) else { return BTreeSet::new() };
        let healthy: BTreeSet<_> = fast.iter().flat_map(|crossing| crossing.sides).collect();
        evidence.fabric.record_healthy_pods(healthy.iter().map(|side| side.name(fleet).to_owned()));
        let mut beside_healthy: BTreeMap<Side, BTreeMap<Side, f64>> = BTreeMap::new();
        for crossing in slow {
            for [side, partner] in [crossing.sides, [crossing.sides[1], crossing.sides[0]]] {
                if !healthy.contains(&side) {
                    let partners = beside_healthy.entry(side).or_default();
                    partners.extend(
                        healthy
                            .contains(&partner)
                            .then(|| (partner, crossing.mean_share() / best.mean_share())),
                    );
                }
            }
        }
        for (side, partners) in &beside_healthy {
            let (name, share) = (side.name(fleet), mean(&partners.values().copied().collect::<Vec<_>>()));
            let (status, message) = match share {
                Some(share) if evidence.fabric.has_followed_routes() => (
                    Status::Warn,
                    format!(
                        "The uplink of {name} lacks {:.0}% of its bandwidth under full load, although none of its cables \
                         is slow. Look for cables that are down, and for routes that collide.",
                        100.0 * (1.0 - share)
                    ),
                ),
                Some(share) if partners.len() >= LEAST_PARTNERS => (
                    Status::Fail,
                    format!(
                        "The uplink of {name} was slow against {}, and {:.0}% of its bandwidth is missing.",
                        count(partners.len(), "healthy pod"),
                        100.0 * (1.0 - share)
                    ),
                ),
                Some(_) | None => (
                    Status::Warn,
                    format!("The uplink of {name} was slow, but beside too few healthy pods to blame it."),
                ),
            };
            let culprit =
                Culprit::new(CulpritKind::Pod, name.into(), side.nodes(fleet), Code::SlowPod, &message);
            if status == Status::Fail {
                evidence.fabric.mark_behind_a_culprit(&culprit.nodes);
            }
            let share_of_peers_pct = share.map(|share| 100.0 * share);
            evidence
                .findings
                .blame_fabric(status, Culprit { in_traffic: true, share_of_peers_pct, ..culprit });
        }
        beside_healthy.into_keys().collect()
    }
}

fn kind_and_code(side: Side) -> (CulpritKind, Code) {
    match side {
        Side::Leaf(_) => (CulpritKind::Uplink, Code::SlowUplink),
        Side::Pod(_) => (CulpritKind::Pod, Code::SlowPod),
    }
}

fn lone_flow_in_words(flow: &Flow) -> String {
    format!(
        "The pair {} gets {:.0}% even by itself, so collisions are not the cause. With current --routes, the search can \
         name the cable.",
        fold(&flow.nodes),
        100.0 * flow.share
    )
}
