//! A baseline as a file that people read and edit.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fleetramp_model::baseline::{Baseline, BaselineClass, BaselineTraffic, Expected, FORMAT};
use fleetramp_model::measurement::{BUSBW, FLOPS};
use fleetramp_model::metric;
use toml::Value;

use crate::atomic_file::replace;
use crate::input::read_text;

const LIMIT: u64 = 1 << 20;

pub(crate) fn read(path: &Path) -> Result<Baseline> {
    let text = read_text(path, LIMIT)?.replace('\u{a0}', " ");
    let not_one = || format!("{} is not a baseline; make one with `fleetramp baseline RUN`", path.display());
    let is_json = text.trim_start().starts_with('{');
    let value: serde_json::Value = if is_json {
        serde_json::from_str(&text).with_context(not_one)?
    } else {
        toml::from_str(&text).with_context(not_one)?
    };
    let format = value["format"].as_u64().with_context(not_one)?;
    ensure!(
        format <= FORMAT.into(),
        "{} has format {format}, from a newer fleetramp; use that version",
        path.display()
    );
    let baseline: Result<Baseline> = if is_json {
        serde_json::from_str(&text).map_err(Into::into)
    } else {
        toml::from_str(&text).map_err(Into::into)
    };
    let baseline = baseline.with_context(|| path.display().to_string())?;
    if let Some(flaw) = baseline.flaw() {
        bail!("{}: {flaw}", path.display());
    }
    Ok(baseline)
}

/// Writes a baseline. A mistyped path must not replace a file of another kind.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let is_empty = std::fs::metadata(path).map_or(true, |file| file.is_file() && file.len() == 0);
    ensure!(
        is_empty || (path.is_file() && read(path).is_ok()),
        "{} exists and is not a baseline; choose another --out",
        path.display()
    );
    replace(path, text)
}

/// Writes the TOML by hand, since the toml crate has no comments and gives each figure a section of its own.
pub(crate) fn text(baseline: &Baseline) -> Result<String> {
    let Baseline { format, ramp_run_id, run_at_utc, simulated, window_s, settings, classes } = baseline;
    let mut text = format!(
        "# What healthy nodes gave, for `--baseline`. Figures may be edited or removed.\nformat = {format}\nramp_run_id = \"{ramp_run_id}\"\n\
         run_at_utc = {}\nsimulated = {simulated}\nwindow_s = {window_s:?}\n",
        quoted(run_at_utc)
    );
    if !settings.is_empty() {
        text += "\n[settings]\n";
    }
    for (knob, value) in settings {
        writeln!(text, "{} = {}", quoted(&knob.to_string()), quoted(value))?;
    }
    for class in classes {
        text += &class_text(class)?;
    }
    Ok(text)
}

/// Every field is named here, so that a new one cannot be left out of the file.
fn class_text(class: &BaselineClass) -> Result<String> {
    let BaselineClass { model, devices, cores, nodes, flops_per_s, figures, node_figures, traffic, env } =
        class;
    let mut text = format!("\n[[classes]]\nmodel = {}\ndevices = {devices}\n", quoted(model));
    if let Some(cores) = cores {
        writeln!(text, "cores = {cores}")?;
    }
    write!(text, "nodes = {nodes}\n\n[classes.flops_per_s]  # one device, with all loaded\n")?;
    for (precision, expected) in flops_per_s {
        text += &figure_line(precision.word(), expected, FLOPS.name);
    }
    if !figures.is_empty() {
        text += "\n[classes.figures]  # one device\n";
    }
    for (name, expected) in figures {
        text += &figure_line(name, expected, name);
    }
    if !node_figures.is_empty() {
        text += "\n[classes.node_figures]  # one node\n";
    }
    for (name, expected) in node_figures {
        text += &figure_line(&quoted(name), expected, name);
    }
    if let Some(traffic) = traffic {
        text += &traffic_text(traffic)?;
    }
    text += "\n[classes.env]\n";
    for (key, value) in env {
        writeln!(text, "{} = {}", quoted(key), quoted(value))?;
    }
    Ok(text)
}

fn traffic_text(traffic: &BaselineTraffic) -> Result<String> {
    let mut text = format!(
        "\n[classes.traffic]\nbackend = \"{}\"\ncollective = \"{}\"\nalgorithm = \"{}\"\nsize_bytes = {}\n",
        traffic.backend, traffic.collective, traffic.algorithm, traffic.size_bytes
    );
    if !traffic.busbw_bytes_per_s.is_empty() {
        text += "\n[classes.traffic.busbw_bytes_per_s]  # by the number of nodes\n";
    }
    for (nodes, expected) in &traffic.busbw_bytes_per_s {
        text += &figure_line(&nodes.to_string(), expected, BUSBW.name);
    }
    if !traffic.pair_busbw_bytes_per_s.is_empty() {
        text += "\n[classes.traffic.pair_busbw_bytes_per_s]  # two nodes, by rail\n";
    }
    for (rail, expected) in &traffic.pair_busbw_bytes_per_s {
        text += &figure_line(&quoted(rail), expected, BUSBW.name);
    }
    if !traffic.uplinks.is_empty() {
        text += "\n[classes.traffic.uplinks]  # one of that many flows between two leaves, by rail\n";
    }
    for (rail, uplink) in &traffic.uplinks {
        let (flows, busbw) = (uplink.flows, uplink.busbw_bytes_per_s);
        let (table, shown) = (inline_table(&busbw), metric::show(BUSBW.name, busbw.value));
        writeln!(text, "{} = {{ flows = {flows}, busbw_bytes_per_s = {table} }}  # {shown}", quoted(rail))?;
    }
    Ok(text)
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn inline_table(Expected { value, spread_pct }: &Expected) -> String {
    format!("{{ value = {value:e}, spread_pct = {spread_pct:.1} }}")
}

/// Writes one figure, with a comment that gives it in the metric's usual unit.
fn figure_line(key: &str, expected: &Expected, metric_name: &str) -> String {
    format!("{key} = {}  # {}\n", inline_table(expected), metric::show(metric_name, expected.value))
}
