//! Named rows along one axis, each held against a line.

use fleetramp_model::text::{one_line, shortened};
use maud::{Markup, html};

use super::axis::Axis;
use super::frame::{self, figure, px};
use super::look::Look;

const WIDTH: f64 = 2.0 * frame::WIDTH + 24.0;
/// Of a character, roughly.
const LETTER: f64 = 7.2;
const LONGEST_NAME: usize = 42;
const RIGHT: f64 = 230.0;
const TOP: f64 = 22.0;
const LINE: f64 = 22.0;

#[derive(Default)]
pub(crate) struct Row {
    pub name: String,
    pub points: Vec<(Look, f64)>,
    pub whisker: Option<(f64, f64)>,
    pub shade: Option<(f64, f64)>,
    /// The same in words, on the right.
    pub note: String,
}

/// `reference` is the line's place and name. `None` for no row.
pub(crate) fn rows(
    title: &str,
    (name, unit): (&str, &str),
    reference: (f64, &str),
    rows: &[Row],
    legend: &[Markup],
) -> Option<Markup> {
    let values = rows.iter().flat_map(|row| {
        let ends = row.whisker.into_iter().chain(row.shade).flat_map(|(low, high)| [low, high]);
        ends.chain(row.points.iter().map(|&(_, value)| value))
    });
    let axis = Axis::from_zero(name, unit, values.chain([reference.0]));
    let left =
        30.0 + LETTER * rows.iter().map(|row| row.name.chars().count().min(LONGEST_NAME)).max()? as f64;
    let x = |value: f64| left + axis.share(value) * (WIDTH - left - RIGHT);
    let floor = TOP + LINE * rows.len() as f64;
    let drawing = html! {
        @for (value, label) in &axis.ticks {
            path.grid d=(format!("M{} {TOP}V{floor}", px(x(*value)))) {}
            text x=(px(x(*value))) y=(floor + 16.0) text-anchor="middle" { (label) }
        }
        text.title x=((left + WIDTH - RIGHT) / 2.0) y=(floor + 35.0) text-anchor="middle" { (one_line(&axis.title)) }
        path.level d=(format!("M{} {}V{floor}", px(x(reference.0)), TOP - 4.0)) {}
        text x=(px(x(reference.0))) y=(TOP - 8.0) text-anchor="middle" { (one_line(reference.1)) }
        @for (place, row) in rows.iter().enumerate() {
            @let y = TOP + LINE * (place as f64 + 0.5);
            text.strong x=(left - 16.0) y=(y + 4.0) text-anchor="end" { (shortened(&one_line(&row.name), LONGEST_NAME)) title { (one_line(&row.name)) } }
            @if let Some((low, high)) = row.shade { rect.band x=(px(x(low))) y=(y - 7.0) width=(px((x(high) - x(low)).max(0.0))) height="14" {} }
            @if let Some((low, high)) = row.whisker {
                path.whisker d=(format!("M{} {}v8m0-4H{}m0-4v8", px(x(low)), y - 4.0, px(x(high)))) {}
            }
            @for &(look, value) in &row.points { (look.marker((x(value), y), "")) }
            text x=(WIDTH - RIGHT + 16.0) y=(y + 4.0) { (shortened(&one_line(&row.note), 32)) }
        }
    };
    Some(figure(title, (WIDTH, floor + 42.0), drawing, legend))
}
