//! A soak's series: the traffic's busbw, and each device's compute as a share of its start.

use fleetramp_model::result::RunResult;
use fleetramp_model::soak::{Soak, SoakSeries};
use fleetramp_model::stats::median;
use fleetramp_model::text::{count, one_line};
use maud::{Markup, html};

use super::chart::{self, Axis, Look, MOST_SERIES, Plot};
use super::table;
use crate::details::seconds;
use crate::soak;

/// Imported runs can bring any number of turns, and the table has them all.
const MOST_TURNS_DRAWN: usize = 8;

pub(super) fn section(result: &RunResult) -> Markup {
    html! {
        @for (turn, sentence) in result.soaks.iter().zip(soak::sentences(result)).take(MOST_TURNS_DRAWN) {
            p { (one_line(&sentence)) }
            (chart::grid([traffic(turn), devices(turn)].into_iter().flatten()))
        }
        @let parts = soak::table(result);
        @if !parts.rows.is_empty() {
            p.note { (soak::PREFACE) }
            (table::plain(&parts))
        }
    }
}

/// The time into a turn, in a unit that suits its length.
struct Time {
    unit: &'static str,
    unit_s: f64,
    length: f64,
}

impl Time {
    fn of(soak: &Soak) -> Self {
        let (unit, unit_s) = match soak.duration_s {
            ..300.0 => ("s", 1.0),
            ..18_000.0 => ("min", 60.0),
            _ => ("h", 3600.0),
        };
        Self { unit, unit_s, length: soak.duration_s / unit_s }
    }

    fn plot(&self, y: Axis) -> Plot {
        Plot::new(Axis::up_to("Time into the soak", self.unit, self.length), y)
    }

    /// Puts each figure at the middle of its slice.
    fn points(&self, slices: &[f64]) -> Vec<(f64, f64)> {
        let middle = |slice: usize| self.length * (slice as f64 + 0.5) / slices.len() as f64;
        slices.iter().enumerate().map(|(slice, &figure)| (middle(slice), figure)).collect()
    }

    fn flag_fall(&self, plot: &mut Plot, series: &SoakSeries) {
        if let Some(at_s) = series.fell_at_s.filter(|&at_s| at_s > 0.0) {
            plot.flag(at_s / self.unit_s, &format!("fell after {}", seconds(at_s)));
        }
    }
}

fn traffic(soak: &Soak) -> Option<Markup> {
    let (series, time) = (soak.traffic.as_ref().filter(|series| !series.slices.is_empty())?, Time::of(soak));
    let mut plot =
        time.plot(Axis::from_zero("busbw", "B/s", series.slices.iter().copied().chain(series.last_step)));
    plot.line(Look::Series(0), time.points(&series.slices).into_iter());
    plot.key(Look::Series(0).key("sustained", true, false));
    if let Some(busbw) = series.last_step {
        plot.level(busbw, "as in the last step");
    }
    time.flag_fall(&mut plot, series);
    Some(plot.render("Traffic through the soak"))
}

/// Draws the range of the devices that held, and a line for each of the worst that fell.
fn devices(soak: &Soak) -> Option<Markup> {
    let shares_pct = |device: &SoakSeries| -> Option<Vec<f64>> {
        let start = device.start.filter(|&start| start > 0.0)?;
        Some(device.slices.iter().map(|figure| 100.0 * figure / start).collect())
    };
    let all: Vec<_> =
        soak::worst_devices(soak).into_iter().filter_map(|own| Some((own, shares_pct(own)?))).collect();
    let (time, slice_count) = (Time::of(soak), all.first()?.1.len());
    let highest = all.iter().flat_map(|(_, shares)| shares).copied().fold(108.0, f64::max);
    let mut plot = time.plot(Axis::up_to("Of its start", "%", highest));

    let named = all.iter().take(MOST_SERIES - 1).take_while(|(own, _)| own.fell_at_s.is_some()).count();
    let (fallen, others) = all.split_at(named);
    let in_slice = |slice: usize| others.iter().filter_map(move |(_, shares)| shares.get(slice).copied());
    let medians: Vec<_> =
        (0..slice_count).filter_map(|slice| median(&in_slice(slice).collect::<Vec<_>>())).collect();
    if !medians.is_empty() {
        let points = time.points(&medians);
        let range = |(slice, &(x, _)): (usize, &(f64, f64))| {
            (x, in_slice(slice).fold(f64::MAX, f64::min), in_slice(slice).fold(0.0, f64::max))
        };
        plot.band(&points.iter().enumerate().map(range).collect::<Vec<_>>());
        plot.line(Look::Series(0), points.into_iter());
        let noun = if fallen.is_empty() { "device" } else { "other device" };
        plot.key(Look::Series(0).key(
            &format!("median and range of {}", count(others.len(), noun)),
            true,
            false,
        ));
    }
    for (number, (device, shares)) in (1..).zip(fallen) {
        plot.line(Look::Series(number), time.points(shares).into_iter());
        plot.key(Look::Series(number).key(&device.name, true, false));
    }
    if let Some(series) = fallen.first().map(|(device, _)| *device).or(soak.compute.as_ref()) {
        time.flag_fall(&mut plot, series);
    }
    Some(plot.render("Each device's compute through the soak"))
}
