//! A chart's caption, legend and place on the page.

use fleetramp_model::text::one_line;
use maud::{Markup, html};

pub(super) const WIDTH: f64 = 560.0;

pub(super) fn figure(title: &str, (width, height): (f64, f64), drawing: Markup, legend: &[Markup]) -> Markup {
    html! {
        figure.wide[width > WIDTH] {
            figcaption { (one_line(title)) }
            svg viewBox=(format!("0 0 {width} {height}")) role="img" aria-label=(one_line(title)) { (drawing) }
            @if !legend.is_empty() { p.legend { @for key in legend { (key) } } }
        }
    }
}

/// Puts the charts side by side where there is room. It gives no markup if there is no chart.
pub(crate) fn grid(charts: impl IntoIterator<Item = Markup>) -> Markup {
    let charts: Vec<_> = charts.into_iter().collect();
    html! { @if !charts.is_empty() { div.charts { @for chart in charts { (chart) } } } }
}

/// Writes a coordinate as short as it can be.
pub(super) fn px(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").to_owned()
}
