//! A sweep's ranking and its verdict, in words and tables.

pub mod files;
mod html;
mod snippet;

use fleetramp_model::metric::{self, show};
use fleetramp_model::ranking::{Arm, ArmStatus, Interval, Ranking, SweepResult};
use fleetramp_model::result::RunResult;
use fleetramp_model::sweep::{Goal, SweepPlan};
use fleetramp_model::text::{count, one_line, shortened};

use crate::markup::{self, escaped, section};
use crate::tables::{self, Table, percent, shown};
use crate::terminal::{aligned, wrapped};

const MOST_ARMS_IN_TERMINAL: usize = 13;
const MOST_EFFECTS_IN_TERMINAL: usize = 12;

/// A sweep's result with its plan.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    run: &'a RunResult,
    plan: &'a SweepPlan,
    sweep: &'a SweepResult,
}

fn signed(pct: f64) -> String {
    format!("{pct:+.1}%")
}

/// The mean, and half of the interval.
fn with_margin(
    figure: Option<&Interval>,
    show: impl Fn(f64) -> String,
    margin: impl Fn(f64) -> String,
) -> String {
    match figure {
        Some(&Interval { mean, ci_high: Some(high), .. }) => {
            format!("{} ± {}", show(mean), margin(high - mean))
        }
        figure => shown(figure.map(|figure| figure.mean), show),
    }
}

impl<'a> View<'a> {
    pub fn of(run: &'a RunResult) -> Option<Self> {
        Some(Self { run, plan: run.plan.sweep.as_ref()?, sweep: run.sweep.as_ref()? })
    }

