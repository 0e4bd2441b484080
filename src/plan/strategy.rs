//! The flags that say how a sweep chooses its arms.

use anyhow::{Result, ensure};
use clap::value_parser;
use fleetramp_analysis::sweep::least_guided_trials;
use fleetramp_model::plan::Plan;
use fleetramp_model::sweep::{Guided, MOST_ARMS, MOST_GUIDED_KNOBS, MOST_TRIALS, SweepPlan};

use super::sweep::SWEEP;

const USUAL_TRIALS: u32 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Search {
    Halving,
    Guided,
}

#[derive(Debug, clap::Args)]
pub(crate) struct StrategyFlags {
    /// Run the whole grid and halve a large one, or let a model choose the arms. With guided, a preset varies more knobs, over ranges
    #[arg(long, help_heading = SWEEP, value_name = "NAME", default_value = "halving", ignore_case = true)]
    pub search: Search,
    /// The trials of a guided search, finals included [default: 200, or as many as --deadline allows]
    #[arg(long, help_heading = SWEEP, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_TRIALS)))]
    max_trials: Option<u32>,
}

impl StrategyFlags {
    /// Refuses a space that is too large for the search.
    pub(super) fn check_size(&self, sweep: &SweepPlan) -> Result<()> {
        match self.search {
            Search::Guided => ensure!(
                sweep.axes.len() <= MOST_GUIDED_KNOBS,
                "a guided search takes up to {MOST_GUIDED_KNOBS} knobs, and this has {}",
                sweep.axes.len()
            ),
            Search::Halving => {
                ensure!(self.max_trials.is_none(), "--max-trials is for --search guided; a grid runs whole");
                let sizes: Vec<_> = sweep.axes.iter().map(|axis| axis.values.len().to_string()).collect();
                ensure!(
                    sweep.arm_count() <= MOST_ARMS,
                    "a grid of {} is over the limit of {MOST_ARMS} arms; vary less, or give --search guided",
                    sizes.join(" × ")
                );
            }
        }
        Ok(())
    }

    /// Returns the budget of a guided search. `has_deadline` says whether the user gave `--deadline`.
    pub(super) fn guided(
        &self,
        sweep: &SweepPlan,
        plan: &Plan,
        has_deadline: bool,
    ) -> Result<Option<Guided>> {
        if self.search == Search::Halving {
            return Ok(None);
        }
        let max_trials = self.max_trials.unwrap_or(if has_deadline { MOST_TRIALS } else { USUAL_TRIALS });
        let least = least_guided_trials(sweep.repeats as usize, plan.node_counts.len());
        ensure!(
            max_trials as usize >= least,
            "a search and its finals need {least} trials, and {max_trials} are allowed; \
             raise --max-trials, or lower --repeats"
        );
        Ok(Some(Guided { max_trials }))
    }
}
