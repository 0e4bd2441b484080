//! The standing coordinator's pages. Each is made of parts, which the script asks for again and again.

use fleetramp_model::environment;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::{
    FabricFault, FleetState, Load, NodeRecord, NodeState, Presence, RunState, RunSummary,
};
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use fleetramp_model::text::{count, one_line, shortened};
use fleetramp_model::units::{show_bandwidth, show_flops};
use maud::{Markup, PreEscaped, html};

use super::chart::{self, Axis, Look, Plot, Point};
use super::page::{self, section, tile};
use super::table::{self, Links};
use crate::details::{self, seconds};
use crate::listings::short_hash;
use crate::tables::{Table, shown};

/// They are relative, so that a proxy can serve the pages under any path. These hold on the top pages.
const LINKS: Links = Links { node: Some("nodes/"), run: Some("runs/") };
const MOST_ODD_ONES: usize = 20;

/// What one of this module's functions drew, and where its next version is to be had.
pub struct Part<'a> {
    pub path: String,
    pub version: &'a str,
    pub html: &'a str,
    pub every_s: u32,
}

/// `root` leads from the page to the top.
pub fn page(title: &str, root: &str, parts: &[Part]) -> String {
    let body = html! {
        nav { b { "fleetramp" } a href=(root) { "Fleet" } a href={ (root) "runs" } { "Runs" } a href={ (root) "metrics" } { "Metrics" } }
        p #stale role="alert" hidden {}
        main data-history={ (root) "nodes/" } {
            @for part in parts {
                div data-live={ (root) "live/" (part.path) } data-version=(part.version) data-every=(part.every_s) { (PreEscaped(part.html)) }
            }
        }
    };
    page::document(title, body)
}

pub fn problem(root: &str, message: &str) -> String {
    page::document(
        "Not found",
        html! { main { p { (one_line(message)) } p { a href=(root) { "The fleet" } } } },
    )
}

pub fn report(result: &RunResult, is_open: bool) -> String {
    super::run::body(result, is_open).into_string()
}

fn activity(run: &RunSummary) -> Markup {
    html! {
        @if let Some(pct) = run.progress_pct { progress max="100" value=(format!("{pct:.0}")) {} " " }
        span.activity { (shortened(&one_line(run.activity.as_deref().unwrap_or_default()), 300)) }
        @if let Some(left) = run.time_left_s { span.note { ", about " (seconds(left.ceil())) " left" } }
        @if let Some(who) = &run.cancelled_by { span.note { " cancelled by " (one_line(who)) } }
    }
}

/// Over a run's report.
pub fn progress(run: &RunSummary) -> String {
    let file = |name| html! { a href={ (run.ramp_run_id) "/" (name) } download { (name) } };
    let line = html! {
        p.progress {
            span { @if run.state != RunState::Finished { (page::status(run.state.word())) " " } (activity(run)) }
            span.files { (file("report.html")) " " (file("result.json")) }
        }
    };
    line.into_string()
}

/// `open` is in the queue's order.
pub fn queue(open: &[RunSummary]) -> String {
    let entries = html! {
        @for run in open {
            p.queued {
                (page::status(run.state.word())) " " a href={ "runs/" (run.ramp_run_id) } { (run.ramp_run_id) } " "
                span.note { (run.kind) " on " (shortened(&one_line(&run.nodes), 80)) ", by " (one_line(&run.started_by)) }
                @if run.simulated { " " span.simulated { "SIMULATED" } }
                br; (activity(run))
            }
        }
        @if open.is_empty() { p.note { "No run is running or waiting." } }
    };
    section("Queue", "", entries).into_string()
}

/// The newest first. `has_more` if older ones are left out.
pub fn runs(runs: &[RunSummary], has_more: bool) -> String {
    let row = |run: &RunSummary| {
        let remarks = [
            run.simulated.then(|| "SIMULATED".into()),
            run.cancelled_by.as_ref().map(|who| format!("cancelled by {who}")),
        ];
        vec![
            run.ramp_run_id.to_string(),
            run.kind.to_string(),
            run.overall_status.map_or(run.state.word(), Status::word).into(),
            shown(run.scalability_score, |score| format!("{score:.1}")),
            run.run_at_utc.clone(),
            shortened(&run.nodes, 60),
            run.started_by.clone(),
            remarks.into_iter().flatten().collect::<Vec<String>>().join(", "),
        ]
    };
    let rows = Table {
        header: vec!["Run", "Kind", "Status", "Score", "Submitted, UTC", "Nodes", "By", ""],
        rows: runs.iter().map(row).collect(),
    };
    let preface = if has_more { format!("The newest {}.", runs.len()) } else { String::new() };
    section(
        "Runs",
        &preface,
        html! { (table::linked(&rows, LINKS)) @if runs.is_empty() { p.note { "No runs yet." } } },
    )
    .into_string()
}

