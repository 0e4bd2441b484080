//! Where a technician finds the part that a finding is about: its server, slot, serial number and switch port.

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Component, Culprit, CulpritKind, RunResult};
use fleetramp_model::scorecard::DeviceResult;
use fleetramp_model::text::in_a_sentence;

use crate::culprits;

const MOST_PARTS: usize = 4;
const MOST_PORTS: usize = 64;

/// A run may have thousands of findings, so its culprits and devices are indexed once.
pub(crate) struct Places<'a> {
    culprits: HashMap<(Code, Option<&'a NodeName>), Vec<&'a Culprit>>,
    devices: HashMap<(Code, &'a NodeName), Vec<&'a DeviceResult>>,
}

impl<'a> Places<'a> {
    pub(crate) fn of(result: &'a RunResult) -> Self {
        let mut places = Self { culprits: HashMap::new(), devices: HashMap::new() };
        for culprit in &result.culprits {
            places.culprits.entry((culprit.code, culprit.nodes.first())).or_default().push(culprit);
        }
        for device in &result.devices {
            for &code in &device.degradation_reasons {
                places.devices.entry((code, &device.node)).or_default().push(device);
            }
        }
        places
    }

    /// Returns a sentence, or nothing if no more is known of the part than the finding says.
    pub(crate) fn sentence(&self, finding: &Finding) -> Option<String> {
        let culprits = self.culprits.get(&(finding.code, finding.nodes.first())).into_iter().flatten();
        let mut parts: Vec<_> = culprits
            .filter(|culprit| finding.message.starts_with(&culprit.evidence))
            .flat_map(|culprit| of_culprit(culprit))
            .collect();
        if parts.is_empty() && finding.status > Status::Pass {
            let devices = finding.nodes.iter().filter_map(|node| self.devices.get(&(finding.code, node)));
            parts.extend(devices.flatten().filter_map(|device| of_device(device, &finding.message)));
        }
        let more = parts.split_off(parts.len().min(MOST_PARTS)).len();
        parts.extend((more > 0).then(|| format!("and {more} more")));
        (!parts.is_empty()).then(|| format!("Where: {}.", parts.join("; ")))
    }
}

pub(crate) fn of_culprit(culprit: &Culprit) -> Vec<String> {
    let components = culprit.components.iter();
    match culprit.kind {
        CulpritKind::Uplink | CulpritKind::Pod => uplink_ports(culprit),
        CulpritKind::Device | CulpritKind::Rail | CulpritKind::Cable => {
            components.filter_map(|part| of_component(culprit, part)).collect()
        }
        // The other components of these are all that is inside them, or cabled to them.
        CulpritKind::Node | CulpritKind::Nvlink | CulpritKind::Switch | CulpritKind::Spine => components
            .filter(|part| {
                part.name == culprit.name || !part.errors.is_empty() || culprit.components.len() <= 3
            })
            // For NVLink, an older result lists the node's network ports too, which are not at fault.
            .filter(|part| culprit.kind != CulpritKind::Nvlink || culprits::place(part).is_empty())
            .filter_map(|part| of_component(culprit, part))
            .collect(),
    }
}

fn uplink_ports(culprit: &Culprit) -> Vec<String> {
    let mut by_switch: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for part in &culprit.components {
        // A result of release 0.1.0 lists the nodes' ports instead, which are not at fault.
        if let (Some(switch), Some(port)) = (&part.switch, part.switch_port)
            && part.name == format!("{switch} port {port}")
        {
            by_switch.entry((switch, &part.uuid)).or_default().push(port.to_string());
        }
    }
    let of_switch = |((switch, guid), ports): ((&String, &Option<String>), Vec<String>)| {
        let guid = guid.as_ref().map(|guid| format!(" (GUID {guid})")).unwrap_or_default();
        let noun = if ports.len() == 1 { "cable in port" } else { "cables in ports" };
        format!("the {noun} {} of {switch}{guid}", in_a_sentence(&ports, MOST_PORTS))
    };
    by_switch.into_iter().map(of_switch).collect()
}

fn of_component(culprit: &Culprit, part: &Component) -> Option<String> {
    let cabled_to = Some(culprits::place(part)).filter(|place| !place.is_empty());
    let facts = [
        part.model.clone(),
        part.bus_id.as_ref().map(|id| format!("PCI {id}")),
        part.serial.as_ref().map(|serial| format!("serial {serial}")),
        part.uuid.as_ref().map(|id| if id.starts_with("0x") { format!("GUID {id}") } else { id.clone() }),
        cabled_to.map(|place| format!("cabled to {place}")),
        Some(culprits::errors(part)),
        // A GPU has too many readings for a sentence.
        Some(culprits::readings(part)).filter(|_| culprit.kind == CulpritKind::Cable),
    ];
    described(&part.name, facts)
}

/// A node's devices may each have a finding of one code, so the message has to name this one.
fn of_device(device: &DeviceResult, message: &str) -> Option<String> {
    let name = device.name();
    let mut rests = message.match_indices(&name).map(|(at, _)| &message[at + name.len()..]);
    rests.find(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))?;
    let facts = [
        device.bus_id.as_ref().map(|id| format!("PCI {id}")),
        device.serial.as_ref().map(|serial| format!("serial {serial}")),
        device.uuid.clone(),
    ];
    described(&name, facts)
}

fn described(name: &str, facts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
    (!facts.is_empty()).then(|| format!("{name} ({})", facts.join(", ")))
}
