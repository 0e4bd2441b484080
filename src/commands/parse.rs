use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use fleetramp_formats::{hosts, imb, ipmi, lst, osu, perftest, redfish, table};
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::metric;
use fleetramp_model::text::{count, one_line};
use fleetramp_model::topology::{SwitchGraph, SwitchId, Topology, show_guid};
use fleetramp_model::units::{show_bandwidth, show_size};
use serde_json::{Value, json};

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::input::{LIST_LIMIT, each_nccl_run, read_list, read_text};
use crate::output;

const WRONG_DATA: &str = "Its check of the data FAILED.\n";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A host file, as for --nodes @FILE
    Hosts,
    /// Slurm's topology.conf or topology.yaml, or the output of `scontrol show topology` or ibnetdiscover
    Topology,
    /// The output of dump_fts or ibroute, or OpenSM's opensm-lfts.dump
    Routes,
    /// The output of `lst stat`
    Lst,
    /// The output of nccl-tests or rccl-tests
    NcclTests,
    /// The output of the OSU micro-benchmarks
    Osu,
    /// The output of ib_write_bw and its kin
    Perftest,
    /// The output of IMB-MPI1, of Intel's MPI Benchmarks
    Imb,
    /// The output of `ipmitool dcmi power reading`, `sdr` or `sensor`, or of FreeIPMI
    Ipmi,
    /// A Redfish resource
    Redfish,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp parse nccl-tests all_reduce.log
  fleetramp parse topology /etc/slurm/topology.conf --json")]
pub(crate) struct Arguments {
    kind: Kind,
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: Arguments) -> Ended {
    if let Some((text, value)) = read(&arguments).map_err(WrongInput)? {
        output::text(&if arguments.json { output::pretty(&value)? } else { text })?;
    }
    Ok(Status::Pass)
}

/// Prints each run as soon as it is read, since a log may have more than fit in memory.
fn print_nccl_runs(file: &Path, json: bool) -> Result<()> {
    const OPENING: &str = "{\"runs\": [\n";
    let mut before = OPENING;
    let read = each_nccl_run(file, |run| {
        if json {
            return output::text(&format!(
                "{}{}",
                std::mem::replace(&mut before, ",\n"),
                serde_json::to_string(&run)?
            ));
        }
        let size = run.ranks.map(|ranks| {
            let nodes = run.node_count.map(|nodes| format!(" on {}", count(nodes, "node")));
            format!(", {}{}", count(ranks, "rank"), nodes.unwrap_or_default())
        });
        let rows = run.rows.iter().map(|row| {
            format!("{:>10}  {:>10}\n", show_size(row.size_bytes), show_bandwidth(row.busbw_bytes_per_s))
        });
        let state = if run.failed {
            ": FAILED"
        } else if run.interleaved {
            ": mixed with others that printed at the same time"
        } else if run.incomplete {
            ": incomplete"
        } else {
            ""
        };
        let name = one_line(run.name.as_deref().unwrap_or("A run"));
        output::text(&format!("{name}{}{state}\n{}", size.unwrap_or_default(), rows.collect::<String>()))
    });
    if json && before != OPENING {
        let error =
            read.as_ref().err().map(|error| format!(", \"error\": {}", Value::from(format!("{error:#}"))));
        output::text(&format!("\n]{}}}\n", error.unwrap_or_default()))?;
    }
    read
}

