//! A part that has fallen under suspicion, and how it is to be retested.

use std::sync::Arc;

use fleetramp_model::hostlist::fold;
use fleetramp_model::measurement::{Bottleneck, Metric};
use fleetramp_model::name::NodeName;
use fleetramp_model::round::Trial;

use crate::fleet::{DeviceId, Fleet, LeafId, RailId};
use crate::judge::{Shortfall, Threshold};
use crate::trial_result::TrialResult;
use crate::trials::{TrialGroup, is_on_rail};

/// Something that can be blamed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    Node(NodeName),
    Device(DeviceId),
    Rail(NodeName, RailId),
    /// This is whatever lies between two nodes.
    Path([NodeName; 2]),
    Switch {
        leaf: LeafId,
        rail: RailId,
    },
    Uplink {
        leaf: LeafId,
        rail: RailId,
    },
    /// These are the uplinks of the only two leaves, which no trial can tell apart.
    BothUplinks([LeafId; 2]),
}

impl Part {
    /// Returns the nodes that the part is in, or between. A switch or an uplink has none.
    pub(crate) fn nodes(&self) -> &[NodeName] {
        match self {
            Self::Node(node) | Self::Device(DeviceId { node, .. }) | Self::Rail(node, _) => {
                std::slice::from_ref(node)
            }
            Self::Path(nodes) => nodes,
            Self::Switch { .. } | Self::Uplink { .. } | Self::BothUplinks(_) => &[],
        }
    }

    /// Returns the name that findings call it by.
    pub(crate) fn name(&self, fleet: &Fleet) -> String {
        let uplink = |leaf: LeafId| format!("{}/uplink", fleet.leaf_name(leaf));
        match self {
            Self::Device(device) => fleet.device_name(device),
            Self::Rail(node, rail) if fleet.rail_count(node) > 1 => {
                format!("{node}/{}", fleet.rail(node, *rail).map_or("", |rail| &rail.name))
            }
            Self::Node(_) | Self::Rail(..) | Self::Path(_) => fold(self.nodes()),
            Self::Switch { leaf, .. } => fleet.leaf_name(*leaf).into(),
            Self::Uplink { leaf, .. } => uplink(*leaf),
            Self::BothUplinks(leaves) => leaves.map(uplink).join(", "),
        }
    }

    pub(crate) fn switch_leaf(&self) -> Option<LeafId> {
        if let Self::Switch { leaf, .. } = self { Some(*leaf) } else { None }
    }
}

/// A group of trials to run, of which some give the figure. The others only supply the load around them.
#[derive(Debug, Clone)]
pub(crate) struct Test {
    pub group: Arc<TrialGroup>,
    /// These are positions in the group, and there is at least one.
    judged: Vec<usize>,
}

impl Test {
    pub(crate) fn of_trial(trial: Trial) -> Self {
        Self::of_one_in(vec![trial], 0)
    }

    pub(crate) fn of_one_in(group: TrialGroup, position: usize) -> Self {
        Self { group: Arc::new(group), judged: vec![position] }
    }

    /// Makes a test that is judged by the group's trials on one rail, if it has any there.
    pub(crate) fn on_rail(fleet: &Fleet, group: &Arc<TrialGroup>, rail: RailId) -> Option<Self> {
        let judged: Vec<_> =
            (0..group.len()).filter(|&position| is_on_rail(fleet, &group[position], rail)).collect();
        (!judged.is_empty()).then(|| Self { group: group.clone(), judged })
    }

    pub(crate) fn first_judged_trial(&self) -> &Trial {
        &self.group[self.judged[0]]
    }

    /// Picks the results that count out of those of the whole group.
    pub(crate) fn judged_results<'a>(&self, results: &'a [TrialResult]) -> Vec<&'a TrialResult> {
        self.judged.iter().map(|&position| &results[position]).collect()
    }
}

/// The order in which the suspects on one node are retested. A later one waits for the earlier ones, which
/// may explain it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// The screen points at this rail, switch or uplink.
    Likely,
    /// The rail had a good pair too, or the suspect is all of a node's rails as one.
    LessLikely,
    /// Both of those hold.
    LeastLikely,
    Path,
    Device,
    /// A bad device also makes its node's collective look bad, so the node comes last.
    Node,
}

/// How the results of a suspect's retests are counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vote {
    /// Each retest is the same experiment, so the majority decides.
    Majority,
    /// Each retest also crosses something else that may be slow, and another thing each time. So one good
    /// retest clears the suspect, and it takes this many bad ones to blame it.
    Unanimous { bad_retests: usize },
}

#[derive(Debug, Clone)]
pub(crate) struct Suspect {
    pub part: Part,
    pub metric: &'static Metric,
    /// There is at least one test. They are run in turn, so that the suspect meets different partners.
    pub tests: Vec<Test>,
    /// The control is the same test on healthy parts. A bad retest counts only if the control was good.
    pub control: Test,
    /// A suspect without a threshold had no figure to compare with, and can be blamed only for failing.
    pub threshold: Option<Threshold>,
    pub first_shortfall: Shortfall,
    /// These parts were in the same bad trial. If one of them is bad again, that explains the trial.
    pub co_suspects: Vec<Part>,
    /// The first figure was one among this many like figures.
    pub figures_screened: usize,
    pub priority: Priority,
    pub vote: Vote,
    /// The suspect's leaf has no healthy partner for it, so its tests cross an uplink.
    pub crosses_uplink: bool,
}

impl Suspect {
    pub(crate) fn new(
        part: Part,
        metric: &'static Metric,
        tests: Vec<Test>,
        control: Test,
        threshold: Option<Threshold>,
    ) -> Self {
        Self {
            part,
            metric,
            tests,
            control,
            threshold,
            first_shortfall: Shortfall::Clear,
            co_suspects: Vec::new(),
            figures_screened: 1,
            priority: Priority::Likely,
            vote: Vote::Majority,
            crosses_uplink: false,
        }
    }

    pub(crate) fn bottleneck(&self) -> Bottleneck {
        self.threshold.map_or(Bottleneck::Dedicated, Threshold::bottleneck)
    }

    /// Returns a trial that is typical of the suspect's tests.
    pub(crate) fn trial(&self) -> &Trial {
        self.tests[0].first_judged_trial()
    }
}