    fn objective(self) -> &'a str {
        self.sweep.objective.as_deref().unwrap_or_default()
    }

    fn winner(self) -> Option<&'a Arm> {
        self.sweep.ranking.arms.iter().find(|arm| Some(&arm.id) == self.sweep.ranking.winner.as_ref())
    }

    /// The knobs that tell arms apart, or all of a grid of one.
    fn varied(self) -> impl Iterator<Item = &'a fleetramp_model::knob::Knob> {
        self.plan
            .axes
            .iter()
            .filter(move |axis| axis.values.len() > 1 || self.plan.arm_count() == 1)
            .map(|axis| &axis.knob)
    }

    fn values(self, arm: &Arm) -> String {
        let values: Vec<_> =
            self.varied().filter_map(|knob| arm.knobs.get(knob)).map(|value| one_line(value)).collect();
        match arm.is_control {
            true if values.len() == self.varied().count() => format!("as found: {}", values.join(" ")),
            true => "as found".into(),
            false => values.join(" "),
        }
    }

    pub fn workload(self) -> String {
        let backend = self.run.backend.map(|backend| format!(" on {backend}")).unwrap_or_default();
        let load = self
            .plan
            .script
            .as_ref()
            .map_or(format!("{}{backend}", self.plan.pattern), |script| script.name.clone());
        let goal = if self.sweep.goal == Goal::Max { "most" } else { "least" };
        let aim =
            self.sweep.objective.as_ref().map(|name| format!(", for the {goal} {name}")).unwrap_or_default();
        format!(
            "{}{load} over {}{aim}",
            if self.run.simulated { "SIMULATED, " } else { "" },
            count(self.sweep.ranking.node_count, "node")
        )
    }

    fn legend(self) -> String {
        let knobs: Vec<_> = self.varied().map(ToString::to_string).collect();
        format!("The values are of {}. Margins are at 95%, and a gain is over the control.", knobs.join(", "))
    }

    fn ranking(self, ranking: &Ranking) -> Table {
        let figure = |value| show(self.objective(), value);
        let row = |arm: &Arm| {
            let note = match arm.status {
                _ if ranking.winner.as_ref() == Some(&arm.id) => "winner".into(),
                _ if ranking.ties.contains(&arm.id) => "tie".into(),
                ArmStatus::Compared => String::new(),
                status => status.word().replace('_', " "),
            };
            let gain = with_margin(arm.gain_pct.as_ref(), signed, |pct| format!("{pct:.1}"));
            vec![
                arm.id.clone(),
                self.values(arm),
                with_margin(arm.metrics.get(self.objective()), figure, figure),
                gain,
                note,
            ]
        };
        Table {
            header: vec!["Arm", "Values", "Objective", "Gain", ""],
            rows: ranking.arms.iter().map(row).collect(),
        }
    }

    fn effects(self) -> Table {
        let rows = self.sweep.effects.iter().map(|effect| {
            vec![
                effect.knob.to_string(),
                one_line(&effect.value),
                show(self.objective(), effect.mean),
                shown(effect.gain_pct, signed),
            ]
        });
        Table { header: vec!["Knob", "Value", "Mean", "Gain"], rows: rows.collect() }
    }

    /// Each arm's objective at the largest node count against its own at the smallest.
    fn scalability(self) -> Table {
        let mut arms: Vec<_> =
            self.sweep.ranking.arms.iter().filter_map(|arm| Some((arm, arm.scalability_pct?))).collect();
        arms.sort_by(|a, b| b.1.total_cmp(&a.1));
        let rows = arms.into_iter().map(|(arm, pct)| vec![arm.id.clone(), self.values(arm), percent(pct)]);
        Table { header: vec!["Arm", "Values", "Of its figure at the fewest nodes"], rows: rows.collect() }
    }

    fn metrics(self) -> Table {
        let compared = self.sweep.ranking.arms.iter().filter(|arm| arm.status <= ArmStatus::MissedConstraint);
        let all = compared.flat_map(|arm| arm.metrics.iter().map(move |(name, figure)| (arm, name, figure)));
        let rows = all
            .filter(|(_, name, figure)| {
                figure.mean != 0.0 || metric::counters().all(|counter| counter != *name)
            })
            .map(|(arm, name, figure)| {
                vec![
                    arm.id.clone(),
                    self.values(arm),
                    name.clone(),
                    with_margin(Some(figure), |value| show(name, value), |value| show(name, value)),
                ]
            });
        Table { header: vec!["Arm", "Values", "Metric", "Mean"], rows: rows.collect() }
    }

    pub fn verdict(self) -> String {
        let ranking = &self.sweep.ranking;
        let simulated = if self.run.simulated { " (simulated)" } else { "" };
        if let Some(winner) = self.winner() {
            let gain = winner
                .gain_pct
                .map(|gain| format!(", with a gain of {}", signed(gain.mean)))
                .unwrap_or_default();
            let missed =
                ranking.arms.iter().find(|arm| arm.is_control).and_then(|control| control.reason.as_ref());
            let missed =
                missed.map(|reason| format!(" Under the settings as found, {reason}.")).unwrap_or_default();
            let ties = if ranking.ties.is_empty() {
                String::new()
            } else {
                format!(" It cannot be told from {}.", ranking.ties.join(", "))
            };
            return format!("{} ({}) wins{gain}{simulated}.{ties}{missed}", winner.id, self.values(winner));
        }
        let has = |status| ranking.arms.iter().any(|arm| arm.status == status && !arm.is_control);
        let was_stopped = !self.run.complete
            || self
                .run
                .findings
                .iter()
                .any(|finding| finding.code == fleetramp_model::finding::Code::NotMeasured);
        match ranking.least_visible_gain_pct {
            _ if !self.sweep.restored => "no winner is named, and a setting may not be back. Where a worker has died, run `fleetramp restore`.".into(),
            _ if was_stopped => "no winner is named, since the comparison is not whole.".into(),
            _ if !has(ArmStatus::Compared) && has(ArmStatus::MissedConstraint) => {
                format!("no arm keeps the constraints{simulated}.")
            }
            Some(least) => {
                let more = ranking.repeats_for_half.map(|repeats| {
                    format!(" To see {}, give --repeats {repeats}.", percent((least / 2.0).max(2.0)))
                });
                format!(
                    "nothing beats the current settings{simulated}. A gain of {} would have been seen.{}",
                    percent(least),
                    more.unwrap_or_default()
                )
            }
            None => format!("nothing beats the current settings{simulated}."),
        }
    }

    pub fn terminal(self) -> String {
        let mut table = self.ranking(&self.sweep.ranking);
        let (all, mut place) = (table.rows.len(), 0);
        table.rows.retain(|row| {
            place += 1;
            place <= MOST_ARMS_IN_TERMINAL || row[0] == fleetramp_model::ranking::CONTROL
        });
        table.rows.iter_mut().for_each(|row| row[1] = shortened(&row[1], 20));
        let more = if all > table.rows.len() {
            format!(" results.csv has {}.", count(all - table.rows.len(), "more arm"))
        } else {
            String::new()
        };
        let mut parts = vec![
            wrapped(&format!("Sweep {}: {}", self.run.ramp_run_id, self.workload()), ""),
            aligned(&table) + &wrapped(&(self.legend() + &more), ""),
        ];
        let effects = self.effects();
        let has_effects =
            self.varied().count() > 1 && (1..=MOST_EFFECTS_IN_TERMINAL).contains(&effects.rows.len());
        parts.extend(has_effects.then(|| aligned(&effects)));
        parts.extend(
            Some(self.scalability()).filter(|table| !table.rows.is_empty()).map(|table| aligned(&table)),
        );
        parts.extend(crate::terminal::findings(self.run));
        parts.push(wrapped(
            &format!("{}: {}", self.run.overall_status.word().to_uppercase(), self.verdict()),
            "",
        ));
        for (name, text) in self.snippets() {
            let lines: Vec<_> = text
                .lines()
                .filter(|line| !line.starts_with('#'))
                .map(|line| format!("    {}\n", one_line(line)))
                .collect();
            parts.push(if lines.len() <= 8 {
                format!("To apply it ({name}):\n{}", lines.concat())
            } else {
                format!("To apply it, see {name}.\n")
            });
        }
        parts.join("\n")
    }

    /// How much was run, and whether all is as it was.
    pub fn effort(self) -> String {
        format!(
            "{}, and {} in the comparison. {}",
            count(self.sweep.trials as usize, "trial"),
            count(self.sweep.ranking.blocks, "block"),
            if self.sweep.restored { "Every setting is back" } else { "A SETTING MAY NOT BE BACK" },
        )
    }

    fn full_ranking(self) -> Table {
        let mut ranking = self.ranking(&self.sweep.ranking);
        ranking.header.extend(["Samples", "Reason"]);
        for (row, arm) in ranking.rows.iter_mut().zip(&self.sweep.ranking.arms) {
            row.extend([arm.samples.to_string(), arm.reason.clone().unwrap_or_default()]);
        }
        ranking
    }

    /// What follows the findings.
    pub fn markdown(self) -> String {
        let run = self.run;
        let mut text = section("Ranking", &escaped(&self.legend()), &self.full_ranking());
        for (name, snippet) in self.snippets() {
            text += &format!("\n## The winner, as `{name}`\n\n{}", markup::code(&snippet));
        }
        text += &section("Effects", "Each value's mean over all the arms that have it.", &self.effects());
        text += &section("Scalability", "", &self.scalability());
        for smaller in &self.sweep.smaller_node_counts {
            text +=
                &section(&format!("At {}", count(smaller.node_count, "node")), "", &self.ranking(smaller));
        }
        text += &section("All metrics", "A counter that did not move is left out.", &self.metrics());
        text += &crate::power::markdown(self.run);
        text + &section("Not tested", "", &tables::skipped(run))
    }

    /// The lines that `summary.txt` has for a sweep alone.
    pub fn summary(self) -> String {
        let gain = self.winner().and_then(|winner| winner.gain_pct).map(|gain| format!("{:.1}", gain.mean));
        let lines = [
            ("objective", self.sweep.objective.clone()),
            ("winner", self.sweep.ranking.winner.clone()),
            ("winner_gain_pct", gain),
            ("restored", Some(self.sweep.restored.to_string())),
        ];
        lines.map(|(key, value)| format!("{key}={}\n", one_line(value.as_deref().unwrap_or("null")))).concat()
    }
}
