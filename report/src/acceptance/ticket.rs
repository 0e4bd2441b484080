//! What the ticket of a faulty part says. A vendor gets it without the rest of the report, so it stands alone.

use std::collections::{BTreeSet, HashMap};

use fleetramp_model::environment::{Env, Layer};
use fleetramp_model::finding::Code;
use fleetramp_model::hostlist::fold;
use fleetramp_model::metric;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::{Component, Culprit, CulpritKind, RunResult};
use fleetramp_model::scorecard::{DeviceResult, NodeResult};
use fleetramp_model::text::{in_a_sentence, shortened};
use fleetramp_model::timeline::{Suspect, Verdict};
use fleetramp_model::units::show_flops;

use super::fleet::label_of;
use crate::advice::PLACEHOLDERS;
use crate::{culprits, details, places};

const MOST_COMPONENTS: usize = 64;
const MOST_RETESTS: usize = 12;
const MOST_OF_A_FILE_NAME: usize = 100;
const MOST_OF_A_HOST_LIST: usize = 400;
pub(super) const NOT_RECORDED: &str = "not recorded";

/// Names and their values, in order.
pub(super) type Facts = Vec<(String, String)>;

pub(super) struct Ticket {
    /// This is its file, from the run's folder.
    pub path: String,
    pub part: String,
    pub codes: Vec<Code>,
    /// Each sentence has a measurement beside its peers' or its limit.
    pub evidence: Vec<String>,
    pub retests: Vec<String>,
    pub place: Vec<String>,
    /// Each component has its name and its facts.
    pub components: Vec<(String, Facts)>,
    pub software: Facts,
    pub how_to_reproduce: String,
    pub commands: Vec<String>,
}

/// A run may have thousands of faulty parts, so what their tickets look up is indexed once.
struct Index<'a> {
    nodes: HashMap<&'a NodeName, &'a NodeResult>,
    environments: HashMap<&'a String, &'a Env>,
    suspects: HashMap<&'a str, Vec<&'a Suspect>>,
    /// The key is the device's name as a culprit.
    devices: HashMap<String, &'a DeviceResult>,
    /// This says, for each device that slowed down in a soak, after how many seconds it did.
    falls: HashMap<&'a str, f64>,
}

/// Returns one ticket for each part, with all of that part's faults.
pub(super) fn all(result: &RunResult, under_limits: &[Culprit]) -> Vec<Ticket> {
    let mut index = Index {
        nodes: result.nodes.iter().map(|node| (&node.name, node)).collect(),
        environments: result.environments.iter().map(|group| (&group.hashes.env_hash, &group.env)).collect(),
        suspects: HashMap::new(),
        falls: result
            .soaks
            .iter()
            .flat_map(|soak| &soak.devices)
            .filter_map(|series| {
                Some((series.name.as_str(), series.fell_at_s.filter(|&seconds| seconds > 0.0)?))
            })
            .collect(),
        devices: result
            .devices
            .iter()
            .filter(|device| !device.degradation_reasons.is_empty())
            .map(|device| (device.name(), device))
            .collect(),
    };
    // A part may also have passed retests under a lighter load, which say nothing against the fault.
    for suspect in result.suspects.iter().filter(|suspect| suspect.verdict == Verdict::Confirmed) {
        // A switch or an uplink has an entry for each rail, as in `leaf1/uplink on rail0`.
        let name = suspect.name.rsplit_once(" on ").map_or(suspect.name.as_str(), |(part, _)| part);
        index.suspects.entry(name).or_default().push(suspect);
    }
    let (mut parts, mut positions) = (Vec::<Vec<&Culprit>>::new(), HashMap::new());
    for culprit in result.culprits.iter().chain(under_limits) {
        let position = *positions.entry((culprit.kind, &culprit.name)).or_insert(parts.len());
        if position == parts.len() {
            parts.push(Vec::new());
        }
        parts[position].push(culprit);
    }
    let mut uses = HashMap::new();
    parts.iter().map(|faults| ticket(&index, faults, path_of(faults[0], &mut uses))).collect()
}

