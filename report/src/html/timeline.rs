//! Power, temperature and clock over the run, with its steps and phases marked.

use fleetramp_model::result::RunResult;
use fleetramp_model::telemetry::Phase;
use fleetramp_model::timeline::{Band, PhaseRecord, RoundRecord};
use fleetramp_model::units::show_watts;
use maud::{Markup, html};

use super::chart::{self, Axis, Look, Plot, Point};

type Gauge = (&'static str, &'static str, &'static str, fn(&PhaseRecord) -> &[Band]);

const GAUGES: [Gauge; 3] = [
    ("Power of each GPU", "Power", "W", |phase| &phase.power_w),
    ("Temperature of each GPU", "Temperature", "°C", |phase| &phase.temperature_c),
    ("SM clock of each GPU", "Clock", "MHz", |phase| &phase.sm_clock_mhz),
];

/// So that a level line does not lie on the plot's edge.
const HEADROOM: f64 = 1.08;

struct Timeline<'a> {
    rounds: &'a [RoundRecord],
    /// The axis's unit, in seconds.
    unit: (&'static str, f64),
    end_s: f64,
}

pub(crate) fn charts(result: &RunResult) -> Markup {
    let end_s = result.timeline.last().map_or(0.0, |last| last.start_s + last.duration_s);
    let unit = if end_s > 600.0 { ("min", 60.0) } else { ("s", 1.0) };
    let timeline = Timeline { rounds: &result.timeline, unit, end_s };
    chart::grid(GAUGES.iter().filter_map(|gauge| timeline.of_gpus(gauge)).chain(timeline.of_nodes()))
}

/// The class that the style sheet draws it with, and whether it fills the plot's height.
fn look(phase: Phase) -> Option<(&'static str, bool)> {
    match phase {
        Phase::Idle => None,
        Phase::WarmUp | Phase::CoolDown => Some(("easing", false)),
        Phase::Steady => Some(("steady", true)),
        Phase::Collective => Some(("collective", true)),
    }
}

fn key(class: &str, is_tall: bool, name: &str) -> Markup {
    let height = if is_tall { 14 } else { 5 };
    html! { span.key { svg width="30" height="14" aria-hidden="true" { rect class=(class) x="4" y=(14 - height) width="22" height=(height) {} } (name) } }
}

impl Timeline<'_> {
    fn span(&self, start_s: f64, duration_s: f64) -> (f64, f64) {
        (start_s / self.unit.1, (start_s + duration_s) / self.unit.1)
    }

    fn plot(&self, y: Axis) -> Plot {
        let mut plot = Plot::strip(Axis::up_to("Time in rounds", self.unit.0, self.end_s / self.unit.1), y);
        // A label starts with its step, as in "step 3 of 8: …".
        let name = |round: &RoundRecord| {
            round.label.split([':', ',', '(']).next().unwrap_or_default().trim().to_owned()
        };
        let stretches: Vec<_> = self.rounds.chunk_by(|a, b| name(a) == name(b)).collect();
        for rounds in stretches.iter().filter(|_| stretches.len() <= 60) {
            let (name, duration_s) = (name(&rounds[0]), rounds.iter().map(|round| round.duration_s).sum());
            let short = name.split(" of ").next().unwrap_or_default();
            plot.heading(
                self.span(rounds[0].start_s, duration_s),
                &[&name, short, short.trim_start_matches("step ")],
            );
        }
        for (round, phase) in self.phases() {
            if let Some((class, is_tall)) = look(phase.phase) {
                let tip = format!("{}: {}", round.label, phase.phase.word().replace('_', "-"));
                plot.stretch(self.span(phase.start_s, phase.duration_s), class, is_tall, &tip);
            }
        }
        plot
    }

    fn phases(&self) -> impl Iterator<Item = (&RoundRecord, &PhaseRecord)> {
        self.rounds.iter().flat_map(|round| round.phases.iter().map(move |phase| (round, phase)))
    }

    fn of_gpus(&self, &(title, name, unit, bands): &Gauge) -> Option<Markup> {
        // A line stops where a round has no readings.
        let has_readings = |round: &RoundRecord| round.phases.iter().any(|phase| !bands(phase).is_empty());
        let points = |phase: &PhaseRecord| {
            let (bands, (from, to)) = (bands(phase), self.span(phase.start_s, phase.duration_s));
            let at = |place: usize| from + (to - from) * place as f64 / bands.len() as f64;
            bands
                .iter()
                .enumerate()
                .flat_map(|(place, &band)| [(at(place), band), (at(place + 1), band)])
                .collect::<Vec<_>>()
        };
        let stretches = self.rounds.split(|round| !has_readings(round)).filter(|rounds| !rounds.is_empty());
        let lines: Vec<Vec<_>> = stretches
            .map(|rounds| rounds.iter().flat_map(|round| &round.phases).flat_map(points).collect())
            .collect();
        lines.first()?;
        let mut plot = self.plot(Axis::from_zero(
            name,
            unit,
            lines.iter().flatten().map(|(_, band)| band.max * HEADROOM),
        ));
        for line in &lines {
            plot.band(&line.iter().map(|&(at, band)| (at, band.min, band.max)).collect::<Vec<_>>());
            plot.line(Look::Series(0), line.iter().map(|&(at, band)| (at, band.mean)));
        }
        plot.key(Look::Series(0).key("mean of the round's GPUs", true, false));
        plot.key(key("band", true, "lowest to highest"));
        for (phase, name) in [
            (Phase::WarmUp, "warm-up, cool-down"),
            (Phase::Steady, "compute window"),
            (Phase::Collective, "collective window"),
        ] {
            let is_shown = self.phases().any(|(_, own)| own.phase == phase);
            if is_shown && let Some((class, is_tall)) = look(phase) {
                plot.key(key(class, is_tall, name));
            }
        }
        Some(plot.render(title))
    }

    fn of_nodes(&self) -> Option<Markup> {
        let measured: Vec<_> =
            self.rounds.iter().filter_map(|round| Some((round, round.node_power_w?))).collect();
        measured.first()?;
        let mut plot =
            self.plot(Axis::from_zero("Power", "W", measured.iter().map(|&(_, watts)| watts * HEADROOM)));
        for (round, watts) in measured {
            let (from, to) = self.span(round.start_s, round.duration_s);
            plot.line(Look::Series(0), [(from, watts), (to, watts)].into_iter());
            let tip = format!("{}: {}", round.label, show_watts(watts));
            plot.point(Look::Series(0), &Point { x: (from + to) / 2.0, y: watts, tip });
        }
        Some(plot.render("Power of each round's nodes together, in its window"))
    }
}
