//! The fabric's tiers, as a table and in a sentence.

use fleetramp_model::result::{RunResult, Tier, TierKind};
use fleetramp_model::text::count;
use fleetramp_model::units::show_bandwidth;

use crate::tables::Table;

const TIERS: &str = "Every node sent across each tier at once. The oversubscription is what a pair inside a leaf gets, \
                     over what the mean flow got then.";

pub(crate) fn tiers(result: &RunResult) -> Table {
    let row = |tier: &Tier| {
        let between = match tier.uplinks_of {
            TierKind::Leaf => "leaves",
            TierKind::Pod => "pods",
        };
        let rails = if let [only] = &tier.rails[..] { only.clone() } else { count(tier.rails.len(), "rail") };
        let ratio = format!("{:.2} to 1", tier.oversubscription);
        vec![between.into(), show_bandwidth(tier.bisection_bytes_per_s), ratio, rails, tier.class.clone()]
    };
    Table {
        header: vec!["Between", "Bisection", "Oversubscription", "On", "Class"],
        rows: result.fabric.iter().flat_map(|fabric| &fabric.tiers).map(row).collect(),
    }
}

/// Says how many cables have been shown to be healthy, where the routes were known.
pub(crate) fn cable_coverage(result: &RunResult) -> Option<String> {
    let fabric = result.fabric.as_ref()?;
    let (healthy, all) = (fabric.healthy_cable_count?, count(fabric.cable_count, "cable"));
    Some(format!("Of the {all} above these nodes' leaves, {healthy} carried a flow at full speed."))
}

pub(crate) fn preface(result: &RunResult) -> String {
    cable_coverage(result).map_or(TIERS.into(), |coverage| format!("{coverage} {TIERS}"))
}
