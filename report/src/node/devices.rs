//! The tables of a node's devices.

use fleetramp_model::metric;
use fleetramp_model::scorecard::{DeviceResult, PrecisionDetail};
use fleetramp_model::telemetry::{PhaseTelemetry, Spread};
use fleetramp_model::units::{show_bandwidth, show_size};

use crate::markup::section;
use crate::tables::{Table, percent, shown, significant};

type Rows = Vec<Vec<String>>;

pub(crate) fn sections(devices: &[&DeviceResult]) -> String {
    let table = |header: &[&'static str], rows: fn(&DeviceResult) -> Rows| {
        let labelled = |device: &&DeviceResult| {
            let label = device.label();
            rows(device).into_iter().map(move |row| [vec![label.clone()], row].concat())
        };
        Table { header: [&["Device"], header].concat(), rows: devices.iter().flat_map(labelled).collect() }
    };
    let scores = [
        "Status",
        "Composite",
        "Compute",
        "TOPS/SM/GHz",
        "Power sustain",
        "Thermal sustain",
        "Stability",
        "Interconnect",
        "Reasons",
    ];
    let identity = [
        "Model",
        "Serial",
        "UUID",
        "Bus id",
        "VBIOS",
        "Compute capability",
        "SMs",
        "Memory",
        "Power limit",
        "Locked clock",
    ];
    let steady =
        ["Precision", "Power, W", "Temperature, °C", "SM clock, MHz", "Memory clock, MHz", "Utilisation, %"];
    let products = ["Precision", "TOPS", "TOPS alone", "Of peak", "Streams", "Iterations", "m × n × k"];
    let mut throttling = section(
        "Throttling",
        "Sitting at `sw_power` under full load is healthy.",
        &table(&["Precision", "Cause", "Share", "Time"], throttling),
    );
    if throttling.is_empty()
        && devices.iter().flat_map(|device| windows(device)).any(|(_, window)| !window.throttle_s.is_empty())
    {
        throttling = "\n## Throttling\n\nNone in the scored windows.\n".into();
    }
    [
        section("Scorecard", "", &table(&scores, scorecard)),
        section(
            "Notes",
            "",
            &table(&["Note"], |device| device.notes.iter().map(|note| vec![note.clone()]).collect()),
        ),
        section("Identity", "", &table(&identity, self::identity)),
        section(
            "Steady telemetry",
            "Each is the mean, and then the 95th percentile.",
            &table(&steady, self::steady),
        ),
        throttling,
        section("Precisions", "", &table(&products, precisions)),
        section(
            "Other figures",
            "Each is the best of the run.",
            &table(&["Metric", "Figure"], other_figures),
        ),
        section(
            "Memory and errors",
            "",
            &table(&["Memory copy", "Host to device", "Errors during the run", "Xids"], memory),
        ),
    ]
    .concat()
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>, nothing: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .reduce(|a, b| format!("{a}, {b}"))
        .unwrap_or_else(|| nothing.into())
}

fn windows(device: &DeviceResult) -> impl Iterator<Item = (String, &PhaseTelemetry)> {
    device.precisions.iter().filter_map(|run| Some((run.precision.to_string(), run.telemetry.as_ref()?)))
}

fn scorecard(device: &DeviceResult) -> Rows {
    let own = &device.scores;
    let scores = [
        own.composite,
        own.compute,
        own.tops_per_sm_per_ghz,
        own.power_sustain,
        own.thermal_sustain,
        own.stability,
        own.interconnect,
    ];
    let scores = scores.map(|score| shown(score, significant));
    vec![[&[device.status.to_string()][..], &scores, &[listed(&device.degradation_reasons, "")]].concat()]
}

fn identity(device: &DeviceResult) -> Rows {
    let rows = device.gpu.iter().map(|gpu| {
        let watts = |limit: Option<u32>| listed(limit, "-");
        vec![
            device.model.clone(),
            listed(&gpu.serial, "-"),
            gpu.uuid.clone(),
            gpu.bus_id.clone(),
            listed(&gpu.vbios, "-"),
            format!("{}.{}", gpu.compute_capability_major, gpu.compute_capability_minor),
            gpu.sm_count.to_string(),
            show_size(gpu.memory_bytes),
            format!("{} W, default {} W", watts(gpu.power_limit_w), watts(gpu.default_power_limit_w)),
            listed(device.locked_clock_mhz.map(|clock| format!("{clock} MHz")), "not by this run"),
        ]
    });
    rows.collect()
}

fn steady(device: &DeviceResult) -> Rows {
    let both = |spread: Option<Spread>| {
        listed(spread.map(|spread| format!("{:.0} / {:.0}", spread.mean, spread.p95)), "-")
    };
    let row = |(precision, window): (String, &PhaseTelemetry)| {
        let spreads = [
            window.power_w,
            window.temperature_c,
            window.sm_clock_mhz,
            window.memory_clock_mhz,
            window.utilization_pct,
        ];
        [precision].into_iter().chain(spreads.map(both)).collect()
    };
    windows(device).map(row).collect()
}

fn throttling(device: &DeviceResult) -> Rows {
    let rows = windows(device).flat_map(|(precision, window)| {
        window.throttle_s.iter().filter(|(_, seconds)| **seconds > 0.0).map(move |(&cause, seconds)| {
            vec![
                precision.clone(),
                cause.to_string(),
                shown(window.throttled_pct(cause), percent),
                format!("{seconds:.2} s"),
            ]
        })
    });
    rows.collect()
}

fn precisions(device: &DeviceResult) -> Rows {
    let tops = |flops_per_s: f64| significant(flops_per_s / 1e12);
    let row = |run: &PrecisionDetail| {
        vec![
            run.precision.to_string(),
            tops(run.flops_per_s),
            shown(device.solo_flops_per_s.get(&run.precision).copied(), tops),
            shown(run.peak_share_pct, percent),
            listed(run.burn.as_ref().map(|burn| burn.streams), "-"),
            run.verified_products.to_string(),
            listed(run.burn.as_ref().map(|burn| format!("{0} × {0} × {1}", burn.side, burn.depth)), "-"),
        ]
    };
    let lacking = &device.unsupported_precisions;
    let lacking = (!lacking.is_empty() && device.gpu.is_some())
        .then(|| [vec![listed(lacking, ""), "unsupported".into()], vec![String::new(); 5]].concat());
    device.precisions.iter().map(row).chain(lacking).collect()
}

/// Lists the figures that have no table of their own.
fn other_figures(device: &DeviceResult) -> Rows {
    device.figures.iter().map(|(name, &value)| vec![name.clone(), metric::show(name, value)]).collect()
}

fn memory(device: &DeviceResult) -> Rows {
    let errors = device
        .errors
        .iter()
        .filter(|(_, grown)| **grown > 0)
        .map(|(counter, grown)| format!("{counter} {grown}"));
    let row = vec![
        shown(device.memory_bytes_per_s, show_bandwidth),
        shown(device.host_to_device_bytes_per_s, show_bandwidth),
        listed(errors, if device.errors.is_empty() { "-" } else { "none" }),
        listed(&device.xids, ""),
    ];
    device.gpu.is_some().then_some(row).into_iter().collect()
}
