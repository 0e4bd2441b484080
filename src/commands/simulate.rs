use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use fleetramp_analysis::simulation::{Fault, Shape, SimulatedFleet};
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::{MAX_HOSTS, fold};
use fleetramp_model::roster::Leaf;
use fleetramp_worker::Dial;
use fleetramp_worker::simulated::{Realism, Simulation};
use tokio::task::JoinSet;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::remote::Remote;
use crate::stop::Stop;
use crate::{output, process};

const SIMULATED_TOPOLOGY: &str = "# A simulated fleet\n";

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  fleetramp simulate --workers 1000 --fault node:sim0417:30% --coordinator 127.0.0.1:7420 --insecure")]
pub(crate) struct Arguments {
    /// How many nodes
    #[arg(long, value_name = "N", value_parser = up_to(MAX_HOSTS))]
    workers: usize,
    /// node:NAME, device:NAME/N, rail:NAME/N, switch:LEAF or uplink:LEAF, with an optional slowdown
    /// such as :30%; or wrong:NAME or hang:NAME. End it in @30% for a fault in that share of the rounds, or
    /// a slowdown in @stall or @heat
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    fault: Vec<Fault>,
    /// Fixes every part's speed. A run's own --seed fixes its noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write the fleet's topology here, for --topology
    #[arg(long, value_name = "FILE")]
    write_topology: Option<PathBuf>,
    /// Let each window take as long as it would, instead of ending at once
    #[arg(long)]
    real_time: bool,
    /// Send as many sensor readings as real GPUs do. They are made up
    #[arg(long)]
    telemetry: bool,
    /// The start of the nodes' names
    #[arg(long, default_value = "sim")]
    prefix: String,
    /// Nodes under each leaf switch
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = up_to(MAX_HOSTS))]
    leaf_size: usize,
    /// Devices in each node
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = up_to(64))]
    devices: usize,
    /// Rails of each node
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = up_to(64))]
    rails: usize,
    /// Give each rail leaves of its own, named leaf1-rail0 and so on
    #[arg(long)]
    rail_optimised: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(arguments: Arguments) -> Ended {
    let client = arguments.remote.client()?;
    let dial = Dial { addresses: vec![client.address], security: client.security, patience: None };
    let fleet = fleet(&arguments).map_err(WrongInput)?;
    output::note(&format!("Simulating {} until Ctrl-C", fold(&fleet.names)));
    let simulation =
        Simulation::new(fleet, Realism { real_time: arguments.real_time, telemetry: arguments.telemetry });
    process::on_threads(async {
        let mut stop = Stop::listen(None)?;
        let mut workers: JoinSet<_> =
            (0..arguments.workers).map(|index| simulation.clone().run_worker(index, dial.clone())).collect();
        tokio::select! {
            _ = stop.reason() => {}
            Some(ended) = workers.join_next() => ended.context("a simulated worker panicked")??,
        }
        Ok(Status::Pass)
    })
}

fn fleet(arguments: &Arguments) -> Result<SimulatedFleet> {
    let &Arguments { workers: nodes, leaf_size: nodes_per_leaf, devices, rails, seed, .. } = arguments;
    let shape = Shape {
        prefix: arguments.prefix.clone(),
        nodes,
        nodes_per_leaf,
        devices,
        rails,
        is_rail_optimised: arguments.rail_optimised,
        ..Shape::standard()
    };
    let fleet = SimulatedFleet::new(shape, seed, &arguments.fault)?;
    if let Some(path) = &arguments.write_topology {
        // Only the form of `ibnetdiscover -p` can say which rail is on which leaf.
        let lines = |(number, leaf): (u64, Leaf)| match &leaf.cables[..] {
            [] => format!("SwitchName={} Nodes={}\n", leaf.name, fold(&leaf.nodes)),
            cables => cables
                .iter()
                .map(|cable| {
                    format!(
                        "SW 0 {} {number:#018x} 4x NDR - CA 0 1 {} ( '{}' - '{}' )\n",
                        cable.switch_port,
                        cable.guid,
                        leaf.name,
                        fold(&cable.host)
                    )
                })
                .collect(),
        };
        let leaves = (1..).zip(fleet.topology().leaves).map(lines);
        let text = format!("{SIMULATED_TOPOLOGY}{}", leaves.collect::<String>());
        // A slip of the hand must not replace the site's own topology.conf.
        let is_another = std::fs::read(path)
            .is_ok_and(|old| !old.is_empty() && !old.starts_with(SIMULATED_TOPOLOGY.as_bytes()));
        anyhow::ensure!(
            !is_another,
            "{} exists and is not a simulated topology; choose another file",
            path.display()
        );
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(fleet)
}
