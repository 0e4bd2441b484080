//! Charts as SVG. Each series has a shape and a dash of its own, so that none is told by colour alone.

mod axis;
mod plot;
mod rows;

pub use axis::Axis;
use fleetramp_model::text::one_line;
use maud::{Markup, html};
pub use plot::{Plot, Point};
pub use rows::{Row, rows};

/// The series that have looks of their own.
pub const MOST_SERIES: usize = 6;

/// The look of a line or a point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Series(usize),
    /// What the others are held against.
    Reference,
    Good,
    Bad,
}

impl Look {
    fn class(self) -> String {
        match self {
            Self::Series(number) => format!("s{}", number % MOST_SERIES),
            Self::Reference => "reference".into(),
            Self::Good => "good".into(),
            Self::Bad => "bad".into(),
        }
    }

    /// Around the pen.
    fn shape(self) -> &'static str {
        const CIRCLE: &str = "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0";
        const DIAMOND: &str = "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z";
        const CROSS: &str = "m-5-3l2-2l3 3l3-3l2 2l-3 3l3 3l-2 2l-3-3l-3 3l-2-2l3-3z";
        const SHAPES: [&str; MOST_SERIES] = [
            CIRCLE,
            "m-3.5-3.5h7v7h-7z",
            "m0-5l5 8.5h-10z",
            DIAMOND,
            "m0 5l5-8.5h-10z",
            "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
        ];
        match self {
            Self::Series(number) => SHAPES[number % MOST_SERIES],
            Self::Reference => CIRCLE,
            Self::Good => DIAMOND,
            Self::Bad => CROSS,
        }
    }

    fn marker(self, (x, y): (f64, f64), tip: &str) -> Markup {
        html! {
            path class={ "mark " (self.class()) } d=(format!("M{x:.1} {y:.1}{}", self.shape())) {
                @if !tip.is_empty() { title { (one_line(tip)) } }
            }
        }
    }

    /// An entry of a legend.
    pub fn key(self, name: &str, has_line: bool, has_marker: bool) -> Markup {
        html! {
            span.key {
                svg width="30" height="14" aria-hidden="true" {
                    @if has_line { path class={ "line " (self.class()) } d="M0 7h30" {} }
                    @if has_marker { (self.marker((15.0, 7.0), "")) }
                }
                (one_line(name))
            }
        }
    }
}

fn figure(title: &str, (width, height): (f64, f64), drawing: Markup, legend: &[Markup]) -> Markup {
    html! {
        figure.wide[width > plot::WIDTH] {
            figcaption { (one_line(title)) }
            svg viewBox=(format!("0 0 {width} {height}")) role="img" aria-label=(one_line(title)) { (drawing) }
            @if !legend.is_empty() { p.legend { @for key in legend { (key) } } }
        }
    }
}

/// Side by side where there is room. Nothing for no chart.
pub fn grid(charts: impl IntoIterator<Item = Markup>) -> Markup {
    let charts: Vec<_> = charts.into_iter().collect();
    html! { @if !charts.is_empty() { div.charts { @for chart in charts { (chart) } } } }
}

/// A coordinate, as short as it can be.
fn px(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").to_owned()
}
