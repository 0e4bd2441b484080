//! What the model of a guided sweep has learnt. These are estimates, and only the finals name a winner.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::knob::Knob;
use crate::sweep::Goal;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelEstimates {
    /// Each curve moves one knob of this arm. It is the winner, or else the best finalist.
    pub arm: String,
    /// The knob that matters most comes first.
    pub knobs: Vec<KnobCurve>,
    pub front: Option<Front>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KnobCurve {
    pub knob: Knob,
    /// This is the span of the curve, as a percentage of its greatest figure.
    pub span_pct: f64,
    /// The span is 2% or more, and beyond the model's uncertainty, or some values make arms fail.
    pub matters: bool,
    /// The values are numbers in ascending order, and not unrelated choices.
    pub is_ordered: bool,
    pub points: Vec<CurvePoint>,
    /// This is the nearest one, if the sweep has met any along this knob.
    pub cliff: Option<Cliff>,
    /// Arms fail or hang with these choices. Among ordered values, that is a cliff.
    pub failing_values: Vec<String>,
}

/// The objective at one value of a knob, with the model's 95% interval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurvePoint {
    pub value: String,
    pub mean: f64,
    pub ci_low: f64,
    pub ci_high: f64,
}

/// A sudden loss between two values of a knob.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cliff {
    pub last_good: String,
    pub first_bad: String,
    /// This is a percentage of the greatest figure along the knob. It is absent where arms fail or hang beyond the cliff.
    pub loss_pct: Option<f64>,
    /// This is how far the arm is from `last_good`, as a percentage of the knob's values.
    pub distance_pct: f64,
}

/// The arms that no other arm beats on both the objective and a second metric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Front {
    pub metric: String,
    pub goal: Goal,
    /// The arm with the best objective comes first.
    pub points: Vec<FrontPoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FrontPoint {
    pub arm: String,
    pub objective: f64,
    pub metric: f64,
}
