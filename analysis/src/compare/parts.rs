//! Comparing each part with itself in the other run, and each class's like parts as a whole.

use std::collections::{BTreeMap, HashSet};

use fleetramp_model::comparison::{Change, Scope, Trend};

use super::blame::BlameChanges;
use super::changes::Changes;
use super::families::{Families, Family, Member};
use crate::judge::change::{Chance, LEAST_PARTS, LeastChange, Tails};

/// One figure of one part, and what it amounts to.
struct Judged<'a> {
    family: &'a Family<'a>,
    member: Member<'a>,
    least: LeastChange,
    trend: Trend,
}

/// Judges every part. Each family has `chance` to share among its parts.
///
/// A node gets one entry for each measurement, which names the parts that changed. It gets two if some of
/// them became worse and others better.
pub(super) fn compare(families: &Families, blame: &BlameChanges, chance: Chance, changes: &mut Changes) {
    for of_a_quantity in families.all.chunk_by(|a, b| a.quantity == b.quantity) {
        let name = of_a_quantity[0].quantity.name(of_a_quantity[0].metric);
        let mut by_owner: BTreeMap<_, Vec<Judged>> = BTreeMap::new();
        let mut coarse_losses_pct = Vec::new();
        for family in of_a_quantity {
            let chance = chance.shared_by(family.members.len());
            let tails = if family.quantity.is_of_one_trial() { families.tails } else { Tails::Normal };
            for members in family.by_rail().into_values() {
                let peers = Family::independent_changes(&members);
                let least =
                    LeastChange::of_a_part(family.margin_pct, family.noise, chance, &peers).with_tails(tails);
                coarse_losses_pct.push(least.coarse_loss_pct());
                for member in members {
                    let least =
                        least.where_confirmed(blame.trend(member.part)).under_another_load(member.load_ratio);
                    let judged = Judged { family, member, least, trend: member.values.trend(least) };
                    by_owner.entry(member.part.owner()).or_default().push(judged);
                }
            }
        }
        for of_an_owner in by_owner.values() {
            changes.figures.extend(entries(&name, of_an_owner));
        }
        let all_coarse: Option<Vec<_>> = coarse_losses_pct.into_iter().collect();
        if let Some(pct) = all_coarse.and_then(|all| all.into_iter().reduce(f64::min)) {
            changes.notes.push(format!("The noise of {name} hides one part's loss of under {pct:.0}%."));
        }
    }
}

/// Sums up the figures of one node or leaf in one measurement.
fn entries(metric: &str, all: &[Judged]) -> Vec<Change> {
    let has_changed = all.iter().any(|own| own.trend != Trend::Same);
    let trends: &[Trend] = if has_changed { &[Trend::Worse, Trend::Better] } else { &[Trend::Same] };
    let mut entries = Vec::new();
    for &trend in trends {
        let mut with_trend: Vec<_> = all.iter().filter(|own| own.trend == trend).collect();
        // A figure under full load is shown if there is one, since that is what a run's own report has.
        let sign = if trend == Trend::Better { -1.0 } else { 1.0 };
        let distance = |own: &Judged| sign * own.member.values.log_gain();
        with_trend
            .sort_by(|a, b| a.family.load.cmp(&b.family.load).then(distance(a).total_cmp(&distance(b))));
        if !has_changed {
            with_trend.truncate(1);
        }
        let Some(first) = with_trend.first() else { continue };
        let mut seen = HashSet::new();
        let parts = with_trend.iter().map(|own| own.member.part).filter(|&part| seen.insert(part));
        let parts = parts.filter_map(|part| part.label()).collect();
        let (scope, owner) = first.member.part.owner();
        let change = first.member.values.as_change(scope, owner, metric, first.least);
        entries.extend(change.map(|change| Change { parts, load: first.family.load, ..change }));
    }
    entries
}

/// Judges the median change of each set of like parts that no step sums up, such as a whole rail. It shows a
/// loss that they all share, and that is too small to see in any one of them. The sets share `chance`.
pub(super) fn compare_classes(families: &Families, chance: Chance, changes: &mut Changes) {
    let mut sets = Vec::new();
    for family in families.all.iter().filter(|family| !family.quantity.is_summed_up_by_steps()) {
        let large = family.by_rail().into_iter().filter(|(_, members)| owner_count(members) >= LEAST_PARTS);
        sets.extend(large.map(|(rail, members)| (family, rail, members)));
    }
    let chance = chance.shared_by(sets.len());
    for (family, rail, mut members) in sets {
        let part_count = Family::independent_changes(&members).len();
        let least = LeastChange::of_a_median(family.margin_pct, family.noise, chance, part_count);
        members.sort_by(|a, b| a.values.log_gain().total_cmp(&b.values.log_gain()));
        // Of two in the middle, the one that changed less is taken.
        let [lower, upper] = [members.len() - 1, members.len()].map(|end| members[end / 2]);
        let median =
            if lower.values.log_gain().abs() < upper.values.log_gain().abs() { lower } else { upper };
        let name = if family.class.is_empty() { "all leaves" } else { family.class };
        let least = least.under_another_load(median.load_ratio);
        let change = median.values.as_change(Scope::Class, name, &family.quantity.name(family.metric), least);
        let parts = rail.map(String::from).into_iter().collect();
        changes.figures.extend(change.map(|change| Change { parts, ..change }));
    }
}

fn owner_count(members: &[Member]) -> usize {
    members.chunk_by(|a, b| a.part.owner() == b.part.owner()).count()
}
