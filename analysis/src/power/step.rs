//! A step's power, from that of its rounds.

use std::collections::BTreeMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::power::{Energy, LEAST_COVERAGE_PCT, Sensor, StepPower};
use fleetramp_model::result::Stage;
use fleetramp_model::stats::mean;
use fleetramp_model::workload::Workload;

use super::round::{MachinePower, RoundPower, sum};

/// A sensor that rose by less than this share of the GPUs' power has not followed the load.
const LEAST_RATIO: f64 = 0.05;
/// In a window with fewer readings, a BMC may still be showing the load before it.
const LEAST_READINGS: u32 = 10;

/// How much a node's own power rose under load, against what its loaded GPUs report.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PowerRise {
    pub ratio: f64,
    pub gpus_w: f64,
}

impl PowerRise {
    /// Returns `None` unless the node's sensor was read often enough to be trusted, and did follow the load.
    fn of(machine: &MachinePower) -> Option<Self> {
        let (gpus_w, whole) = (machine.gpus_w?, machine.power.whole()?);
        let ratio = (machine.power.loaded_w? - machine.power.idle_w?) / gpus_w;
        let is_well_read = whole.coverage_pct >= LEAST_COVERAGE_PCT && whole.readings >= LEAST_READINGS;
        (gpus_w > 0.0 && is_well_read && ratio >= LEAST_RATIO).then_some(Self { ratio, gpus_w })
    }
}

/// Returns each machine's rounds under the step's first workload, which is the one that the headline figures
/// are of.
fn under_first_workload(rounds: &[RoundPower]) -> BTreeMap<&str, Vec<&MachinePower>> {
    let mut by_machine: BTreeMap<&str, Vec<&MachinePower>> = BTreeMap::new();
    for round in rounds.iter().filter(|round| round.workload == rounds[0].workload) {
        for (id, machine) in &round.machines {
            by_machine.entry(id).or_default().push(machine);
        }
    }
    by_machine
}

/// Returns each node's rise in power under the step's first workload, if that takes the GPUs to their peak.
pub(crate) fn power_rises(rounds: &[RoundPower]) -> BTreeMap<&NodeName, PowerRise> {
    let first_workload = rounds.first().and_then(|round| round.workload.as_ref());
    if !first_workload.is_some_and(|workload| workload.properties().draws_peak_power) {
        return BTreeMap::new();
    }
    let machines = under_first_workload(rounds).into_values().flatten();
    machines.filter_map(|machine| Some((machine.node.as_ref()?, PowerRise::of(machine)?))).collect()
}

/// Sums a step's power up, or returns `None` if no sensor was read. In the node stage the figures are those
/// of an average node, and in the fleet stage those of all members together.
pub(crate) fn of_step(rounds: &[RoundPower], stage: Stage, busbw: Option<f64>) -> Option<StepPower> {
    let all = || rounds.iter().flat_map(|round| round.machines.values());
    if all().all(|machine| machine.power.sensors.is_empty()) {
        return None;
    }
    let machines = under_first_workload(rounds);
    let means = |figure| {
        machines.values().filter_map(|rounds| mean_where_measured(rounds, figure)).collect::<Vec<_>>()
    };
    let loaded = means(|machine| machine.power.loaded_w);
    let (machines_summed, machines_averaged) = match stage {
        Stage::Node => (1, loaded.len().max(1)),
        Stage::Domain | Stage::Fleet => (loaded.len(), 1),
    };
    let idle_w = mean(&means(|machine| machine.power.idle_w)).map(|watts| watts * machines_summed as f64);
    let loaded_w = mean(&loaded).map(|watts| watts * machines_summed as f64);
    let total_w = sum(loaded.iter().copied());
    let total_flops_per_s = sum(means(|machine| Some(machine.flops_per_s))).filter(|&flops| flops > 0.0);
    let wholes = || all().filter_map(|machine| machine.power.whole());
    let total_joules = sum(wholes().filter_map(|whole| whole.joules));
    Some(StepPower {
        idle_w,
        loaded_w,
        delta_w: loaded_w.zip(idle_w).map(|(loaded, idle)| loaded - idle),
        total_w,
        joules: total_joules.map(|joules| joules / machines_averaged as f64),
        total_joules,
        flops_per_joule: total_flops_per_s.zip(total_w).map(|(flops, watts)| flops / watts),
        bytes_per_joule: busbw.zip(mean_w_in_collectives(rounds)).map(|(busbw, watts)| busbw / watts),
        reporting_ratio: mean(&power_rises(rounds).values().map(|rise| rise.ratio).collect::<Vec<_>>()),
        machines: machines.len(),
        measured_machines: loaded.len(),
        coverage_pct: wholes().map(|whole| whole.coverage_pct).sum::<f64>() / all().count() as f64,
        sensors: by_sensor(rounds, stage),
    })
}

/// Averages a figure over those of one machine's rounds in which its power under load was measured.
fn mean_where_measured(rounds: &[&MachinePower], figure: fn(&MachinePower) -> Option<f64>) -> Option<f64> {
    let measured = rounds.iter().filter(|machine| machine.power.loaded_w.is_some());
    mean(&measured.filter_map(|machine| figure(machine)).collect::<Vec<_>>())
}

/// Returns the mean power of one machine during the step's collectives.
fn mean_w_in_collectives(rounds: &[RoundPower]) -> Option<f64> {
    let collectives =
        rounds.iter().filter(|round| round.workload.as_ref().is_some_and(Workload::is_collective));
    mean(
        &collectives
            .flat_map(|round| round.machines.values())
            .filter_map(|machine| machine.power.loaded_w)
            .collect::<Vec<_>>(),
    )
}

/// Returns each sensor's readings over the whole step.
fn by_sensor(rounds: &[RoundPower], stage: Stage) -> Vec<Energy> {
    let mut readings: BTreeMap<&Sensor, BTreeMap<&str, Vec<&Energy>>> = BTreeMap::new();
    for (id, machine) in rounds.iter().flat_map(|round| &round.machines) {
        for energy in &machine.power.sensors {
            readings.entry(&energy.sensor).or_default().entry(id).or_default().push(energy);
        }
    }
    readings.into_iter().map(|(sensor, by_machine)| combine(sensor, &by_machine, stage)).collect()
}

/// Combines one sensor's readings, first over each machine's rounds and then over the machines. The node
/// stage averages the machines, and the fleet stage sums them.
fn combine(sensor: &Sensor, by_machine: &BTreeMap<&str, Vec<&Energy>>, stage: Stage) -> Energy {
    let over_machines = |over_rounds: fn(&[&Energy]) -> Option<f64>| {
        let figures: Vec<_> = by_machine.values().filter_map(|rounds| over_rounds(rounds)).collect();
        if stage == Stage::Node { mean(&figures) } else { sum(figures) }
    };
    let all = || by_machine.values().flatten();
    Energy {
        sensor: sensor.clone(),
        mean_w: over_machines(|rounds| {
            mean(&rounds.iter().filter_map(|energy| energy.mean_w).collect::<Vec<_>>())
        }),
        joules: over_machines(|rounds| sum(rounds.iter().filter_map(|energy| energy.joules))),
        coverage_pct: all().map(|energy| energy.coverage_pct).sum::<f64>() / all().count() as f64,
        readings: all().fold(0, |sum, energy| energy.readings.saturating_add(sum)),
        discarded: all().fold(0, |sum, energy| energy.discarded.saturating_add(sum)),
    }
}
