//! Every node and every device in a row, the worst first.

use fleetramp_model::finding::Status;
use fleetramp_model::result::RunResult;
use fleetramp_model::units::{show_bandwidth, show_flops};

use crate::listings::short_hash;
use crate::shares::{self, Part, Shares};
use crate::tables::{Table, percent, shown, significant, steady_means};

fn worst_first(mut rows: Vec<(Status, Option<f64>, Vec<String>)>) -> Vec<Vec<String>> {
    rows.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.unwrap_or(f64::MAX).total_cmp(&b.1.unwrap_or(f64::MAX))));
    rows.into_iter().map(|(.., row)| row).collect()
}

pub(crate) fn nodes(result: &RunResult, shares: &Shares) -> Table {
    let pairs = result.pair_figures();
    let rows = result.nodes.iter().map(|node| {
        let share = shares::worst(shares, &node.name).map(|(_, pct)| pct);
        let row = vec![
            node.name.to_string(),
            node.status.to_string(),
            shown(share, percent),
            shown(node.scalability_score, |score| format!("{score:.1}")),
            shown(node.busbw_bytes_per_s, show_bandwidth),
            shown(pairs.get(&node.name).copied(), show_bandwidth),
            node.leaf.clone().unwrap_or_default(),
            node.class.clone().unwrap_or_default(),
            node.server_model.clone().unwrap_or_default(),
            node.env_hash.as_deref().map(short_hash).unwrap_or_default(),
        ];
        (node.status, share, row)
    });
    Table {
        header: vec![
            "Node",
            "Status",
            "Worst part",
            "Own score",
            "busbw inside",
            "Slowest rail",
            "Leaf",
            "Devices",
            "Server",
            "env_hash",
        ],
        rows: worst_first(rows.collect()),
    }
}

/// The figures are of each device's first precision.
pub(crate) fn devices(result: &RunResult, shares: &Shares) -> Table {
    let rows = result.devices.iter().map(|device| {
        let share = shares.get(&device.node).and_then(|own| own.get(&Part::Device(device.index))).copied();
        let precision = device.precisions.first().map(|first| first.precision);
        let reasons: Vec<_> = device.degradation_reasons.iter().map(|code| code.word()).collect();
        let mut row =
            vec![device.node.to_string(), device.label(), device.status.to_string(), shown(share, percent)];
        row.extend(
            [&device.solo_flops_per_s, &device.loaded_flops_per_s]
                .map(|all| shown(precision.and_then(|own| all.get(&own).copied()), show_flops)),
        );
        row.extend(
            steady_means(device)
                .into_iter()
                .zip(["W", "°C", "MHz"])
                .map(|(mean, unit)| shown(mean, |mean| format!("{mean:.0} {unit}"))),
        );
        row.extend([
            shown(device.scores.stability, |score| format!("{score:.0}")),
            shown(device.scores.composite, significant),
            reasons.join(", "),
            device.serial.clone().unwrap_or_default(),
        ]);
        (device.status, share, row)
    });
    Table {
        header: vec![
            "Node",
            "Device",
            "Status",
            "Of peers",
            "Alone",
            "All loaded",
            "Power",
            "Temp.",
            "Clock",
            "Stability",
            "Composite",
            "Reasons",
            "Serial",
        ],
        rows: worst_first(rows.collect()),
    }
}