fn ticket(index: &Index, faults: &[&Culprit], path: String) -> Ticket {
    let first = faults[0];
    let node = first.nodes.first().filter(|_| first.kind.is_inside_a_node());
    let node = node.and_then(|name| index.nodes.get(name).copied());
    let env = node.and_then(|node| index.environments.get(node.env_hash.as_ref()?).copied());
    let commands = distinct(faults.iter().filter_map(|fault| fault.reproduce.clone()));
    let fall = index.falls.get(first.name.as_str());
    let fall = fall.map(|seconds| format!("It slowed down after {seconds:.0} s of sustained load."));
    Ticket {
        path,
        part: first.in_words(),
        codes: distinct(faults.iter().map(|fault| fault.code)),
        evidence: distinct(
            faults
                .iter()
                .map(|fault| fault.evidence.clone())
                .chain(alone_and_loaded(index, first))
                .chain(fall),
        ),
        retests: retests(index, first),
        place: place(first, node),
        components: components(faults),
        software: if first.kind.is_inside_a_node() { software(env) } else { Vec::new() },
        how_to_reproduce: how_to_reproduce(&commands),
        commands,
    }
}

/// A device that is fast alone and slow beside the others points to cooling or power, which a vendor needs to know.
fn alone_and_loaded(index: &Index, culprit: &Culprit) -> Option<String> {
    let device = index.devices.get(&culprit.name).filter(|_| culprit.code == Code::SlowDevice)?;
    let shares = device.solo_flops_per_s.iter().filter_map(|(precision, &alone)| {
        Some((precision, alone, *device.loaded_flops_per_s.get(precision)?))
    });
    let (precision, alone, loaded) = shares.min_by(|a, b| (a.2 / a.1).total_cmp(&(b.2 / b.1)))?;
    Some(format!(
        "In {precision} it gave {} in a short test alone, and {} with all of the server's devices under load.",
        show_flops(alone),
        show_flops(loaded)
    ))
}

fn distinct<T: Clone + Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// A switch's name is outside text. `uses` counts each file name, in lower case since some file systems ignore case.
fn path_of(culprit: &Culprit, uses: &mut HashMap<String, usize>) -> String {
    let name = match culprit.kind {
        CulpritKind::Node | CulpritKind::Device | CulpritKind::Rail => culprit.name.clone(),
        CulpritKind::Switch
        | CulpritKind::Uplink
        | CulpritKind::Spine
        | CulpritKind::Cable
        | CulpritKind::Pod
        | CulpritKind::Nvlink => format!("{}-{}", culprit.kind, culprit.name),
    };
    let safe = |own: char| if own.is_ascii_alphanumeric() || "._-".contains(own) { own } else { '-' };
    let name = name.trim_start_matches(|own: char| !own.is_ascii_alphanumeric());
    let mut stem: String = name.chars().take(MOST_OF_A_FILE_NAME).map(safe).collect();
    if stem.is_empty() {
        stem = "part".into();
    }
    let number = uses.entry(stem.to_ascii_lowercase()).or_default();
    *number += 1;
    // No stem has a `+`, so a numbered name cannot be another part's.
    let suffix = if *number > 1 { format!("+{number}") } else { String::new() };
    format!("{}/{stem}{suffix}.txt", super::TICKETS)
}

fn retests(index: &Index, culprit: &Culprit) -> Vec<String> {
    let name = if matches!(culprit.kind, CulpritKind::Nvlink | CulpritKind::Uplink) {
        format!("{}/{}", culprit.name, culprit.kind)
    } else {
        culprit.name.clone()
    };
    let mut sentences = Vec::new();
    for suspect in index.suspects.get(name.as_str()).into_iter().flatten() {
        for retest in &suspect.retests {
            let (Some(figure), Some(reference), Some(pct)) =
                (retest.figure, retest.reference, details::share_pct(retest))
            else {
                continue;
            };
            let [own, peers] = [figure, reference].map(|value| metric::show(&suspect.metric, value));
            let number = sentences.len() + 1;
            sentences
                .push(format!("Retest {number} gave {own}, where healthy parts gave {peers} ({pct:.0}%)."));
        }
    }
    sentences.truncate(MOST_RETESTS);
    sentences
}

