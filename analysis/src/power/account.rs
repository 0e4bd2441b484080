//! The energy and the peak power of a whole run so far.

use std::collections::BTreeMap;

use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::power::RunPower;
use fleetramp_model::text::shortened;

use super::round::{RoundPower, sum};

#[derive(Debug, Clone)]
enum Sensing {
    /// The machine was measured in at least one round.
    Measured,
    NeverMeasured {
        node: NodeName,
        why: String,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PowerAccount {
    joules: Option<f64>,
    peak_w: Option<f64>,
    /// These two give the mean coverage over every machine of every round.
    coverage_pct_sum: f64,
    machine_rounds: usize,
    /// The key is the machine's boot id.
    sensing: BTreeMap<String, Sensing>,
}

impl PowerAccount {
    /// Adds a round's energy, and notes the machines that could not be measured in it.
    pub(crate) fn add(&mut self, round: &RoundPower) {
        let wholes = || round.machines.values().filter_map(|machine| machine.power.whole());
        self.joules = sum(self.joules.into_iter().chain(wholes().filter_map(|whole| whole.joules)));
        self.peak_w = self.peak_w.into_iter().chain(round.loaded_w()).reduce(f64::max);
        self.coverage_pct_sum += wholes().map(|whole| whole.coverage_pct).sum::<f64>();
        self.machine_rounds += round.machines.len();

        for (id, machine) in &round.machines {
            let Some(node) = &machine.node else { continue };
            let sensing = match (&machine.power.problem, self.sensing.get(id)) {
                (None, _) => Sensing::Measured,
                (Some(_), Some(Sensing::Measured)) => continue,
                // The longest explanation is that of the worker that tried the sensors.
                (Some(why), Some(Sensing::NeverMeasured { why: known, .. })) if why.len() <= known.len() => {
                    continue;
                }
                (Some(why), _) => Sensing::NeverMeasured { node: node.clone(), why: why.clone() },
            };
            self.sensing.insert(id.clone(), sensing);
        }
    }

    pub(crate) fn result(&self, is_simulated: bool) -> RunPower {
        RunPower {
            joules: self.joules,
            peak_w: self.peak_w,
            coverage_pct: self.coverage_pct_sum / self.machine_rounds.max(1) as f64,
            not_measured: self.why_not_measured(is_simulated),
        }
    }

    /// Says why the totals lack some machines or all of them. It gives the first machine's reason for them
    /// all.
    fn why_not_measured(&self, is_simulated: bool) -> Option<String> {
        let mut unmeasured = Vec::new();
        for sensing in self.sensing.values() {
            if let Sensing::NeverMeasured { node, why } = sensing {
                unmeasured.push((node, why));
            }
        }
        match unmeasured.first() {
            Some(&(_, why)) if unmeasured.len() == self.sensing.len() => Some(why.clone()),
            Some((_, why)) => {
                Some(format!("on {}, {why}", shortened(&fold(unmeasured.iter().map(|&(node, _)| node)), 200)))
            }
            None if is_simulated => Some("simulated nodes have no sensors".into()),
            None => self.peak_w.is_none().then(|| "no window was measured".into()),
        }
    }
}
