//! Putting what the search among the cables has found into the evidence, for the person who will pull a cable.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::result::{Component, Culprit, CulpritKind};
use fleetramp_model::stats::median;
use fleetramp_model::text::{count, shortened};
use fleetramp_model::topology::{CableId, Hop, SwitchGraph, SwitchId};

use super::CableSearch;
use super::explain::{FabricPart, Suspect};
use super::flows::Flow;
use crate::evidence::Evidence;
use crate::fleet::Fleet;
use crate::judge::cables::{contradict_the_routes, narrowed_cables};

/// A search that cannot tell more sets of parts apart than this has found something that the routes do not show.
const MOST_UNRESOLVED: usize = 8;
/// One slow flow may be a freak.
const LEAST_FLOWS_TO_LIST: usize = 2;

impl CableSearch {
    pub(crate) fn report(&self, fleet: &Fleet, evidence: &mut Evidence) {
        let (graph, log) = (&fleet.switches, &self.log);
        let (confirmed, mut unresolved): (Vec<_>, Vec<_>) =
            self.explanation.suspects.iter().partition(|suspect| suspect.is_confirmed());
        unresolved.retain(|suspect| {
            suspect.flows.len() >= LEAST_FLOWS_TO_LIST && log.scale.is_lapse(self.typical_share(suspect))
        });
        let misplaced = self.endpoints.misplaced;
        if contradict_the_routes(misplaced, misplaced + self.endpoints.iter().len()) {
            let why = format!(
                "They send the traffic of {} to other switch ports than the topology has.",
                count(misplaced, "adapter")
            );
            return report_stale_routes(evidence, &why);
        } else if self.explanation.are_routes_stale {
            let (slow, all) = (self.explanation.contradictions, log.flows.len());
            return report_stale_routes(
                evidence,
                &format!("{slow} of {all} flows were slow on cables that other flows crossed at full speed."),
            );
        }

        if log.flows.is_empty() {
            return;
        }
        evidence.fabric.record_fast_cables(self.proven_cables(graph));
        let mut by_name: BTreeMap<_, Vec<&Suspect>> = BTreeMap::new();
        for suspect in confirmed {
            by_name.entry((kind_of(suspect.part), name_of(graph, suspect.part))).or_default().push(suspect);
        }
        for parallel in by_name.into_values() {
            self.blame(fleet, evidence, &parallel, Status::Fail);
        }
        for suspect in unresolved.iter().take(MOST_UNRESOLVED) {
            self.blame(fleet, evidence, &[suspect], Status::Warn);
        }
    }

    /// Returns the cables that have been fast beside something else, which is a pair inside a leaf or a flow that
    /// avoided the cable's upper switch. A lone pair is its own reference, and would clear any cable.
    fn proven_cables(&self, graph: &SwitchGraph) -> impl Iterator<Item = CableId> {
        let log = &self.log;
        let is_as_fast_as_inside = self.endpoints.has_a_pair_inside_a_leaf()
            && log.flows.iter().any(|flow| !log.scale.is_slow(flow.share_of_inside));
        let crosses = |flow: &Flow, switch| flow.route.hops.iter().any(|&hop| graph.to(hop) == switch);
        let narrowed: BTreeSet<_> =
            graph.switch_ids().flat_map(|switch| narrowed_cables(graph, switch)).collect();
        graph.cable_ids().filter(move |&cable| {
            log.has_been_fast(cable)
                && !narrowed.contains(&cable)
                && (is_as_fast_as_inside || log.flows.iter().any(|flow| !crosses(flow, graph.ends(cable)[1])))
        })
    }

    fn typical_share(&self, suspect: &Suspect) -> f64 {
        median(&suspect.flows.iter().map(|&flow| self.log.flows[flow].share).collect::<Vec<_>>())
            .unwrap_or(0.0)
    }

