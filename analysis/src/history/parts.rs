//! A node's parts over time. A part with a serial is followed through every node that it has been in.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_model::environment::Env;
use fleetramp_model::finding::Status;
use fleetramp_model::history::{FigureSeries, NodeHistory, PartHistory, PastFigure, PastRun};
use fleetramp_model::name::NodeName;
use fleetramp_model::sweep::Goal;

use super::flags;
use super::noise::Noise;
use super::sample::{Figure, NodeSample, PartSample};
use crate::judge::trend::Point;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// This has the samples of some nodes, the oldest of each first.
pub type Samples = BTreeMap<NodeName, Vec<NodeSample>>;

/// One part in one run.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub node: &'a NodeName,
    pub label: &'a str,
    pub run: &'a NodeSample,
    pub own: &'a PartSample,
    unix_time_s: i64,
}

impl Sighting<'_> {
    pub(super) fn name(&self) -> String {
        if self.label.is_empty() { self.node.to_string() } else { format!("{}/{}", self.node, self.label) }
    }
}

/// The sightings of one part, the oldest first. There is at least one.
pub(super) struct Part<'a>(pub Vec<Sighting<'a>>);

/// This is a figure's name, and its conditions.
pub(super) type SeriesKey<'a> = (&'a str, &'a str);

pub(super) struct Series<'a> {
    pub goal: Goal,
    pub figures: Vec<(Sighting<'a>, Figure)>,
}

impl<'a> Part<'a> {
    pub(super) fn latest(&self) -> Sighting<'a> {
        self.0[self.0.len() - 1]
    }

    pub(super) fn series(&self) -> BTreeMap<SeriesKey<'a>, Series<'a>> {
        let mut all = BTreeMap::new();
        for &sighting in &self.0 {
            for (name, &figure) in &sighting.own.figures {
                let Some(method) = sighting.run.methods.get(name) else { continue };
                let series = all.entry((name.as_str(), method.conditions.as_str()));
                series
                    .or_insert(Series { goal: method.goal, figures: Vec::new() })
                    .figures
                    .push((sighting, figure));
            }
        }
        all
    }
}

impl Series<'_> {
    pub(super) fn points(&self) -> Vec<Point> {
        self.figures.iter().map(|(sighting, figure)| self.point(sighting, figure.0)).collect()
    }

    /// Returns the figures as shares of their peers', which takes out what all parts of a run have in common, such
    /// as a hot day. It needs peers in every run.
    pub(super) fn points_among_peers(&self) -> Option<Vec<Point>> {
        self.figures
            .iter()
            .map(|(sighting, figure)| Some(self.point(sighting, figure.0 / figure.1?)))
            .collect()
    }

    fn point(&self, sighting: &Sighting, value: f32) -> Point {
        Point {
            day: sighting.unix_time_s as f64 / SECONDS_PER_DAY,
            log_speed: self.goal.sign() * f64::from(value).ln(),
        }
    }
}

/// One node's runs, and every part that has been in it.
pub struct NodeParts<'a> {
    name: &'a NodeName,
    runs: &'a [NodeSample],
    pub(super) parts: Vec<Part<'a>>,
}

impl<'a> NodeParts<'a> {
    /// `samples` has to have every node that shares a serial with this one. A node with no sample has no parts.
    pub fn of(name: &NodeName, samples: &'a Samples) -> Option<Self> {
        let (name, runs) = samples.get_key_value(name).filter(|(_, runs)| !runs.is_empty())?;
        Some(Self::among(name, runs, samples.iter().map(|(node, runs)| (node, &runs[..]))))
    }

    pub(super) fn among(
        name: &'a NodeName,
        runs: &'a [NodeSample],
        nodes: impl Iterator<Item = (&'a NodeName, &'a [NodeSample])>,
    ) -> Self {
        let serials: BTreeSet<_> = runs.iter().flat_map(NodeSample::serials).collect();
        let mut by_identity: BTreeMap<(Option<&str>, &str), Vec<Sighting>> = BTreeMap::new();
        for (node, run) in nodes.flat_map(|(node, runs)| runs.iter().map(move |run| (node, run))) {
            let unix_time_s = run.unix_time_s();
            for (label, own) in &run.parts {
                let identity = match own.serial.as_deref() {
                    Some(serial) if serials.contains(serial) => (Some(serial), ""),
                    None if node == name => (None, label.as_str()),
                    Some(_) | None => continue,
                };
                by_identity.entry(identity).or_default().push(Sighting {
                    node,
                    label,
                    run,
                    own,
                    unix_time_s,
                });
            }
        }
        let mut parts: Vec<_> = by_identity.into_values().map(Part).collect();
        for part in &mut parts {
            part.0.sort_by_key(|sighting| sighting.unix_time_s);
        }
        parts.sort_by_key(|part| (part.latest().node != name, part.latest().label));
        Self { name, runs, parts }
    }

    /// Returns the node's history without its runs and figures. Only the parts that are in it now get flags.
    pub fn summary(
        &self,
        simulated: bool,
        noise: &Noise,
        env_of: &dyn Fn(&str) -> Option<Env>,
    ) -> NodeHistory {
        let last = &self.runs[self.runs.len() - 1];
        let mut flags: Vec<_> = self
            .parts
            .iter()
            .filter(|part| self.still_has(part))
            .flat_map(|part| flags::of(part, noise, env_of))
            .collect();
        flags.sort_by_key(|flag| flag.kind);
        NodeHistory {
            name: self.name.clone(),
            simulated,
            run_count: self.runs.len() as u32,
            failure_count: self.runs.iter().filter(|run| run.status == Status::Fail).count() as u32,
            last_run_at_utc: last.run_at_utc.clone(),
            last_status: last.status,
            flags,
            runs: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// A part has left once it has been seen in another node, or another serial has taken its place.
    fn still_has(&self, part: &Part) -> bool {
        let Sighting { node, label, own, .. } = part.latest();
        let in_its_place = self.runs.iter().rev().find_map(|run| run.parts.get(label)?.serial.as_ref());
        node == self.name && (own.serial.is_none() || in_its_place == own.serial.as_ref())
    }

    /// Adds the runs and the figures to a summary.
    pub fn with_details(&self, summary: NodeHistory) -> NodeHistory {
        let run = |run: &NodeSample| PastRun {
            ramp_run_id: run.ramp_run_id.clone(),
            run_at_utc: run.run_at_utc.clone(),
            status: run.status,
            codes: run.codes.clone(),
        };
        let figure = |(sighting, figure): &(Sighting, Figure)| PastFigure {
            ramp_run_id: sighting.run.ramp_run_id.clone(),
            run_at_utc: sighting.run.run_at_utc.clone(),
            node: sighting.node.clone(),
            value: figure.0.into(),
        };
        let series = |((metric, conditions), series): (SeriesKey, Series)| FigureSeries {
            metric: metric.into(),
            conditions: conditions.into(),
            points: series.figures.iter().map(figure).collect(),
        };
        let part = |part: &Part| PartHistory {
            name: part.latest().name(),
            serial: part.latest().own.serial.clone(),
            series: part.series().into_iter().map(series).collect(),
        };
        NodeHistory {
            runs: self.runs.iter().map(run).collect(),
            parts: self.parts.iter().map(part).collect(),
            ..summary
        }
    }
}
