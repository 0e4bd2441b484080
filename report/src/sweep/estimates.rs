//! What the model of a guided sweep has learnt, in words and tables.

use fleetramp_model::estimates::{KnobCurve, ModelEstimates};
use fleetramp_model::metric::show;
use fleetramp_model::ranking::Arm;
use fleetramp_model::text::one_line;

use super::view::{View, short_name};
use crate::tables::{Table, percent};

/// A value this close to a cliff, as a percentage of its knob's values, gets a warning.
const NEAR_A_CLIFF_PCT: f64 = 5.0;

#[derive(Clone, Copy)]
pub(crate) struct Estimates<'a> {
    pub view: View<'a>,
    pub model: &'a ModelEstimates,
    /// The curves go through this arm.
    pub arm: &'a Arm,
}

impl<'a> Estimates<'a> {
    pub(crate) fn of(view: View<'a>) -> Option<Self> {
        let model = view.sweep.model.as_ref()?;
        Some(Self { view, model, arm: view.arm(&model.arm)? })
    }

    pub(crate) fn value(self, curve: &KnobCurve) -> &'a str {
        self.arm.knobs.get(&curve.knob).map_or("", String::as_str)
    }

    pub(crate) fn legend(self) -> String {
        format!(
            "An effect is the model's estimate of how far one knob moves {}, as a share of the greatest figure, \
             while the others stay as in {}.",
            self.view.objective(),
            self.arm.id
        )
    }

    pub(crate) fn knobs(self) -> Table {
        let row = |curve: &KnobCurve| {
            let effect = match curve.matters {
                _ if !curve.failing_values.is_empty() => "some fail".into(),
                true => percent(curve.span_pct),
                false => "none seen".into(),
            };
            vec![short_name(&curve.knob), one_line(self.value(curve)), effect]
        };
        Table { header: vec!["Knob", "Value", "Effect"], rows: self.model.knobs.iter().map(row).collect() }
    }

    /// Returns a sentence or two for each cliff, and for each knob with choices that fail.
    pub(crate) fn cliffs(self) -> Vec<String> {
        let mut sentences = Vec::new();
        for curve in &self.model.knobs {
            if !curve.failing_values.is_empty() {
                let (name, values) = (short_name(&curve.knob), curve.failing_values.join(" or "));
                sentences.push(one_line(&format!("Arms fail or hang where {name} is {values}.")));
            }
            let Some(cliff) = &curve.cliff else { continue };
            let figure_at = |value: &str| {
                let point = curve.points.iter().find(|point| point.value == value)?;
                Some(show(self.view.objective(), point.mean))
            };
            let harm = match (cliff.loss_pct, figure_at(&cliff.last_good), figure_at(&cliff.first_bad)) {
                (Some(_), Some(good), Some(bad)) => {
                    format!("{} goes from {good} to {bad}", self.view.objective())
                }
                _ => "arms fail or hang".into(),
            };
            let distance = if cliff.distance_pct <= NEAR_A_CLIFF_PCT {
                "which is close to it, so consider a value further away".into()
            } else {
                format!("which is {:.0}% of the range away", cliff.distance_pct)
            };
            sentences.push(one_line(&format!(
                "{} has a cliff between {} and {}, where {harm}. {} has {}, {distance}.",
                short_name(&curve.knob),
                cliff.last_good,
                cliff.first_bad,
                self.arm.id,
                self.value(curve)
            )));
        }
        sentences
    }

    pub(crate) fn front_legend(self) -> String {
        let traded = self.model.front.as_ref().map_or("", |front| &front.metric);
        format!(
            "By the model's estimates, no arm beats these on both {} and {traded}.",
            self.view.objective()
        )
    }

    pub(crate) fn front(self) -> Table {
        let mut rows = Vec::new();
        if let Some(front) = &self.model.front {
            for point in &front.points {
                rows.push(vec![
                    point.arm.clone(),
                    self.view.arm(&point.arm).map(|arm| self.view.values(arm)).unwrap_or_default(),
                    show(self.view.objective(), point.objective),
                    show(&front.metric, point.metric),
                ]);
            }
        }
        Table { header: vec!["Arm", "Values", "Objective", "Traded for"], rows }
    }
}
