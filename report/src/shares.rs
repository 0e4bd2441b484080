//! Each part's figure as a share of the median among like parts. It is for the eye, and blames nobody.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;

/// Nodes that name their ports differently would otherwise each add rows of their own.
const MOST_RAIL_NAMES: usize = 16;

/// In the order that they are drawn in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part<'a> {
    Device(u32),
    /// The collective over a node's own devices.
    Inside,
    Rail(&'a str),
}

pub(crate) type Shares<'a> = HashMap<&'a NodeName, BTreeMap<Part<'a>, f64>>;

/// A part with no peer has no share.
pub(crate) fn of(result: &RunResult) -> Shares<'_> {
    let classes: HashMap<_, _> = result.nodes.iter().map(|node| (&node.name, &node.class)).collect();
    let devices = result.devices.iter().filter_map(|device| {
        let first = device.precisions.first()?;
        let like =
            (&device.model, first.precision, classes.get(&device.node), device.loaded_flops_per_s.is_empty());
        Some((like, &device.node, Part::Device(device.index), device.figure(first)))
    });
    // One that went out early has only its figure alone, which its peers have too.
    let alone = result.devices.iter().filter_map(|device| {
        let (precision, flops) = device.solo_flops_per_s.iter().next()?;
        Some((
            (&device.model, precision, classes.get(&device.node)),
            &device.node,
            Part::Device(device.index),
            *flops,
        ))
    });
    let inside = result
        .nodes
        .iter()
        .filter_map(|node| Some((&node.class, &node.name, Part::Inside, node.busbw_bytes_per_s?)));

    let mut rails = result.rail_figures();
    if rails.keys().map(|(_, rail)| rail).collect::<HashSet<_>>().len() > MOST_RAIL_NAMES {
        rails =
            result.pair_figures().into_iter().map(|(node, busbw)| ((node, "slowest rail"), busbw)).collect();
    }
    let rails = rails
        .into_iter()
        .map(|((node, rail), busbw)| ((classes.get(node), rail), node, Part::Rail(rail), busbw));

    let doubted: HashSet<_> =
        result.culprits.iter().chain(&result.unresolved).flat_map(|culprit| &culprit.nodes).collect();
    let mut shares = Shares::new();
    add(&mut shares, &doubted, alone);
    add(&mut shares, &doubted, devices.filter(|((.., is_alone), ..)| !is_alone));
    add(&mut shares, &doubted, inside);
    add(&mut shares, &doubted, rails);
    shares
}

fn add<'a, Like: Eq + Hash>(
    shares: &mut Shares<'a>,
    doubted: &HashSet<&NodeName>,
    figures: impl Iterator<Item = (Like, &'a NodeName, Part<'a>, f64)>,
) {
    let mut groups: HashMap<Like, Vec<_>> = HashMap::new();
    for (like, node, part, figure) in figures {
        groups.entry(like).or_default().push((figure, node, part));
    }
    for mut group in groups.into_values().filter(|group| group.len() > 1) {
        group.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Culprits may be the majority. Of two middles it is the upper, so that of two parts the slower stands out.
        let sound: Vec<_> = group.iter().filter(|(_, node, _)| !doubted.contains(node)).collect();
        let median = sound.get(sound.len() / 2).map_or(group[group.len() / 2].0, |middle| middle.0);
        for (figure, node, part) in group.into_iter().filter(|_| median > 0.0) {
            shares.entry(node).or_default().insert(part, 100.0 * figure / median);
        }
    }
}

/// The lowest of a node's.
pub(crate) fn worst<'a>(shares: &'a Shares, node: &NodeName) -> Option<(&'a Part<'a>, f64)> {
    shares.get(node)?.iter().map(|(part, &pct)| (part, pct)).min_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use fleetramp_model::finding::{Code, Status};
    use fleetramp_model::plan::{Plan, Profile};
    use fleetramp_model::result::{Culprit, CulpritKind, RunKind};
    use fleetramp_model::scorecard::NodeResult;

    use super::*;

    #[test]
    fn culprits_that_are_the_majority_are_held_against_the_others() {
        let names = fleetramp_model::hostlist::expand("n[1-4]").unwrap();
        let mut result = RunResult::new(
            RunKind::Ramp,
            "r".parse().unwrap(),
            String::new(),
            Plan::new(Profile::Quick, names.clone(), 1),
        );
        let node = |(name, busbw): (&NodeName, f64)| NodeResult {
            busbw_bytes_per_s: Some(busbw),
            ..NodeResult::new(name.clone(), Status::Pass)
        };
        result.nodes = names.iter().zip([30.0, 30.0, 30.0, 50.0]).map(node).collect();
        result.culprits.push(Culprit::new(
            CulpritKind::Node,
            String::new(),
            names[..3].into(),
            Code::SlowNode,
            "",
        ));
        let shares = of(&result);
        assert_eq!(
            names.iter().map(|name| shares[name][&Part::Inside]).collect::<Vec<_>>(),
            [60.0, 60.0, 60.0, 100.0]
        );
    }
}
