//! A result as one table for a spreadsheet. Figures are plain numbers, and what was not measured is empty.

use std::collections::{BTreeSet, HashMap};

use fleetramp_model::hostlist::fold;
use fleetramp_model::result::RunResult;
use fleetramp_model::scorecard::DeviceResult;

use crate::spreadsheet::text_cell;

pub const TABLES: [&str; 5] = ["devices", "nodes", "steps", "findings", "arms"];

/// `table` is among [`TABLES`], or `None` for the one that says most of this run. Only a sweep has arms.
pub fn render(result: &RunResult, table: Option<&str>) -> Option<String> {
    let usual = match result {
        _ if result.sweep.is_some() => "arms",
        _ if result.is_of_logs() => "steps",
        // A node that went untested has no devices, and would be missing.
        _ if result.devices.is_empty() || !result.plan.loads_single_devices() => "nodes",
        _ => "devices",
    };
    let (header, rows) = match table.unwrap_or(usual) {
        "devices" => devices(result),
        "nodes" => nodes(result),
        "steps" => steps(result),
        "findings" => findings(result),
        _ => return crate::sweep::View::of(result).map(crate::sweep::files::table),
    };
    let start = format!("{},{}", text_cell(result.ramp_run_id.as_str()), result.simulated);
    let lines = rows.iter().map(|row| format!("{start},{}\n", row.join(",")));
    Some(format!("ramp_run_id,simulated,{header}\n") + &lines.collect::<String>())
}

type Sheet = (String, Vec<Vec<String>>);

fn text(text: &Option<String>) -> String {
    text.as_deref().map(text_cell).unwrap_or_default()
}

fn number(figure: Option<impl ToString>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

fn devices(result: &RunResult) -> Sheet {
    let precisions: BTreeSet<_> =
        result.devices.iter().flat_map(|device| &device.precisions).map(|run| run.precision).collect();
    let figures = precisions.iter().map(|name| format!(",{name}_solo_flops_per_s,{name}_loaded_flops_per_s"));
    // Each metric other than compute has a column, if any device has a figure for it.
    let further: BTreeSet<_> = result
        .devices
        .iter()
        .flat_map(DeviceResult::further_figures)
        .map(|(metric, _)| metric.name)
        .collect();
    let figures = figures.chain(further.iter().map(|name| format!(",{name}")));
    let header =
        "node,node_status,device,status,reasons,model,serial,uuid,bus_id,composite_score,stability_score,\
                  power_w,temperature_c,sm_clock_mhz"
            .to_owned()
            + &figures.collect::<String>();
    let mut by_node: HashMap<_, Vec<_>> = HashMap::new();
    for device in &result.devices {
        by_node.entry(&device.node).or_default().push(device);
    }
    let mut rows = Vec::new();
    for node in &result.nodes {
        let start = vec![text_cell(node.name.as_str()), node.status.to_string()];
        let Some(devices) = by_node.get(&node.name) else {
            rows.push([start, vec![String::new(); header.matches(',').count() - 1]].concat());
            continue;
        };
        for device in devices {
            let reasons: Vec<_> = device.degradation_reasons.iter().map(|code| code.word()).collect();
            let mut row = start.clone();
            row.extend([
                device.label(),
                device.status.to_string(),
                reasons.join(" "),
                text_cell(&device.model),
            ]);
            row.extend([&device.serial, &device.uuid, &device.bus_id].map(text));
            row.extend([device.scores.composite, device.scores.stability].map(number));
            row.extend(crate::tables::steady_means(device).map(number));
            let of = |precision| {
                [&device.solo_flops_per_s, &device.loaded_flops_per_s].map(|all| number(all.get(precision)))
            };
            row.extend(precisions.iter().flat_map(of));
            let values: HashMap<_, _> =
                device.further_figures().map(|(metric, value)| (metric.name, value)).collect();
            row.extend(further.iter().map(|name| number(values.get(name))));
            rows.push(row);
        }
    }
    (header, rows)
}

fn nodes(result: &RunResult) -> Sheet {
    let pairs = result.pair_figures();
    let skipped: HashMap<_, _> =
        result.coverage.skipped.iter().map(|node| (&node.name, node.reason.clone())).collect();
    let rows = result.nodes.iter().map(|node| {
        let texts =
            [&node.leaf, &node.class, &node.server_model, &node.env_hash, &skipped.get(&node.name).cloned()];
        let figures = [node.scalability_score, node.busbw_bytes_per_s, pairs.get(&node.name).copied()];
        [
            &[text_cell(node.name.as_str()), node.status.to_string()][..],
            &texts.map(text),
            &figures.map(number),
        ]
        .concat()
    });
    let header = "node,status,leaf,class,server_model,env_hash,not_tested,scalability_score,busbw_bytes_per_s,pair_busbw_bytes_per_s";
    (header.into(), rows.collect())
}

fn steps(result: &RunResult) -> Sheet {
    let rows = result.steps.iter().map(|step| {
        let what = [
            step.ramp_step.to_string(),
            step.stage.to_string(),
            step.state.to_string(),
            text_cell(&step.class),
            text(&step.collective),
        ];
        let size = [
            Some(step.node_count as u64),
            Some(step.device_count as u64),
            step.sizes.last().map(|size| size.size_bytes),
        ];
        let figures = [
            step.compute_flops_per_s,
            step.compute_efficiency_pct,
            step.busbw_bytes_per_s,
            step.collective_efficiency_pct,
            step.start_skew_s,
            step.power.as_ref().and_then(|power| power.total_w),
        ];
        [
            &what[..],
            &size.map(number),
            &figures.map(number),
            &[(result.knee_step == Some(step.ramp_step)).to_string()],
        ]
        .concat()
    });
    let header = "ramp_step,stage,state,class,collective,node_count,device_count,size_bytes,compute_flops_per_s,\
                  compute_efficiency_pct,busbw_bytes_per_s,collective_efficiency_pct,start_skew_s,total_w,is_knee";
    (header.into(), rows.collect())
}

fn findings(result: &RunResult) -> Sheet {
    let rows = result.findings.iter().map(|finding| {
        let (nodes, message) = (text_cell(&fold(&finding.nodes)), text_cell(&finding.message));
        vec![
            finding.severity.to_string(),
            finding.status.to_string(),
            finding.code.to_string(),
            nodes,
            message,
        ]
    });
    ("severity,status,code,nodes,message".into(), rows.collect())
}
