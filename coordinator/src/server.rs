//! The listening socket, with the services on it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use fleetramp_proto::channel::{self, MAX_MESSAGE_BYTES, Security, root_cause};
use fleetramp_proto::v1::history_service_server::HistoryServiceServer;
use fleetramp_proto::v1::run_service_server::{self, RunServiceServer};
use fleetramp_proto::v1::worker_service_server;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::access::{Gate, Right};
use crate::grpc::{Histories, Runs, Workers};
use crate::hub::Hub;
use crate::service::Coordinator;

const BACKLOG: i32 = 16_384;

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    health: HealthReporter,
    _tasks: JoinSet<()>,
}

impl Server {
    /// Listens on `address`, or else on a free port of every interface. Without a standing
    /// coordinator it serves only workers.
    pub fn start(
        hub: &Hub,
        address: Option<SocketAddr>,
        security: &Security,
        gate: Gate,
        standing: Option<Arc<Coordinator>>,
    ) -> io::Result<Self> {
        let anywhere =
            || bind((Ipv6Addr::UNSPECIFIED, 0).into()).or_else(|_| bind((Ipv4Addr::UNSPECIFIED, 0).into()));
        let listener = address.map_or_else(anywhere, bind)?;
        let address = listener.local_addr()?;
        let gate = Arc::new(gate);
        let workers = Workers { hub: hub.clone(), gate: gate.clone() };
        let mut router = channel::server(security)
            .map_err(|error| io::Error::other(root_cause(&error)))?
            .add_service(workers);
        let (health, health_service) = tonic_health::server::health_reporter();
        if let Some(coordinator) = standing {
            let histories = Histories { coordinator: coordinator.clone(), gate: gate.clone() };
            let runs = RunServiceServer::new(Runs { coordinator, gate: gate.clone() });
            let looking = move |request| gate.admit(&request, Right::Look).map(|_| request);
            let reflection = || {
                tonic_reflection::server::Builder::configure()
                    .register_encoded_file_descriptor_set(fleetramp_proto::DESCRIPTORS)
                    .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            };
            // Health asks for no certificate, since a probe has none. Many clients know only the older reflection.
            router = router
                .add_service(runs.max_decoding_message_size(MAX_MESSAGE_BYTES))
                .add_service(HistoryServiceServer::new(histories))
                .add_service(health_service)
                .add_service(InterceptedService::new(
                    reflection().build_v1().map_err(io::Error::other)?,
                    looking.clone(),
                ))
                .add_service(InterceptedService::new(
                    reflection().build_v1alpha().map_err(io::Error::other)?,
                    looking,
                ));
        }
        let (mut tasks, hub) = (JoinSet::new(), hub.clone());
        tasks.spawn(async move { hub.keep_time().await });
        tasks.spawn(async move {
            if let Err(error) =
                router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await
            {
                tracing::error!("the coordinator stopped listening: {}", root_cause(&error));
            }
        });
        Ok(Self { address, health, _tasks: tasks })
    }

    /// Sets what the health service says of the server as a whole, and of each of its services.
    pub async fn set_serving(&self, is_serving: bool) {
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in ["", run_service_server::SERVICE_NAME, worker_service_server::SERVICE_NAME] {
            self.health.set_service_status(name, status).await;
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the addresses at which a worker may reach the server, the likeliest first.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        if !self.address.ip().is_unspecified() {
            return vec![self.address];
        }
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let mut ips: Vec<IpAddr> = interfaces.iter().filter(|i| !i.is_link_local()).map(|i| i.ip()).collect();
        ips.retain(|ip| ip.is_ipv4() || (self.address.is_ipv6() && !ip.is_loopback()));
        // Loopback fails at once on another host, and serves a worker on this one.
        ips.sort_by_key(|ip| (!ip.is_loopback(), ip.is_ipv6()));
        ips.into_iter().map(|ip| SocketAddr::new(ip, self.address.port())).collect()
    }
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket.into())
}
