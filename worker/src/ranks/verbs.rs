//! The settings of a rank that drives its RDMA port itself.

use fleetramp_model::inventory::Inventory;
use fleetramp_model::pipe::RankVerbs;
use fleetramp_model::protocol::Slot;
use fleetramp_model::verbs::VerbsSetting;

use crate::knobs::KnobState;

/// What the round leaves unset follows the site's settings for NCCL, so that our traffic takes its jobs' way.
pub(super) fn of_rank(node: &Inventory, slot: &Slot, knobs: &KnobState) -> RankVerbs {
    let mut like_nccl =
        vec![(VerbsSetting::TrafficClass, "NCCL_IB_TC"), (VerbsSetting::ServiceLevel, "NCCL_IB_SL")];
    // A node may have both kinds of port, and the index is meant for those of RoCE.
    if slot.rail.as_ref().and_then(|name| node.rail(name)).is_some_and(|rail| rail.port.is_ethernet) {
        like_nccl.push((VerbsSetting::GidIndex, "NCCL_IB_GID_INDEX"));
    }
    let mut settings = knobs.verbs.clone();
    for (setting, variable) in like_nccl {
        if let Some(value) = knobs.variables.get(variable).or(node.env.get(&format!("env:{variable}"))) {
            settings.set_unless_given(setting, value);
        }
    }
    RankVerbs { node: node.name.clone(), settings }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knob_comes_before_the_sites_variable_and_a_gid_index_is_only_for_roce() {
        let mut node = Inventory::bare("n1".parse().unwrap());
        let variables = [("NCCL_IB_TC", "106"), ("NCCL_IB_SL", "3"), ("NCCL_IB_GID_INDEX", "5")];
        node.env.extend(variables.map(|(name, value)| (format!("env:{name}"), value.into())));
        let mut knobs = KnobState::default();
        knobs.verbs.set(VerbsSetting::ServiceLevel, "1").unwrap();
        let settings = of_rank(&node, &Slot { device: None, rail: None }, &knobs).settings;
        let asked = [VerbsSetting::TrafficClass, VerbsSetting::ServiceLevel, VerbsSetting::GidIndex];
        assert_eq!(asked.map(|setting| settings.get(setting)), [Some(106), Some(1), None]);
    }
}