/// Returns what the file holds, as text and as JSON, or `None` if that has been printed already.
fn read(Arguments { kind, file, json }: &Arguments) -> Result<Option<(String, Value)>> {
    let text = || read_text(file, LIST_LIMIT).map(|text| fleetramp_formats::text::as_shown(&text));
    let nothing = |what: &str| format!("{} has no result of {what}", file.display());
    let found = match kind {
        Kind::Lst => {
            let groups = lst::read(&text()?);
            ensure!(!groups.is_empty(), nothing("`lst stat`"));
            let lines = groups.iter().map(|(name, group)| {
                format!(
                    "{}: read {}, write {}, over {}\n",
                    one_line(name),
                    rate(group.read_bytes_per_s),
                    rate(group.write_bytes_per_s),
                    count(group.samples, "sample")
                )
            });
            Ok((lines.collect(), json!({"groups": groups})))
        }
        Kind::NcclTests => return print_nccl_runs(file, *json).map(|()| None),
        Kind::Osu | Kind::Perftest => {
            let (table, name) = if matches!(kind, Kind::Osu) {
                (osu::read(&text()?), "an OSU benchmark")
            } else {
                (perftest::read(&text()?), "perftest")
            };
            ensure!(!table.rows.is_empty(), nothing(name));
            let lines = table.rows.iter().map(show_row);
            Ok((lines.chain(table.failed.then(|| WRONG_DATA.into())).collect(), json!(table)))
        }
        Kind::Imb => {
            let output = imb::read(&text()?);
            ensure!(!output.rows.is_empty(), nothing("IMB-MPI1"));
            Ok((describe_imb(&output), json!(output)))
        }
        Kind::Ipmi | Kind::Redfish => {
            let watts = match kind {
                Kind::Ipmi => ipmi::read(&text()?).with_context(|| nothing("ipmitool or FreeIPMI"))?,
                _ => redfish::read(&text()?)
                    .map_err(|why| anyhow!("{} is not a Redfish resource: {why}", file.display()))?,
            };
            Ok((
                watts.map_or("It has no reading of the whole node.\n".into(), |watts| format!("{watts} W\n")),
                json!({"watts": watts}),
            ))
        }
        Kind::Hosts => {
            let hosts = read_list(file, hosts::read)?;
            ensure!(!hosts.names().is_empty(), "{} names no host; put one on each line", file.display());
            Ok((format!("{}\n", fold(hosts.names())), json!({"hosts": hosts.names()})))
        }
        Kind::Topology => Ok(describe_topology(crate::topology_files::read_topology(file)?)),
        Kind::Routes => {
            let tables = crate::topology_files::read_routes(file)?.tables;
            let counts: BTreeMap<_, _> = tables
                .iter()
                .map(|(&guid, table)| (show_guid(guid), table.iter().filter(|&&port| port > 0).count()))
                .collect();
            let lines = counts.iter().map(|(guid, &routes)| format!("{guid}: {}\n", count(routes, "route")));
            Ok((lines.collect(), json!({"routes": counts})))
        }
    };
    found.map(Some)
}

fn rate(bytes_per_s: Option<f64>) -> String {
    bytes_per_s.map_or("-".into(), show_bandwidth)
}

fn show_row(row: &table::Row) -> String {
    let latency = row.latency_s.map_or("-".into(), |seconds| metric::show(metric::LATENCY, seconds));
    format!("{:>10}  {:>10}  {latency:>10}\n", show_size(row.size_bytes), rate(row.bytes_per_s))
}

fn describe_imb(output: &imb::Output) -> String {
    let mut text = String::new();
    for rows in output.rows.chunk_by(|a, b| (&a.benchmark, a.processes) == (&b.benchmark, b.processes)) {
        let ranks = rows[0].processes.map(|ranks| format!(", {}", count(ranks, "rank"))).unwrap_or_default();
        text += &format!("{}{ranks}\n", rows[0].benchmark.as_deref().unwrap_or("A benchmark"));
        text.extend(rows.iter().map(|row| show_row(&row.figures)));
    }
    text.extend(output.timed_out.then_some("A benchmark ran out of time, and left out its larger sizes.\n"));
    text.extend(output.failed.then_some(WRONG_DATA));
    text
}

/// The text has one line for each leaf and no other, since scripts read it.
fn describe_topology(topology: Topology) -> (String, Value) {
    let graph = SwitchGraph::new(&topology.leaves, topology.switches, topology.switch_cables);
    let mut leaves: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for leaf in topology.leaves {
        leaves.entry(leaf.name).or_default().extend(leaf.nodes);
    }
    let name = |id: &SwitchId| graph.switch(*id).name.as_str();
    let pods: BTreeMap<_, Vec<_>> =
        graph.pods().iter().map(|pod| (&pod.name, pod.switches.iter().map(name).collect())).collect();
    let blocks: BTreeMap<_, _> = topology.blocks.iter().map(|block| (&block.name, &block.nodes)).collect();
    let switch = |id| json!({"name": name(&id), "guid": graph.switch(id).guid, "tier": graph.tier(id)});
    let cable = |id| {
        let (own, ends) = (graph.cable(id), graph.ends(id));
        json!({"switches": ends.each_ref().map(name), "ports": [own.near_port, own.far_port], "rate": own.rate})
    };

    let text: String =
        leaves.iter().map(|(name, nodes)| format!("{}: {}\n", one_line(name), fold(nodes))).collect();
    let (switches, cables): (Vec<_>, Vec<_>) =
        (graph.switch_ids().map(switch).collect(), graph.cable_ids().map(cable).collect());
    (text, json!({"leaves": leaves, "switches": switches, "cables": cables, "pods": pods, "blocks": blocks}))
}
