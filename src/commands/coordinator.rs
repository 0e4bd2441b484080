use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetramp_coordinator::access::{Gate, Revocations};
use fleetramp_coordinator::dashboard::Dashboard;
use fleetramp_coordinator::hub::Hub;
use fleetramp_coordinator::server::Server;
use fleetramp_coordinator::service::Coordinator;
use fleetramp_coordinator::store::{Retention, Store};
use fleetramp_engine::scheduler::Settings;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::CertRole;

use crate::credentials::{self, REVOKED, Transport};
use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::stop::Stop;
use crate::{dashboard, process, values};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp coordinator --listen 0.0.0.0:7420 --state /var/lib/fleetramp --tls certs/head
  fleetramp coordinator --listen 127.0.0.1:7420 --state state --insecure --dashboard 127.0.0.1:7421")]
pub(crate) struct Arguments {
    /// A file of these flags as TOML keys. A flag overrides it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where workers and users dial in
    #[arg(long, value_name = "HOST:PORT", value_parser = values::address)]
    listen: Option<String>,
    /// The folder of the store
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How long workers keep their load and settings without hearing from the coordinator
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::timeout)]
    lease: Duration,
    /// How long a run waits for a worker to come back
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::timeout)]
    worker_grace: Duration,
    /// Remove finished runs beyond the newest N [default: keep all, or 10 under --keep-days]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    keep_runs: Option<u32>,
    /// Of those, remove only the ones that are older than this
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u32).range(1..=36_500))]
    keep_days: Option<u32>,
    #[command(flatten)]
    transport: Transport,
    #[command(flatten)]
    dashboard: dashboard::Flags,
}

pub(crate) fn run(arguments: Arguments) -> Ended {
    process::on_threads(async {
        let mut stop = Stop::listen(None)?;
        // Before the store is opened, so that a wrong flag starts no run.
        let listener = arguments.dashboard.listener().map_err(WrongInput)?;
        let (coordinator, server) = start(&arguments).map_err(WrongInput)?;
        let _dashboard = listener.map(|listener| {
            tracing::info!("the dashboard is at {}", listener.url());
            Dashboard::start(listener, coordinator.clone())
        });
        let (pruned, retention) =
            (coordinator.clone(), Retention { runs: arguments.keep_runs, days: arguments.keep_days });
        tokio::spawn(async move { pruned.keep_pruned(retention).await });
        server.set_serving(true).await;
        tracing::info!("listening on {}", server.address());
        process::announce_ready();
        tracing::info!("stopping: {}", stop.reason().await);
        server.set_serving(false).await;
        coordinator.stop().await;
        Ok(Status::Pass)
    })
}

fn start(arguments: &Arguments) -> Result<(std::sync::Arc<Coordinator>, Server)> {
    let listen =
        arguments.listen.as_deref().context("give the address to listen on with --listen HOST:PORT")?;
    let state = arguments.state.as_deref().context("give a folder for the store with --state DIR")?;
    let (security, identity) = arguments.transport.security(listen)?;
    if let Some(identity) = &identity {
        ensure!(
            identity.party == CertRole::Coordinator,
            "--tls: the certificate has the role {}, and a coordinator's is needed",
            identity.party
        );
    }
    credentials::remind_daily(identity);
    let gate = match arguments.transport.tls.as_ref().map(|folder| folder.join(REVOKED)) {
        Some(list) => Gate::Standing(
            Revocations::open(list.clone()).with_context(|| format!("cannot read {}", list.display()))?,
        ),
        None => Gate::Open,
    };
    let address: Option<SocketAddr> =
        listen.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    let address = address.with_context(|| format!("cannot resolve {listen}"))?;

    let defaults = Settings::default();
    let ping_every = defaults.ping_every.min(arguments.lease / 4);
    let hub =
        Hub::new(Settings { lease: arguments.lease, grace: arguments.worker_grace, ping_every, ..defaults });
    let unusable = || format!("cannot use {}", state.display());
    std::fs::create_dir_all(state).with_context(unusable)?;
    let coordinator =
        Coordinator::start(hub.clone(), Store::open(state).with_context(unusable)?).with_context(unusable)?;
    let server = Server::start(&hub, Some(address), &security, gate, Some(coordinator.clone()));
    Ok((coordinator, server.with_context(|| format!("cannot listen on {listen}"))?))
}
