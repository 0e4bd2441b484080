//! The power of a run's nodes, by the readings in their heartbeats.

use std::collections::HashMap;

use fleetramp_model::stats::mean;
use fleetramp_model::time::Moment;

/// What one worker has reported of its machine's power.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PowerReadings {
    /// The latest reading comes with the moment at which we asked for it.
    latest: Option<(Moment, f64)>,
    lowest_w: Option<f64>,
}

impl PowerReadings {
    pub(super) fn record(&mut self, asked: Moment, watts: Option<f64>) {
        self.latest = watts.map(|watts| (asked, watts));
        self.lowest_w = self.lowest_w.into_iter().chain(watts).reduce(f64::min);
    }

    pub(super) fn without_latest(self) -> Self {
        Self { latest: None, ..self }
    }
}

#[derive(Default)]
struct Machine {
    is_loaded: bool,
    fresh_w: Option<f64>,
    lowest_w: Option<f64>,
}

/// Sums the power of the workers' machines. Each worker comes with its machine's boot id, and with whether it
/// is loaded. There is no sum unless a loaded machine has a reading from `since` on.
///
/// A resting machine counts at its lowest reading, since its latest may still be of its last load. A machine
/// without a reading is taken to be like the others in its state.
pub(super) fn total_w<'a>(
    workers: impl Iterator<Item = (&'a str, PowerReadings, bool)>,
    since: Moment,
) -> Option<f64> {
    let mut machines: HashMap<&str, Machine> = HashMap::new();
    for (boot_id, readings, is_loaded) in workers {
        let machine = machines.entry(boot_id).or_default();
        let fresh_w = readings.latest.filter(|&(asked, _)| asked >= since).map(|(_, watts)| watts);
        machine.is_loaded |= is_loaded;
        machine.fresh_w = machine.fresh_w.or(fresh_w);
        machine.lowest_w = machine.lowest_w.or(readings.lowest_w);
    }
    let loaded = machines.values().filter(|machine| machine.is_loaded);
    let usual_loaded_w = mean(&loaded.filter_map(|machine| machine.fresh_w).collect::<Vec<_>>())?;
    let usual_resting_w =
        mean(&machines.values().filter_map(|machine| machine.lowest_w).collect::<Vec<_>>())?;
    let watts = |machine: &Machine| {
        if machine.is_loaded {
            machine.fresh_w.unwrap_or(usual_loaded_w)
        } else {
            machine.lowest_w.unwrap_or(usual_resting_w)
        }
    };
    Some(machines.values().map(watts).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_batchs_load_and_a_machine_without_a_sensor_count_as_at_rest() {
        let loaded_at = |asked| {
            let mut readings = PowerReadings::default();
            readings.record(Moment(0), Some(300.0));
            readings.record(Moment(asked), Some(1100.0));
            readings
        };
        let workers = [
            ("a", loaded_at(9), true),
            ("a", PowerReadings::default(), true),
            ("b", loaded_at(9), false),
            ("c", PowerReadings::default(), false),
        ];
        assert_eq!([5, 10].map(|since| total_w(workers.into_iter(), Moment(since))), [Some(1700.0), None]);
    }
}