fn place(culprit: &Culprit, node: Option<&NodeResult>) -> Vec<String> {
    let nodes = shortened(&fold(&culprit.nodes), MOST_OF_A_HOST_LIST);
    let mut sentences = Vec::new();
    if culprit.kind.is_inside_a_node() {
        let leaf =
            node.and_then(|node| node.leaf.as_ref()).map(|leaf| format!(", under the leaf switch {leaf}"));
        let verb = if culprit.kind == CulpritKind::Node { "is" } else { "is in" };
        sentences.push(format!("It {verb} the server {nodes}{}.", leaf.unwrap_or_default()));
    } else {
        let affected = if nodes.is_empty() { nodes } else { format!(", and affects {nodes}") };
        sentences.push(format!("It is part of the network between the servers{affected}."));
    }
    // NVLink joins all of a node's GPUs, which the ticket lists anyway.
    let mut parts =
        if culprit.kind == CulpritKind::Nvlink { Vec::new() } else { places::of_culprit(culprit) };
    if parts.is_empty() && is_an_uplink(culprit) {
        parts.push(format!("the cables from {} to the switches above it", culprit.name));
    }
    sentences.extend(parts.iter().take(MOST_COMPONENTS).map(|part| format!("Look for {part}.")));
    sentences
}

fn is_an_uplink(culprit: &Culprit) -> bool {
    matches!(culprit.kind, CulpritKind::Uplink | CulpritKind::Pod)
}

fn components(faults: &[&Culprit]) -> Vec<(String, Facts)> {
    // For an uplink or NVLink, an older result lists the nodes' network ports, which are not at fault.
    let spares_ports = is_an_uplink(faults[0]) || faults[0].kind == CulpritKind::Nvlink;
    let is_at_fault = |part: &&Component| !spares_ports || culprits::place(part).is_empty();
    let mut seen = BTreeSet::new();
    let all = faults.iter().flat_map(|fault| &fault.components).filter(is_at_fault);
    let parts: Vec<_> = all.filter(|&part| seen.insert(&part.name)).collect();
    let mut listed: Vec<_> =
        parts.iter().take(MOST_COMPONENTS).map(|part| (part.name.clone(), facts_of(part))).collect();
    if parts.len() > MOST_COMPONENTS {
        listed.push((format!("result.json has {} more.", parts.len() - MOST_COMPONENTS), Vec::new()));
    }
    listed
}

fn facts_of(part: &Component) -> Facts {
    let is_a_guid = part.uuid.as_ref().is_some_and(|id| id.starts_with("0x"));
    // A vendor will ask for these two, so their absence is stated. A port or a switch goes by its GUID.
    let stated = |fact: &Option<String>| fact.clone().or((!is_a_guid).then(|| NOT_RECORDED.into()));
    let facts = [
        ("Model", stated(&part.model)),
        ("Serial", stated(&part.serial)),
        (if is_a_guid { "GUID" } else { "UUID" }, part.uuid.clone()),
        ("PCI address", part.bus_id.clone()),
        ("Cabled to", Some(culprits::place(part))),
        ("New errors", Some(culprits::errors(part))),
    ];
    let known = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    known.filter(|(_, value)| !value.is_empty()).chain(part.readings.clone()).collect()
}

fn software(env: Option<&Env>) -> Facts {
    let wanted =
        env.into_iter().flatten().filter(|(key, _)| Layer::of(key) == Layer::Software || *key == "cpu.model");
    let facts: Facts = wanted.map(|(key, value)| (label_of(key).to_owned(), value.clone())).collect();
    if facts.is_empty() { vec![("Versions".into(), NOT_RECORDED.into())] } else { facts }
}

fn how_to_reproduce(commands: &[String]) -> String {
    let missing: Vec<_> = PLACEHOLDERS
        .into_iter()
        .filter(|&word| commands.iter().any(|command| command.contains(word)))
        .collect();
    if commands.is_empty() {
        "Run this run's own fleetramp command again, with the same limits, on nodes that include this part."
            .into()
    } else if missing.is_empty() {
        let what = if commands.len() > 1 { "each of these" } else { "this" };
        format!(
            "Run {what} on the cluster, while no job uses these nodes. A shorter test may miss the fault."
        )
    } else {
        let missing = in_a_sentence(&missing, usize::MAX);
        format!(
            "Run this on the cluster, while no job uses these nodes. Put your file in place of {missing}:"
        )
    }
}