    /// Lists parts of one name, which are several only if they are parallel cables. Later searches keep off the
    /// leaves below a culprit, whose uplinks would only show the same fault again.
    fn blame(&self, fleet: &Fleet, evidence: &mut Evidence, suspects: &[&Suspect], status: Status) {
        let (graph, first) = (&fleet.switches, suspects[0]);
        let parts: Vec<_> = suspects
            .iter()
            .flat_map(|suspect| [suspect.part].into_iter().chain(suspect.rivals.iter().copied()))
            .collect();
        let names: Vec<_> =
            [first.part].iter().chain(&first.rivals).map(|&part| name_of(graph, part)).collect();
        let (kind, name) = (kind_of(first.part), names.join(", "));
        let mut listed = evidence.findings.culprits().iter().chain(evidence.findings.unresolved());
        if listed.any(|known| known.kind == kind && known.name == name) {
            return;
        }

        let mut message = match status {
            Status::Fail => suspects
                .iter()
                .map(|suspect| self.evidence_against(graph, suspect))
                .collect::<Vec<_>>()
                .join(" "),
            Status::Pass | Status::Warn | Status::Inconclusive => self.why_unresolved(graph, first),
        };
        message.replace_range(..1, "T");
        let failure = first.flows.iter().find_map(|&flow| self.log.flows[flow].failure.as_ref());
        let nodes =
            fleet.nodes_on(&parts.iter().flat_map(|&part| own_switches(graph, part)).collect::<Vec<_>>());
        let culprit = Culprit {
            in_traffic: true,
            share_of_peers_pct: Some(100.0 * self.typical_share(first)).filter(|_| failure.is_none()),
            components: parts.iter().flat_map(|&part| components(graph, part)).collect(),
            ..Culprit::new(
                kind,
                name,
                nodes,
                failure.map_or(slow_code(first.part), |failure| failure.kind.code()),
                &message,
            )
        };
        if status == Status::Fail {
            let below: Vec<_> = parts.iter().flat_map(|&part| switches_below(graph, part)).collect();
            evidence.fabric.doubt(fleet.leaves_among(&below));
            evidence.fabric.mark_behind_a_culprit(&culprit.nodes);
            for flow in suspects.iter().flat_map(|suspect| &suspect.flows).map(|&flow| &self.log.flows[flow])
            {
                evidence
                    .incidents
                    .explain_between(flow.route.ends.map(|end| &self.endpoints[end].node), culprit.code);
            }
        }
        evidence.findings.blame_fabric(status, culprit);
    }

    fn evidence_against(&self, graph: &SwitchGraph, suspect: &Suspect) -> String {
        format!(
            "{} {}, and no flow across it was fast.",
            in_words(graph, suspect.part),
            self.what_its_flows_gave(suspect)
        )
    }

    fn why_unresolved(&self, graph: &SwitchGraph, suspect: &Suspect) -> String {
        let why = match &suspect.rivals[..] {
            [] if suspect.has_varied_ports => "That is not enough to blame it".into(),
            [] => "They all had one node's port in common, which may be the cause instead".into(),
            rivals => {
                let others: Vec<_> = rivals.iter().map(|&part| in_words(graph, part)).collect();
                format!("No pair of these nodes can tell it from {}", others.join(", or from "))
            }
        };
        format!("{} {}. {why}.", in_words(graph, suspect.part), self.what_its_flows_gave(suspect))
    }

    fn what_its_flows_gave(&self, suspect: &Suspect) -> String {
        let flows = || suspect.flows.iter().map(|&flow| &self.log.flows[flow]);
        let all = count(suspect.flows.len(), "flow");
        match flows().find_map(|flow| flow.failure.as_ref()) {
            Some(failure) => {
                let failed = flows().filter(|flow| flow.failure.is_some()).count();
                format!("had {failed} of {all} fail ({})", shortened(&failure.detail, 200))
            }
            None => {
                format!("held {all} to {:.0}% of what like flows get", 100.0 * self.typical_share(suspect))
            }
        }
    }
}

fn report_stale_routes(evidence: &mut Evidence, why: &str) {
    if !evidence.findings.has(Code::StaleRoutes) {
        let message = format!(
            "The routes are stale, so no cable or spine is named. {why} Take the topology and the routes again. Adaptive \
             routing, other jobs' traffic and a fault that comes and goes can look the same."
        );
        evidence.findings.note_for_run(Status::Warn, Code::StaleRoutes, &message);
    }
}

fn kind_of(part: FabricPart) -> CulpritKind {
    match part {
        FabricPart::Cable(_) | FabricPart::OneWay(_) => CulpritKind::Cable,
        FabricPart::Spine(_) => CulpritKind::Spine,
        FabricPart::Uplink(_) => CulpritKind::Uplink,
        FabricPart::Pod(_) => CulpritKind::Pod,
    }
}

fn slow_code(part: FabricPart) -> Code {
    match part {
        FabricPart::Cable(_) | FabricPart::OneWay(_) => Code::SlowCable,
        FabricPart::Spine(_) => Code::SlowSpine,
        FabricPart::Uplink(_) => Code::SlowUplink,
        FabricPart::Pod(_) => Code::SlowPod,
    }
}

