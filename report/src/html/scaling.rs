//! A ramp's steps: what was measured against the ideal, and busbw by message size.

use fleetramp_model::result::{RunResult, SizeResult, Stage, Step};
use fleetramp_model::text::{count, one_line};
use fleetramp_model::units::{show_bandwidth, show_decimal, show_flops, show_size};
use maud::{Markup, PreEscaped, html};

use super::chart::{self, Axis, Look, MOST_SERIES, Plot, Point};
use crate::tables::percent;

/// The steps of one class of node.
struct Class<'a> {
    result: &'a RunResult,
    steps: &'a [Step],
}

/// Each class's first two charts, and its others.
pub(crate) fn charts(result: &RunResult) -> [Markup; 2] {
    let classes: Vec<_> =
        result.steps.chunk_by(|a, b| a.class == b.class).map(|steps| Class { result, steps }).collect();
    let mut parts = [String::new(), String::new()];
    for class in &classes {
        let all = [
            class.efficiency(),
            class.traffic(),
            class.compute(),
            class.sizes(Stage::Fleet),
            class.sizes(Stage::Domain),
            class.sizes(Stage::Node),
        ];
        let mut all = all.into_iter().flatten();
        for (part, charts) in parts.iter_mut().zip([chart::grid(all.by_ref().take(2)), chart::grid(all)]) {
            let is_named = classes.len() > 1 && !charts.0.is_empty();
            *part += &html! { @if is_named { h3 { (one_line(&class.steps[0].class)) } } (charts) }.0;
        }
    }
    parts.map(PreEscaped)
}

fn size(step: &Step) -> String {
    if step.node_count > 1 {
        count(step.node_count, "node")
    } else {
        format!("{} of one node", count(step.device_count, "device"))
    }
}

