//! Bringing a run's workers up, and down again.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_batch::{Exit, Job, Programs, Recipe, System, Workers};
use fleetramp_coordinator::access::Gate;
use fleetramp_coordinator::hub::Hub;
use fleetramp_coordinator::server::Server;
use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::{Launcher, Plan};
use fleetramp_model::units::show_duration;
use fleetramp_proto::authority::Authority;
use fleetramp_proto::channel::Security;
use fleetramp_proto::tls::Credentials;
use tokio::time::{Instant, sleep};

use super::worker::{Bootstrap, VERSION};
use crate::input::read_text;
use crate::stop::Stop;

/// The set-up file has to fit in one environment variable.
const SETUP_LIMIT: u64 = 24 << 10;
const POLL: Duration = Duration::from_millis(20);

pub(crate) fn recipe(plan: &Plan, is_dry_run: bool) -> Result<Recipe> {
    let launch = plan
        .launch
        .as_ref()
        .context("the run is a standing coordinator's, which takes it up again by itself")?;
    let job = Job::of_this_process(&Programs::usual())?;
    let is_inside = match launch.launcher {
        Launcher::Slurm => matches!(job, Some(Job { system: System::Slurm(_), .. })),
        Launcher::Pbs => matches!(job, Some(Job { system: System::Pbs(_), .. })),
        Launcher::Local | Launcher::Ssh => true,
    };
    ensure!(
        is_inside || is_dry_run,
        "the launcher {} works only inside a job of that system",
        launch.launcher
    );
    let own = || Ok::<_, anyhow::Error>(std::env::current_exe()?.to_string_lossy().into_owned());
    let setup = launch.worker_setup.as_ref().map(|path| read_text(path, SETUP_LIMIT)).transpose();
    Ok(Recipe {
        launch: launch.clone(),
        program: launch.worker_binary.clone().map_or_else(own, Ok)?,
        setup: setup.context("--worker-setup")?,
    })
}

/// This is a coordinator that has started no worker yet.
pub(crate) struct Listening {
    recipe: Recipe,
    nodes: Vec<NodeName>,
    credentials: Credentials,
    hub: Hub,
    server: Server,
}

pub(crate) struct Cluster {
    hub: Hub,
    recipe: Recipe,
    workers: Workers,
    _server: Server,
}

impl Listening {
    pub(crate) fn start(recipe: Recipe, nodes: Vec<NodeName>) -> Result<Self> {
        // The authority's key is dropped here, and only this run's processes trust it.
        let authority = Authority::generate().context("cannot make the run's certificates")?;
        let (coordinator, worker) = (
            authority.issue(CertRole::Coordinator, None, None)?,
            authority.issue(CertRole::Worker, None, None)?,
        );
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let address =
            recipe.launch.listen.or((recipe.launch.launcher == Launcher::Local).then_some(loopback));
        let hub = Hub::new(Default::default());
        let place = address.map_or("any port".into(), |address| address.to_string());
        let server = Server::start(
            &hub,
            address,
            &Security::Tls(coordinator),
            Gate::Roster(nodes.iter().cloned().collect()),
            None,
        )
        .with_context(|| {
            format!("cannot listen on {place}; choose an address of this machine with --listen")
        })?;
        Ok(Self { recipe, nodes, credentials: worker, hub, server })
    }

    /// Waits until each node has reported its inventory or failed to, and returns which, in order.
    pub(crate) async fn launch(
        self,
        stop: &mut Stop,
    ) -> Result<(Cluster, Vec<(NodeName, Result<Inventory, String>)>)> {
        let Self { recipe, nodes, credentials, hub, server } = self;
        let addresses: Vec<_> = server.addresses().iter().map(ToString::to_string).collect();
        let (library_path, tools) = (recipe.launch.library_path.clone(), recipe.launch.tools.clone());
        let bootstrap = Bootstrap { version: VERSION.into(), addresses, credentials, library_path, tools };
        let limit = recipe.launch.timeout;
        let (workers, mut exits) =
            Workers::launch(recipe.clone(), &nodes, &serde_json::to_string(&bootstrap)?);

        let mut arrivals = HashMap::new();
        let mut give_up = Instant::now() + limit;
        let mut why_missing = format!("its worker did not connect within {}", show_duration(limit));
        while arrivals.len() < nodes.len() && Instant::now() < give_up {
            tokio::select! {
                reason = stop.reason() => {
                    why_missing = format!("the run stopped before its worker connected: {reason}");
                    break;
                }
                Some(Exit { node, reason }) = exits.recv() => {
                    hub.gone(&node, reason.clone());
                    arrivals.insert(node, Err(reason));
                }
                () = sleep(POLL) => {
                    let awaited = nodes.iter().filter(|node| !arrivals.contains_key(*node));
                    let arrived: Vec<_> = awaited.filter_map(|node| Some((node.clone(), Ok(hub.inventory(node)?)))).collect();
                    arrivals.extend(arrived);
                }
            }
            if workers.are_logging_in() {
                give_up = Instant::now() + limit;
            }
        }

        let told = hub.clone();
        tokio::spawn(async move {
            while let Some(Exit { node, reason }) = exits.recv().await {
                told.gone(&node, reason);
            }
        });
        let mut arrival = |node: &NodeName| arrivals.remove(node).unwrap_or_else(|| Err(why_missing.clone()));
        let arrivals = nodes.iter().map(|node| (node.clone(), arrival(node))).collect();
        Ok((Cluster { hub, recipe, workers, _server: server }, arrivals))
    }
}

impl Cluster {
    pub(crate) fn hub(&self) -> &Hub {
        &self.hub
    }

    pub(super) fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub(crate) async fn stop(self) {
        self.workers.stop().await;
    }
}
