//! What of a class's network the run will not be able to test.

use fleetramp_model::finding::{Code, Status};

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet, is_named};

pub(super) fn inspect(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    match &class.collective {
        Err(why) => {
            let what = format!("no collective ran, because {why}.");
            findings.note_about(class.nodes.clone(), Status::Inconclusive, Code::NotMeasured, &what);
        }
        Ok(Some(_)) if class.nodes.len() > 1 => report_missing_rails(fleet, class, findings),
        Ok(Some(_)) if fleet.classes.len() > 1 => {
            let what = "no other node is of its class, so its network was not tested.";
            findings.note_about(class.nodes.clone(), Status::Warn, Code::NoPeers, what);
        }
        Ok(Some(_) | None) => {}
    }
}

/// Reports nodes that lack the main rail, ports that the user named and the class lacks, and nodes that have
/// fewer rails than their peers.
fn report_missing_rails(fleet: &Fleet, class: &Class, findings: &mut Findings) {
    let first = fleet.inventory(&class.nodes[0]);
    let ports: Vec<_> = first.rails.iter().map(|rail| rail.name.as_str()).collect();
    let advice = format!("{} has {}; choose with --interface or --hca.", first.name, ports.join(", "));

    let (connected, unconnected): (Vec<_>, Vec<_>) =
        class.nodes.iter().cloned().partition(|node| fleet.rail(node, class.main_rail()).is_some());
    let what = format!("a port for the fleet stage's traffic is missing or down. {advice}");
    findings.note_about(unconnected, Status::Inconclusive, Code::MissingRail, &what);

    for name in fleet.plan.interfaces.iter().chain(&fleet.plan.hcas) {
        let is_tested =
            connected.iter().flat_map(|node| fleet.rails(node)).any(|(_, rail)| is_named(rail, name));
        if !is_tested {
            let what = format!("{name} was not tested, since it is missing or down on most nodes. {advice}");
            findings.note_about(connected.clone(), Status::Inconclusive, Code::MissingRail, &what);
        }
    }

    let short = connected.into_iter().filter(|node| fleet.rail_count(node) < class.rail_count).collect();
    let what = format!("fewer ports are up than the {} that its peers have.", class.rail_count);
    findings.note_about(short, Status::Warn, Code::MissingRail, &what);
}