fn presence(node: &NodeState) -> &'static str {
    match node.presence {
        Presence::Idle => "idle",
        Presence::InRun => "in a run",
        Presence::Away => "not connected",
    }
}

fn last_status(node: &NodeState) -> Option<Status> {
    node.verdict.as_ref().map(|last| last.status)
}

/// `root` leads from the page to the top.
fn fabric_fault(fault: &FabricFault, root: &str) -> Markup {
    html! {
        p {
            (page::status("fail")) " " b { (fault.kind) " " (one_line(&fault.name)) }
            @if fault.simulated { " " span.simulated { "SIMULATED" } }
            ": " (shortened(&one_line(&fault.evidence), 600))
            " Found by " a href={ (root) "runs/" (fault.ramp_run_id) } { (fault.ramp_run_id) } ", at " (one_line(&fault.run_at_utc))
            ". This stays until a run has compared it with other leaves and found it well."
        }
    }
}

pub fn fleet(fleet: &FleetState) -> String {
    let having = |is_one: &dyn Fn(&NodeState) -> bool| fleet.nodes.iter().filter(|node| is_one(node)).count();
    let tiles = [
        tile(
            "Connected",
            having(&|node| node.presence != Presence::Away),
            format!("of {}", count(fleet.nodes.len(), "node")),
        ),
        tile("In a run", having(&|node| node.presence == Presence::InRun), ""),
        tile("Failed", having(&|node| last_status(node) == Some(Status::Fail)), "in their last verdict"),
        tile("Warned of", having(&|node| last_status(node) == Some(Status::Warn)), "in their last verdict"),
        tile("Flagged", fleet.flagged.len(), "by their history"),
        tile("With no verdict", having(&|node| node.verdict.is_none()), ""),
    ];
    let part = html! {
        header.opening {
            h1 { "The fleet" @if having(&|node| node.simulated) > 0 { " " span.simulated { (having(&|node| node.simulated)) " SIMULATED" } } }
            (page::tiles(&tiles))
            @if !fleet.unrestored.is_empty() {
                p { (page::status("fail")) " A setting may still be changed on " (shortened(&fold(&fleet.unrestored), 300)) ". Run " code { "fleetramp restore" } " there. This stays until a run has tested them." }
            }
            @for fault in &fleet.fabric_faults { (fabric_fault(fault, "")) }
            @if fleet.nodes.is_empty() { p.note { "No worker has connected." } }
        }
    };
    part.into_string()
}

/// The environment groups, and every node.
pub fn nodes(fleet: &FleetState) -> String {
    let envs: Vec<_> = fleet
        .nodes
        .iter()
        .filter_map(|node| Some((&node.name, fleet.envs.get(node.env_hash.as_ref()?)?)))
        .collect();
    let mut nodes: Vec<_> = fleet.nodes.iter().collect();
    nodes.sort_by_key(|node| {
        std::cmp::Reverse((
            last_status(node).filter(|&status| status > Status::Pass),
            node.presence == Presence::Away,
        ))
    });
    let row = |node: &NodeState| {
        let last = node.verdict.as_ref();
        vec![
            node.name.to_string(),
            presence(node).into(),
            last.map(|last| last.status.to_string()).unwrap_or_default(),
            last.map(|last| last.codes.join(", ")).unwrap_or_default(),
            last.map(|last| last.ramp_run_id.to_string()).unwrap_or_default(),
            last.map(|last| last.run_at_utc.clone()).unwrap_or_default(),
            node.devices.clone().unwrap_or_default(),
            node.env_hash.as_deref().map(short_hash).unwrap_or_default(),
            node.warning.clone().unwrap_or_default(),
        ]
    };
    let rows = Table {
        header: vec![
            "Node",
            "Worker",
            "Status",
            "Findings",
            "Run",
            "At, UTC",
            "Devices",
            "env_hash",
            "Certificate",
        ],
        rows: nodes.into_iter().map(row).collect(),
    };
    let mut groups = details::environments(&environment::groups(envs));
    let more = groups.rows.len() > MOST_ODD_ONES;
    for row in &mut groups.rows {
        row[1] = shortened(&row[1], if more { 60 } else { 200 });
    }
    let part = html! {
        (super::history::flagged(&fleet.flagged, LINKS))
        (section("Environment groups", "Nodes with one env_hash have the same hardware, software and tuning.", table::plain(&groups)))
        (section("Nodes", "Each with its last verdict, the worst first.", table::linked(&rows, LINKS)))
    };
    part.into_string()
}