impl Class<'_> {
    fn points(&self, figure: impl Fn(&Step) -> Option<f64>, show: fn(f64) -> String) -> Vec<Point> {
        let point = |step: &Step| {
            let y = figure(step).filter(|figure| figure.is_finite())?;
            Some(Point {
                x: step.device_count as f64,
                y,
                tip: format!("Step {}, {}: {}", step.ramp_step, size(step), show(y)),
            })
        };
        self.steps.iter().filter_map(point).collect()
    }

    /// With the knee marked.
    fn plot(&self, points: &[&[Point]], y: Axis) -> Plot {
        let sizes = || points.iter().copied().flatten().map(|point| point.x);
        let mut plot = Plot::new(
            Axis::logarithmic("Devices under load", sizes(), 0.085, |devices| devices.to_string()),
            y,
        );
        let knee = self.steps.iter().find(|step| Some(step.ramp_step) == self.result.knee_step);
        if let Some(knee) = knee.filter(|knee| sizes().any(|size| size == knee.device_count as f64)) {
            plot.flag(knee.device_count as f64, &format!("knee: {}", size(knee)));
        }
        plot
    }

    fn efficiency(&self) -> Option<Markup> {
        let compute = self.points(|step| step.compute_efficiency_pct, percent);
        let collective = self.points(|step| step.collective_efficiency_pct, percent);
        let all = || compute.iter().chain(&collective);
        all().next()?;
        let y = Axis::up_to("Efficiency", "%", all().map(|point| point.y).fold(108.0, f64::max));
        let mut plot = self.plot(&[&compute, &collective], y);
        plot.line(Look::Reference, [0.0, f64::MAX].into_iter().map(|x| (x, 100.0)));
        plot.series(Look::Series(0), "compute", &compute);
        plot.series(Look::Series(1), "collective", &collective);
        plot.key(Look::Reference.key("ideal", true, false));
        plot.level(
            self.result.plan.thresholds.knee_pct,
            &format!("knee under {}%", self.result.plan.thresholds.knee_pct),
        );
        Some(plot.render("Efficiency as the load grows"))
    }

    fn compute(&self) -> Option<Markup> {
        let measured = self.points(|step| step.compute_flops_per_s, show_flops);
        let ideal = self.points(
            |step| {
                step.precisions
                    .first()
                    .and_then(|first| Some(100.0 * first.flops_per_s / first.efficiency_pct?))
            },
            show_flops,
        );
        let precision = self.steps.iter().find_map(|step| step.precisions.first())?.precision;
        let figures = measured.iter().chain(&ideal).map(|point| point.y);
        let y = Axis::logarithmic("FLOP/s", figures, 0.14, |flops| show_decimal(flops, ""));
        let mut plot = self.plot(&[&measured], y);
        plot.series(Look::Reference, "ideal: the devices' figures alone, added up", &ideal);
        plot.series(Look::Series(0), "measured", &measured);
        Some(plot.render(&format!("Compute in {precision}, against the ideal")))
    }

    fn traffic(&self) -> Option<Markup> {
        let measured =
            self.points(|step| step.busbw_bytes_per_s.filter(|_| step.stage == Stage::Fleet), show_bandwidth);
        let ideal = self.points(
            |step| Some(100.0 * step.busbw_bytes_per_s? / step.collective_efficiency_pct?),
            show_bandwidth,
        );
        let predicted = self.points(
            |step| step.predicted_busbw_bytes_per_s.filter(|_| step.stage == Stage::Fleet),
            show_bandwidth,
        );
        measured.first()?;
        let mut plot = self.plot(
            &[&measured],
            Axis::from_zero(
                "busbw",
                "B/s",
                measured.iter().chain(&ideal).chain(&predicted).map(|point| point.y),
            ),
        );
        let reference = if self.result.is_of_logs() {
            "ideal: as between the fewest nodes"
        } else {
            "ideal: as between a healthy pair"
        };
        plot.series(Look::Reference, reference, &ideal);
        plot.series(Look::Series(2), "predicted", &predicted);
        plot.series(Look::Series(1), "measured", &measured);
        Some(plot.render(&format!("{} between nodes, against the ideal", self.collective())))
    }

    fn collective(&self) -> &str {
        self.steps.iter().find_map(|step| step.collective.as_deref()).unwrap_or("The collective")
    }

    /// Of the stage's first and last steps, the knee, and then as many others as can be told apart.
    fn sizes(&self, stage: Stage) -> Option<Markup> {
        let mut steps: Vec<_> =
            self.steps.iter().filter(|step| step.stage == stage && !step.sizes.is_empty()).collect();
        let named = [self.result.knee_step, Some(steps.first()?.ramp_step), Some(steps.last()?.ramp_step)];
        steps.sort_by_key(|step| (!named.contains(&Some(step.ramp_step)), step.ramp_step % 2));
        steps.truncate(MOST_SERIES);
        steps.sort_by_key(|step| step.ramp_step);

        let place = match stage {
            Stage::Node => "inside a node",
            Stage::Domain => "inside an NVLink domain",
            Stage::Fleet => "between nodes",
        };
        let lines: Vec<_> = steps.iter().map(|step| (size(step), &step.sizes[..])).collect();
        busbw_by_size(&format!("{} {place}, by message size", self.collective()), &lines)
    }
}

/// Draws one line for each name.
pub(super) fn busbw_by_size(title: &str, lines: &[(String, &[SizeResult])]) -> Option<Markup> {
    let sizes = || lines.iter().flat_map(|(_, sizes)| *sizes);
    sizes().next()?;
    let x = Axis::logarithmic("Message size", sizes().map(|own| own.size_bytes as f64), 0.13, |bytes| {
        show_size(bytes as u64)
    });
    let mut plot = Plot::new(x, Axis::from_zero("busbw", "B/s", sizes().map(|own| own.busbw_bytes_per_s)));
    for (number, (name, sizes)) in lines.iter().enumerate() {
        let points = sizes.iter().map(|own| Point {
            x: own.size_bytes as f64,
            y: own.busbw_bytes_per_s,
            tip: format!("{name}, {}: {}", show_size(own.size_bytes), show_bandwidth(own.busbw_bytes_per_s)),
        });
        plot.series(Look::Series(number), name, &points.collect::<Vec<_>>());
    }
    Some(plot.render(title))
}