fn name_of(graph: &SwitchGraph, part: FabricPart) -> String {
    match part {
        FabricPart::Cable(cable) => graph.cable_name(cable),
        FabricPart::OneWay(hop) => graph.cable_name(hop.cable()),
        FabricPart::Spine(switch) | FabricPart::Uplink(switch) => graph.switch(switch).name.clone(),
        FabricPart::Pod(pod) => graph.pods()[pod.0 as usize].name.clone(),
    }
}

fn in_words(graph: &SwitchGraph, part: FabricPart) -> String {
    let switch = |id: SwitchId| {
        let switch = graph.switch(id);
        format!("{} ({})", switch.name, switch.guid.as_deref().unwrap_or_default())
    };
    let port = |hop: Hop| format!("port {} of {}", graph.out_port(hop).unwrap_or(0), switch(graph.from(hop)));
    let cable = |hop: Hop| {
        format!("the cable from {} to {}{}", port(hop), port(hop.reversed()), odd_rate(graph, hop.cable()))
    };
    match part {
        FabricPart::Cable(id) => cable(Hop::up(id)),
        FabricPart::OneWay(hop) => format!("{}, in that direction only,", cable(hop)),
        FabricPart::Spine(id) => format!("the switch {}", switch(id)),
        FabricPart::Uplink(id) => format!("the uplink of {}, on all of its cables,", switch(id)),
        FabricPart::Pod(_) => {
            let leaves = own_switches(graph, part).into_iter().filter(|&id| graph.tier(id) == Some(0));
            let names: Vec<_> = leaves.map(|id| graph.switch(id).name.as_str()).collect();
            format!(
                "the uplink of {} ({}), on all of its cables,",
                name_of(graph, part),
                shortened(&names.join(", "), 120)
            )
        }
    }
}

/// Says so if the topology shows the cable at another rate than one beside it.
fn odd_rate(graph: &SwitchGraph, cable: CableId) -> String {
    let own = graph.cable(cable).rate.as_ref();
    let mut others =
        graph.cables_up(graph.ends(cable)[0]).filter_map(|other| graph.cable(other).rate.as_ref());
    let rates = own.zip(others.find(|&other| Some(other) != own));
    rates.map(|(own, other)| format!(", which is up at {own} beside others at {other},")).unwrap_or_default()
}

/// Returns the switches whose nodes have the fault to themselves. A spine or a cable above one is shared by too
/// many for jobs to keep away from them.
fn own_switches(graph: &SwitchGraph, part: FabricPart) -> Vec<SwitchId> {
    match part {
        FabricPart::Cable(cable) => vec![graph.ends(cable)[0]],
        FabricPart::OneWay(hop) => vec![graph.ends(hop.cable())[0]],
        FabricPart::Spine(_) => Vec::new(),
        FabricPart::Uplink(leaf) => vec![leaf],
        FabricPart::Pod(pod) => graph.pods()[pod.0 as usize].switches.clone(),
    }
}

/// Returns the leaves whose traffic to their neighbours can cross the part.
fn switches_below(graph: &SwitchGraph, part: FabricPart) -> BTreeSet<SwitchId> {
    match part {
        FabricPart::Spine(spine) => graph.exits(spine).map(|hop| graph.to(hop)).collect(),
        FabricPart::Pod(_) => BTreeSet::new(),
        FabricPart::Cable(_) | FabricPart::OneWay(_) | FabricPart::Uplink(_) => {
            own_switches(graph, part).into_iter().collect()
        }
    }
}

/// A cable's components are its two ports, the lower first.
fn components(graph: &SwitchGraph, part: FabricPart) -> Vec<Component> {
    let component = |id: SwitchId, port: Option<u32>| {
        let switch = graph.switch(id);
        let name = port.map_or_else(|| switch.name.clone(), |port| format!("{} port {port}", switch.name));
        Component {
            name,
            uuid: switch.guid.clone(),
            switch: Some(switch.name.clone()),
            switch_port: port,
            ..Component::default()
        }
    };
    let ports = |cable| {
        [Hop::up(cable), Hop::up(cable).reversed()]
            .map(|hop| component(graph.from(hop), graph.out_port(hop)))
            .into()
    };
    match part {
        FabricPart::Cable(cable) => ports(cable),
        FabricPart::OneWay(hop) => ports(hop.cable()),
        FabricPart::Spine(switch) => vec![component(switch, None)],
        FabricPart::Uplink(_) | FabricPart::Pod(_) => Vec::new(),
    }
}
