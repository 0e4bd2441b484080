use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fleetramp_formats::{hosts, topology};
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::text::one_line;
use serde_json::{Value, json};

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::input::read_list;
use crate::output;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A host file, as for --nodes @FILE
    Hosts,
    /// Slurm's topology.conf
    Topology,
}

#[derive(clap::Args)]
pub struct Arguments {
    kind: Kind,
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> Ended {
    let (text, value) = read(&arguments).map_err(WrongInput)?;
    output::text(&if arguments.json { output::pretty(&value)? } else { text })?;
    Ok(Status::Pass)
}

fn read(Arguments { kind, file, .. }: &Arguments) -> Result<(String, Value)> {
    match kind {
        Kind::Hosts => {
            let hosts = read_list(file, hosts::read)?;
            ensure!(!hosts.names().is_empty(), "{} names no host; put one on each line", file.display());
            Ok((format!("{}\n", fold(hosts.names())), json!({"hosts": hosts.names()})))
        }
        Kind::Topology => {
            let mut leaves: BTreeMap<String, Vec<_>> = BTreeMap::new();
            for leaf in read_list(file, topology::read)?.leaves {
                leaves.entry(leaf.name).or_default().extend(leaf.nodes);
            }
            let lines = leaves.iter().map(|(name, nodes)| format!("{}: {}\n", one_line(name), fold(nodes)));
            Ok((lines.collect(), json!({"leaves": leaves})))
        }
    }
}
