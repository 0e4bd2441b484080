//! What a run's nodes draw, by their heartbeats.

use std::collections::HashMap;

use fleetramp_model::time::Moment;

use super::context::Link;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Draw {
    /// With the moment at which we asked.
    latest: Option<(Moment, f64)>,
    lowest_w: Option<f64>,
}

impl Draw {
    pub(super) fn record(&mut self, asked: Moment, watts: Option<f64>) {
        self.latest = watts.map(|watts| (asked, watts));
        self.lowest_w = self.lowest_w.into_iter().chain(watts).reduce(f64::min);
    }
}

/// Each link comes with whether it is loaded. `None` if no loaded one has a reading from `since` on.
pub(super) fn total_w<'a>(links: impl Iterator<Item = (&'a Link, bool)>, since: Moment) -> Option<f64> {
    let machines = links.filter_map(|(link, is_loaded)| {
        let draw = Draw { latest: link.draw.latest.filter(|_| link.is_connected()), ..link.draw };
        Some((link.inventory.as_ref()?.boot_id.as_str(), draw, is_loaded))
    });
    of_machines(machines, since)
}

/// A resting machine counts at its lowest, since its latest reading may still be of its last load. One
/// without a reading is taken to be like the others in its state.
fn of_machines<'a>(workers: impl Iterator<Item = (&'a str, Draw, bool)>, since: Moment) -> Option<f64> {
    let mut machines: HashMap<&str, (bool, Option<f64>, Option<f64>)> = HashMap::new();
    for (id, draw, is_loaded) in workers {
        let (loaded, now_w, lowest_w) = machines.entry(id).or_default();
        let fresh_w = draw.latest.filter(|&(asked, _)| asked >= since).map(|(_, watts)| watts);
        (*loaded, *now_w, *lowest_w) = (*loaded || is_loaded, now_w.or(fresh_w), lowest_w.or(draw.lowest_w));
    }
    let mean =
        |figures: Vec<f64>| (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64);
    let loaded_w = mean(machines.values().filter(|own| own.0).filter_map(|own| own.1).collect())?;
    let resting_w = mean(machines.values().filter_map(|own| own.2).collect())?;
    Some(
        machines
            .values()
            .map(
                |&(is_loaded, now_w, lowest_w)| {
                    if is_loaded { now_w.unwrap_or(loaded_w) } else { lowest_w.unwrap_or(resting_w) }
                },
            )
            .sum(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_batchs_load_and_a_machine_without_a_sensor_count_as_at_rest() {
        let loaded_at = |asked| {
            let mut draw = Draw::default();
            draw.record(Moment(0), Some(300.0));
            draw.record(Moment(asked), Some(1100.0));
            draw
        };
        let workers = [
            ("a", loaded_at(9), true),
            ("a", Draw::default(), true),
            ("b", loaded_at(9), false),
            ("c", Draw::default(), false),
        ];
        assert_eq!(
            [5, 10].map(|since| of_machines(workers.into_iter(), Moment(since))),
            [Some(1700.0), None]
        );
    }
}