/// `records` has the newest first.
pub fn node(name: &NodeName, fleet: &FleetState, records: &[NodeRecord]) -> String {
    let state = fleet.nodes.iter().find(|node| node.name == *name);
    let is_behind = |fault: &&FabricFault| {
        fault.nodes.contains(name) && state.is_none_or(|node| node.simulated == fault.simulated)
    };
    let row = |record: &NodeRecord| {
        vec![
            record.ramp_run_id.to_string(),
            record.run_at_utc.clone(),
            record.status.to_string(),
            record.codes.join(", "),
            shown(record.flops_per_s, show_flops),
            shown(record.busbw_bytes_per_s, show_bandwidth),
            shown(record.pair_busbw_bytes_per_s, show_bandwidth),
            format!("{}{}", if record.simulated { "SIMULATED, " } else { "" }, record.workload),
            record.env_hash.as_deref().map(short_hash).unwrap_or_default(),
        ]
    };
    let header = vec![
        "Run",
        "At, UTC",
        "Status",
        "Findings",
        "Slowest device",
        "busbw inside",
        "Slowest rail",
        "Workload",
        "env_hash",
    ];
    let env = state.and_then(|node| fleet.envs.get(node.env_hash.as_ref()?));
    let fields = env.into_iter().flatten().map(|(key, value)| vec![key.clone(), value.clone()]);
    let charts = [
        trend(records, ("Its slowest device", "Compute", "FLOP/s"), Load::Compute),
        trend(records, ("The collective inside it", "busbw", "B/s"), Load::Inside),
        trend(records, ("Its slowest rail", "busbw", "B/s"), Load::Between),
    ];
    let part = html! {
        header.opening {
            h1 { (name) @if state.is_some_and(|node| node.simulated) { " " span.simulated { "SIMULATED" } } }
            p.verdict {
                @match state.and_then(|node| node.verdict.as_ref()) {
                    Some(last) => { (page::status(last.status.word())) " in " a href={ "../runs/" (last.ramp_run_id) "#node=" (name) } { (last.ramp_run_id) } ", at " (one_line(&last.run_at_utc)) "." }
                    None => "It has no verdict yet.",
                }
                " Its worker is " (state.map_or("not connected", presence))
                @if let Some(run) = state.and_then(|node| node.run.as_ref()) { ": " a href={ "../runs/" (run) } { (run) } } "."
            }
            @for fault in fleet.fabric_faults.iter().filter(is_behind) { (fabric_fault(fault, "../")) }
        }
        (section("History", "The newest first.", html! {
            (chart::grid(charts.into_iter().flatten()))
            (table::linked(&Table { header, rows: records.iter().map(row).collect() }, Links { node: None, run: Some("../runs/") }))
        }))
        (section("Environment", "", table::plain(&Table { header: vec!["Field", "Value"], rows: fields.collect() })))
    };
    part.into_string()
}

/// This follows [`node`] on a node's page.
pub fn history(node: &fleetramp_model::history::NodeHistory) -> String {
    let flagged = super::history::flagged(std::slice::from_ref(node), Links { node: None, run: None });
    html! { (flagged) (super::history::parts(node)) }.into_string()
}

/// Over the runs of the same workload as the newest, since others cannot be set beside it.
fn trend(records: &[NodeRecord], (title, name, unit): (&str, &str, &str), load: Load) -> Option<Markup> {
    let (is_simulated, (workload, _)) =
        records.iter().find_map(|record| Some((record.simulated, record.figure(load)?)))?;
    let like =
        |record| Some((record, NodeRecord::figure(record, load).filter(|(own, _)| *own == workload)?.1));
    let measured: Vec<_> =
        records.iter().filter(|record| record.simulated == is_simulated).filter_map(like).collect();
    measured.get(1)?;
    let point = |(age, &(record, y)): (usize, &(&NodeRecord, f64))| Point {
        x: -(age as f64),
        y,
        tip: format!("{} at {}: {}", record.ramp_run_id, record.run_at_utc, record.status),
    };
    let points: Vec<_> = measured.iter().enumerate().map(point).collect();
    let mut x = Axis::from_zero("Runs before the newest", "", points.iter().map(|point| point.x));
    x.ticks.retain(|(at, _)| at.fract() == 0.0);
    for (at, label) in &mut x.ticks {
        *label = format!("{:.0}", at.abs());
    }
    let mut plot = Plot::new(x, Axis::from_zero(name, unit, points.iter().map(|point| point.y)));
    plot.series(Look::Series(0), workload, &points);
    if let Some(age) = measured.windows(2).position(|pair| pair[0].0.env_hash != pair[1].0.env_hash) {
        plot.flag(-(age as f64), "new env_hash");
    }
    Some(plot.render(title))
}
