//! A step's power, from that of its rounds.

use std::collections::BTreeMap;

use fleetramp_model::name::NodeName;
use fleetramp_model::power::{Energy, LEAST_COVERAGE_PCT, Sensor, StepPower};
use fleetramp_model::result::Stage;
use fleetramp_model::workload::Workload;

use super::{Machine, RoundPower, sum};
use crate::stats::mean;

/// A sensor that moved by less than this share of the GPUs' draw has not followed the load.
const LEAST_RATIO: f64 = 0.05;
/// In a window of fewer, a BMC may still show the load before.
const LEAST_READINGS: u32 = 10;

/// Each machine's rounds under the step's first workload.
fn headline(rounds: &[RoundPower]) -> BTreeMap<&str, Vec<&Machine>> {
    let mut machines: BTreeMap<&str, Vec<&Machine>> = BTreeMap::new();
    for round in rounds.iter().filter(|round| round.workload == rounds[0].workload) {
        round.machines.iter().for_each(|(id, machine)| machines.entry(id).or_default().push(machine));
    }
    machines
}

/// By node: the rise of its power over what its loaded GPUs report, and what they report.
pub fn reporting_ratios(rounds: &[RoundPower]) -> BTreeMap<&NodeName, (f64, f64)> {
    let is_compute = rounds.first().is_some_and(|round| matches!(round.workload, Some(Workload::Compute(_))));
    let all = headline(rounds).into_values().flatten().filter(|_| is_compute);
    all.filter_map(|Machine { node, power, gpus_w, .. }| {
        let (gpus_w, _) = (
            gpus_w.filter(|&watts| watts > 0.0)?,
            power.whole().filter(|whole| {
                whole.coverage_pct >= LEAST_COVERAGE_PCT && whole.readings >= LEAST_READINGS
            })?,
        );
        let ratio = Some((power.loaded_w? - power.idle_w?) / gpus_w).filter(|&ratio| ratio >= LEAST_RATIO)?;
        Some((node.as_ref()?, (ratio, gpus_w)))
    })
    .collect()
}

/// `None` if no sensor was read.
pub fn of_step(rounds: &[RoundPower], stage: Stage, busbw: Option<f64>) -> Option<StepPower> {
    let all = || rounds.iter().flat_map(|round| round.machines.values());
    all().find(|machine| !machine.power.sensors.is_empty())?;
    let machines = headline(rounds);
    // Each machine's mean over its own rounds, for those that have a loaded figure.
    let each = |figure: fn(&Machine) -> Option<f64>| -> Vec<f64> {
        let of_machine = |own: &Vec<&Machine>| {
            mean(
                &own.iter()
                    .filter(|own| own.power.loaded_w.is_some())
                    .filter_map(|own| figure(own))
                    .collect::<Vec<_>>(),
            )
        };
        machines.values().filter_map(of_machine).collect()
    };
    let loaded = each(|own| own.power.loaded_w);
    let scale = if stage == Stage::Node { 1.0 } else { loaded.len() as f64 };
    let [idle_w, loaded_w] =
        [&each(|own| own.power.idle_w), &loaded].map(|figures| mean(figures).map(|watts| watts * scale));
    let total_w = sum(loaded.iter().copied());
    let sensors = by_sensor(rounds, stage);
    let wholes = || all().filter_map(|machine| machine.power.whole());
    let total_joules = sum(wholes().filter_map(|whole| whole.joules));
    Some(StepPower {
        idle_w,
        loaded_w,
        delta_w: loaded_w.zip(idle_w).map(|(loaded, idle)| loaded - idle),
        total_w,
        joules: total_joules
            .map(|joules| if stage == Stage::Node { joules / loaded.len().max(1) as f64 } else { joules }),
        total_joules,
        flops_per_joule: sum(each(|own| Some(own.flops_per_s)).into_iter())
            .filter(|&flops| flops > 0.0)
            .zip(total_w)
            .map(|(flops, watts)| flops / watts),
        bytes_per_joule: busbw.zip(mean(&of_traffic(rounds))).map(|(busbw, watts)| busbw / watts),
        reporting_ratio: mean(
            &reporting_ratios(rounds).values().map(|&(ratio, _)| ratio).collect::<Vec<_>>(),
        ),
        machines: machines.len(),
        measured_machines: loaded.len(),
        coverage_pct: wholes().map(|whole| whole.coverage_pct).sum::<f64>() / all().count() as f64,
        sensors,
    })
}

fn of_traffic(rounds: &[RoundPower]) -> Vec<f64> {
    let traffic = rounds.iter().filter(|round| matches!(round.workload, Some(Workload::Traffic(_))));
    traffic.flat_map(|round| round.machines.values()).filter_map(|machine| machine.power.loaded_w).collect()
}

fn by_sensor(rounds: &[RoundPower], stage: Stage) -> Vec<Energy> {
    let mut found: BTreeMap<&Sensor, BTreeMap<&str, Vec<&Energy>>> = BTreeMap::new();
    for (id, machine) in rounds.iter().flat_map(|round| &round.machines) {
        machine
            .power
            .sensors
            .iter()
            .for_each(|energy| found.entry(&energy.sensor).or_default().entry(id).or_default().push(energy));
    }
    let of_sensor = |(sensor, machines): (&Sensor, BTreeMap<&str, Vec<&Energy>>)| {
        let over_machines = |own: fn(&[&Energy]) -> Option<f64>| {
            let figures: Vec<_> = machines.values().filter_map(|rounds| own(rounds)).collect();
            if stage == Stage::Node { mean(&figures) } else { sum(figures.into_iter()) }
        };
        let all = || machines.values().flatten();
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
    };
    found.into_iter().map(of_sensor).collect()
}
