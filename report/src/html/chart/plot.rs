//! Lines, points and bands between two axes.

use fleetramp_model::text::one_line;
use maud::{Markup, html};

use super::axis::Axis;
use super::frame::{WIDTH, figure, px};
use super::look::Look;

const LEFT: f64 = 68.0;
const RIGHT: f64 = 18.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 44.0;
/// Of a character, roughly.
const LETTER: f64 = 6.6;

pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    pub tip: String,
}

pub(crate) struct Plot {
    x: Axis,
    y: Axis,
    size: (f64, f64),
    /// Under the grid, and over it.
    layers: [Vec<Markup>; 2],
    legend: Vec<Markup>,
    labelled: Vec<(f64, f64)>,
}

impl Plot {
    pub(crate) fn new(x: Axis, y: Axis) -> Self {
        Self {
            x,
            y,
            size: (WIDTH, 290.0),
            layers: Default::default(),
            legend: Vec::new(),
            labelled: Vec::new(),
        }
    }

    /// Across the page.
    pub(crate) fn strip(x: Axis, y: Axis) -> Self {
        Self { size: (2.0 * WIDTH + 24.0, 190.0), ..Self::new(x, y) }
    }

    fn at(&self, x: f64, y: f64) -> (f64, f64) {
        let (width, height) = (self.size.0 - LEFT - RIGHT, self.floor() - TOP);
        (LEFT + self.x.share(x) * width, self.floor() - self.y.share(y) * height)
    }

    fn floor(&self) -> f64 {
        self.size.1 - BOTTOM
    }

    fn path(&self, points: impl Iterator<Item = (f64, f64)>) -> String {
        let places: Vec<_> =
            points.map(|(x, y)| self.at(x, y)).map(|(x, y)| format!("{} {}", px(x), px(y))).collect();
        if places.is_empty() { String::new() } else { format!("M{}", places.join("L")) }
    }

    /// A line through marked points. Nothing for no points.
    pub(crate) fn series(&mut self, look: Look, name: &str, points: &[Point]) {
        if !points.is_empty() {
            self.line(look, points.iter().map(|point| (point.x, point.y)));
            for point in points {
                self.point(look, point);
            }
            self.key(look.key(name, true, true));
        }
    }

    pub(crate) fn line(&mut self, look: Look, points: impl Iterator<Item = (f64, f64)>) {
        let path = self.path(points);
        self.layers[1].push(html! { path class={ "line " (look.class()) } d=(path) {} });
    }

    pub(crate) fn point(&mut self, look: Look, point: &Point) {
        self.layers[1].push(look.marker(self.at(point.x, point.y), &point.tip));
    }

    pub(crate) fn whisker(&mut self, ends: [(f64, f64); 2]) {
        let path = self.path(ends.into_iter());
        self.layers[1].push(html! { path.whisker d=(path) {} });
    }

    /// Each point is an x, and the lowest and highest y there.
    pub(crate) fn band(&mut self, points: &[(f64, f64, f64)]) {
        let around = points
            .iter()
            .map(|&(x, low, _)| (x, low))
            .chain(points.iter().rev().map(|&(x, _, high)| (x, high)));
        let path = self.path(around);
        self.layers[1].push(html! { path.band d=(path) {} });
    }

    /// Beside a point, unless another label is there.
    pub(crate) fn label(&mut self, (x, y): (f64, f64), text: &str) {
        let (x, y) = self.at(x, y);
        if self.labelled.iter().all(|other| (other.0 - x).abs() > 50.0 || (other.1 - y).abs() > 13.0) {
            self.labelled.push((x, y));
            let (shift, anchor) = if x > self.size.0 * 0.8 { (-7.0, "end") } else { (7.0, "start") };
            self.layers[1].push(html! { text.strong x=(px(x + shift)) y=(px(y - 7.0)) text-anchor=(anchor) { (one_line(text)) } });
        }
    }

    /// A level across the plot.
    pub(crate) fn level(&mut self, y: f64, name: &str) {
        let (y, end) = (self.at(0.0, y).1, self.size.0 - RIGHT);
        self.layers[1].push(html! { path.level d=(format!("M{LEFT} {}H{end}", px(y))) {} });
        self.key(html! { span.key { svg width="30" height="14" aria-hidden="true" { path.level d="M0 7h30" {} } (name) } });
    }

    /// An upright line with a name.
    pub(crate) fn flag(&mut self, x: f64, name: &str) {
        let x = self.at(x, 0.0).0;
        let anchor = if x > self.size.0 * 0.8 {
            "end"
        } else if x < self.size.0 * 0.2 {
            "start"
        } else {
            "middle"
        };
        self.layers[1].push(html! {
            path.flag d=(format!("M{} {}V{}", px(x), TOP - 4.0, self.floor())) {}
            text.flag x=(px(x)) y=(TOP - 8.0) text-anchor=(anchor) { (name) }
        });
    }

    /// A stretch of x as a strip of the given class along the bottom, and behind the plot too if `is_tall`.
    pub(crate) fn stretch(&mut self, (from, to): (f64, f64), class: &str, is_tall: bool, tip: &str) {
        let (from, to) = (self.at(from, 0.0).0, self.at(to, 0.0).0);
        let top = if is_tall { TOP } else { self.floor() - 8.0 };
        self.layers[0].push(html! {
            rect class=(class) x=(px(from)) y=(top) width=(px((to - from).max(0.0))) height=(self.floor() - top) { title { (one_line(tip)) } }
        });
    }

    /// A name over a stretch of x, if it fits.
    pub(crate) fn heading(&mut self, (from, to): (f64, f64), names: &[&str]) {
        let (from, to) = (self.at(from, 0.0).0, self.at(to, 0.0).0);
        let name = names.iter().find(|name| name.chars().count() as f64 * LETTER + 6.0 <= to - from);
        self.layers[1].push(html! {
            path.divider d=(format!("M{} 6V{}", px(from), self.floor())) {}
            @if let Some(name) = name { text x=(px(from + 4.0)) y=(TOP - 6.0) { (one_line(name)) } }
        });
    }

    pub(crate) fn key(&mut self, key: Markup) {
        self.legend.push(key);
    }

    pub(crate) fn render(&self, title: &str) -> Markup {
        let (floor, end) = (self.floor(), self.size.0 - RIGHT);
        let drawing = html! {
            @for mark in &self.layers[0] { (mark) }
            @for (value, label) in &self.y.ticks {
                @let y = self.at(0.0, *value).1;
                path.grid d=(format!("M{LEFT} {}H{end}", px(y))) {}
                text x=(LEFT - 7.0) y=(px(y + 4.0)) text-anchor="end" { (label) }
            }
            @for (value, label) in &self.x.ticks {
                @let x = px(self.at(*value, 0.0).0);
                path.axis d=(format!("M{x} {floor}v5")) {}
                text x=(x) y=(floor + 18.0) text-anchor="middle" { (one_line(label)) }
            }
            path.axis d=(format!("M{LEFT} {floor}H{end}")) {}
            text.title x=((LEFT + end) / 2.0) y=(floor + 37.0) text-anchor="middle" { (one_line(&self.x.title)) }
            text.title transform=(format!("translate(13 {})rotate(-90)", (TOP + floor) / 2.0)) text-anchor="middle" { (one_line(&self.y.title)) }
            @for mark in &self.layers[1] { (mark) }
        };
        figure(title, self.size, drawing, &self.legend)
    }
}
