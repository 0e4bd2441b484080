//! Who is blamed for figures that stayed short of the published ones.

use std::collections::BTreeMap;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::knob::Knob;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Culprit;

use super::Short;
use crate::evidence::Findings;
use crate::fleet::{Class, DeviceId, Fleet};
use crate::judge::sharing::is_shared;
use crate::ramp::tasks::slow_devices;

/// Each of these can slow a collective inside a healthy node by more than the margin.
const NCCL_RESTRICTIONS: [&str; 8] = [
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MAX_NRINGS",
    "NCCL_MAX_CTAS",
    "NCCL_BUFFSIZE",
];

/// One node's parts that are short in one metric, with the slowest first.
struct OfNode<'a>(Vec<&'a Short<'a>>);

/// Blames a node that is far short by itself and has no excuse. What many nodes share fails the run and only
/// warns of each node, since draining them all would mend nothing.
pub(super) fn report(fleet: &Fleet, class: &Class, short: &[Short], findings: &mut Findings) {
    let mut by_cause: BTreeMap<(&str, Status, Option<String>), Vec<OfNode>> = BTreeMap::new();
    for own in by_node(short) {
        let slowest = own.0[0];
        let excuse = excuse(fleet, slowest);
        let status = if excuse.is_some() { Status::Warn } else { slowest.status };
        by_cause.entry((slowest.figure.subject.metric.name, status, excuse)).or_default().push(own);
    }
    let mut culprits = Vec::new();
    for ((_, status, excuse), group) in by_cause {
        if status == Status::Fail && !is_shared(group.len(), class.nodes.len()) {
            for own in group {
                culprits.push((own.0[0].figure.subject.metric, own.mark_as_culprit(fleet, findings)));
            }
            continue;
        }
        let nodes: Vec<_> = group.iter().map(|own| own.node().clone()).collect();
        let mut sentences = vec![format!("{}.", group[0].describe(fleet))];
        sentences.extend((nodes.len() > 1).then(|| format!("That holds on {}.", fold(&nodes))));
        sentences.extend(excuse.or_else(|| advice(group[0].0[0], status).map(String::from)));
        for device in group.iter().flat_map(OfNode::devices) {
            findings.mark_device(&device, Status::Warn, Code::BelowPublished);
        }
        findings.note_shared(status, Status::Warn, Code::BelowPublished, &sentences.join(" "), nodes);
    }
    slow_devices::blame(culprits, findings);
}

/// Reports what gave no figure in its retest. A node that may be far short does not pass.
pub(super) fn report_unconfirmed(fleet: &Fleet, short: &[Short], findings: &mut Findings) {
    for own in by_node(short) {
        let message = format!("{}, and could not be measured again.", own.describe(fleet));
        let status = own.0[0].status.min(Status::Inconclusive);
        findings.note(status, Code::SuspectUnresolved, &message, vec![own.node().clone()]);
    }
}

/// Sorts the figures by node and metric. A GPU that is short in several precisions goes by its worst.
fn by_node<'a>(short: &'a [Short<'a>]) -> impl Iterator<Item = OfNode<'a>> {
    let mut slowest_first: Vec<_> = short.iter().collect();
    slowest_first.sort_by(|a, b| a.share_pct().total_cmp(&b.share_pct()));
    let mut groups: BTreeMap<_, Vec<&Short>> = BTreeMap::new();
    for short in slowest_first {
        let parts = groups.entry((short.node, short.figure.subject.metric.name)).or_default();
        if parts.iter().all(|known| known.key.1 != short.key.1) {
            parts.push(short);
        }
    }
    groups.into_values().map(OfNode)
}

/// Returns a sentence on what the user chose that could have made a healthy part this slow.
fn excuse(fleet: &Fleet, short: &Short) -> Option<String> {
    if fleet.plan.allow_busy {
        return Some("Under --allow-busy, another process may have been using the GPUs.".into());
    }
    short.figure.subject.collective?;
    let env = &fleet.inventory(short.node).env;
    let mut set = Vec::new();
    for name in NCCL_RESTRICTIONS {
        let key = format!("env:{name}");
        let of_plan = key.parse::<Knob>().ok().and_then(|knob| fleet.plan.settings.get(&knob));
        let value = of_plan.or(env.get(&key)).filter(|value| !(name == "NCCL_P2P_DISABLE" && *value == "0"));
        set.extend(value.map(|value| format!("{name}={value}")));
    }
    (!set.is_empty()).then(|| format!("The published figure is without {}.", set.join(" and ")))
}

fn advice(short: &Short, status: Status) -> Option<&'static str> {
    if status == Status::Fail {
        Some("No one node is to blame, so look at what they share.")
    } else if short.figure.bottleneck == Bottleneck::HostLink {
        Some("Look at the width and the generation of the PCIe links.")
    } else {
        short.figure.subject.collective.map(|_| "Look at the NVLinks, and at whether NCCL can use NVLS.")
    }
}

impl OfNode<'_> {
    fn node(&self) -> &NodeName {
        self.0[0].node
    }

    fn devices(&self) -> Vec<DeviceId> {
        self.0.iter().filter_map(|short| Some(DeviceId::new(short.node, short.key.1?))).collect()
    }

    /// Spells the slowest part out, and names the others.
    fn describe(&self, fleet: &Fleet) -> String {
        let (Short { figure, expected, .. }, devices) = (self.0[0], self.devices());
        let (who, kind) = match devices.first() {
            Some(device) => (fleet.device_name(device), "GPU"),
            None => (self.node().to_string(), "node"),
        };
        let others = self.0[1..].iter().zip(devices.iter().skip(1));
        let others = others.map(|(short, device)| (device.clone(), short.share_pct()));
        format!(
            "{who} gave {} of {} at best, {:.0}% of a healthy {kind}'s {}{}",
            figure.subject.label(),
            figure.subject.metric.show_speed(figure.speed),
            figure.share_pct(expected),
            expected.describe(),
            slow_devices::name_others(fleet, others)
        )
    }

    fn mark_as_culprit(&self, fleet: &Fleet, findings: &mut Findings) -> Culprit {
        let (slowest, mut failed) = (self.0[0], Vec::new());
        for (short, device) in self.0.iter().zip(self.devices()) {
            findings.mark_device(&device, short.status, Code::BelowPublished);
            failed.extend((short.status == Status::Fail).then_some(device));
        }
        let message = format!("{}.", self.describe(fleet));
        Culprit {
            in_traffic: slowest.figure.group[0].ranks.len() > 1,
            share_of_peers_pct: Some(slowest.share_pct()),
            ..slow_devices::culprit(fleet, self.node(), &failed, Code::BelowPublished, &message)
        }
    }
}
