//! Power and energy, for the terminal and the reports.

use fleetramp_model::power::Energy;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::one_line;
use fleetramp_model::units::{show_decimal, show_joules, show_watts};

use crate::markup::{escaped, section};
use crate::tables::{Table, percent, shown};

/// The run's power in a sentence or two. A check and imported logs have none to speak of.
pub(crate) fn sentence(result: &RunResult) -> Option<String> {
    let power = result.power.as_ref()?;
    let why = power.not_measured.as_deref().map(one_line);
    let Some(peak) = power.peak_w else { return Some(format!("Node power was not measured: {}.", why?)) };
    let energy = power
        .joules
        .map(|joules| format!("{} over the measured windows, and ", show_joules(joules)))
        .unwrap_or_default();
    let missing = why.map(|why| format!(" Not measured: {why}.")).unwrap_or_default();
    Some(format!(
        "Node power: {energy}{} at most. Readings cover {:.0}%.{missing}",
        show_watts(peak),
        power.coverage_pct
    ))
}

pub fn sensor_row(energy: &Energy) -> Vec<String> {
    vec![
        energy.sensor.to_string(),
        energy.sensor.scope.to_string(),
        shown(energy.mean_w, show_watts),
        shown(energy.joules, show_joules),
        percent(energy.coverage_pct),
        energy.discarded.to_string(),
    ]
}

const OF_A_SENSOR: [&str; 6] = ["Sensor", "Scope", "Power", "Energy", "Coverage", "Discarded"];

/// For the terminal, without the columns that are `left_out`.
pub fn sensors(energies: &[Energy], left_out: &[&str]) -> String {
    let is_kept = OF_A_SENSOR.map(|name| !left_out.contains(&name));
    let rows = energies.iter().map(|energy| {
        sensor_row(energy)
            .into_iter()
            .zip(is_kept)
            .filter_map(|(cell, is_kept)| is_kept.then_some(cell))
            .collect()
    });
    crate::layout::aligned(&Table {
        header: OF_A_SENSOR.into_iter().filter(|name| !left_out.contains(name)).collect(),
        rows: rows.collect(),
    })
}

pub(crate) fn steps(result: &RunResult) -> Table {
    let rows = result.steps.iter().filter_map(|step| {
        let power = step.power.as_ref().filter(|power| power.loaded_w.is_some())?;
        let work = power
            .flops_per_joule
            .map(|own| show_decimal(own, "FLOP/J"))
            .or(power.bytes_per_joule.map(|own| show_decimal(own, "B/J")));
        let watts = [power.idle_w, power.loaded_w, power.delta_w, power.total_w]
            .map(|watts| shown(watts, show_watts));
        let rest = [
            shown(power.total_joules, show_joules),
            work.unwrap_or("-".into()),
            shown(power.reporting_ratio, |ratio| format!("{ratio:.2}")),
            format!("{:.0}%", power.coverage_pct),
        ];
        Some([step.ramp_step.to_string()].into_iter().chain(watts).chain(rest).collect())
    });
    Table {
        header: vec!["Step", "Idle", "Loaded", "Delta", "Total", "Energy", "Work", "Ratio", "Cover"],
        rows: rows.collect(),
    }
}

/// With their titles and prefaces.
pub(crate) fn tables(result: &RunResult) -> [(&'static str, &'static str, Table); 2] {
    let of_steps = result.steps.iter().flat_map(|step| {
        step.power.iter().flat_map(|power| &power.sensors).map(move |energy| (step, energy))
    });
    let rows = of_steps.map(|(step, energy)| {
        let method = if energy.sensor.is_counter { "counter" } else { "integrated" };
        [vec![step.ramp_step.to_string()], sensor_row(energy), vec![method.into()]].concat()
    });
    let by_sensor =
        Table { header: [&["Step"][..], &OF_A_SENSOR, &["Method"]].concat(), rows: rows.collect() };
    [
        (
            "Power by step",
            "Total and energy are summed over the measured machines. Ratio is the delta over what the loaded GPUs report.",
            steps(result),
        ),
        ("Energy by sensor", "Sensors of different scopes overlap, and must not be added.", by_sensor),
    ]
}

pub(crate) fn markdown(result: &RunResult) -> String {
    let Some(sentence) = sentence(result) else { return String::new() };
    let sections = tables(result).map(|(title, preface, table)| section(title, preface, &table));
    format!("\n## Power\n\n{}\n{}", escaped(&sentence), sections.concat())
}
