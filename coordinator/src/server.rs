//! The gRPC service that workers dial.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use fleetramp_model::name::NodeName;
use fleetramp_model::protocol::ToCoordinator;
use fleetramp_proto::channel::{self, MAX_MESSAGE_BYTES, root_cause};
use fleetramp_proto::tls::Credentials;
use fleetramp_proto::v1::worker_service_server::{WorkerService, WorkerServiceServer};
use fleetramp_proto::{Wire, v1};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use crate::hub::{Hub, Outgoing};

const BACKLOG: i32 = 16_384;
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    _tasks: JoinSet<()>,
}

impl Server {
    /// Listens on `address`, or else on a free port of every interface. Only workers with a
    /// certificate from the credentials' CA and a name in `roster` get in.
    pub fn start(
        hub: &Hub,
        address: Option<SocketAddr>,
        credentials: &Credentials,
        roster: &[NodeName],
    ) -> io::Result<Self> {
        let anywhere =
            || bind((Ipv6Addr::UNSPECIFIED, 0).into()).or_else(|_| bind((Ipv4Addr::UNSPECIFIED, 0).into()));
        let listener = address.map_or_else(anywhere, bind)?;
        let address = listener.local_addr()?;
        let service = Service { hub: hub.clone(), roster: roster.iter().cloned().collect() };
        let service = WorkerServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let router = channel::server(credentials).map_err(io::Error::other)?.add_service(service);

        let (mut tasks, hub) = (JoinSet::new(), hub.clone());
        tasks.spawn(async move { hub.keep_time().await });
        tasks.spawn(async move {
            if let Err(error) =
                router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await
            {
                tracing::error!("the coordinator stopped listening: {}", root_cause(&error));
            }
        });
        Ok(Self { address, _tasks: tasks })
    }

    /// Where a worker may reach it, the likeliest first.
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

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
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

struct Service {
    hub: Hub,
    roster: HashSet<NodeName>,
}

#[tonic::async_trait]
impl WorkerService for Service {
    type SessionStream = ReceiverStream<Outgoing>;

    async fn session(
        &self,
        request: Request<Streaming<v1::ToCoordinator>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let mut incoming = request.into_inner();
        let first = timeout(HELLO_TIMEOUT, next_message(&mut incoming)).await;
        let Some(ToCoordinator::Hello { hello }) = first.unwrap_or(Ok(None))? else {
            return Err(Status::invalid_argument("a worker must begin with a greeting"));
        };
        let name = hello.inventory.name.clone();
        if !self.roster.contains(&name) {
            return Err(Status::permission_denied(format!("{name} is not one of this run's nodes")));
        }
        let hub = self.hub.clone();
        let (connection, outgoing) = hub
            .connect(hello)
            .ok_or_else(|| Status::permission_denied(format!("the run goes on without {name}")))?;
        tokio::spawn(async move {
            loop {
                match next_message(&mut incoming).await {
                    Ok(Some(ToCoordinator::Hello { .. }) | None) => break,
                    Ok(Some(message)) => {
                        if !hub.receive(&connection, message) {
                            break;
                        }
                    }
                    Err(status) => break tracing::debug!("{name}: {}", root_cause(&status)),
                }
            }
            hub.disconnect(&connection);
        });
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}

async fn next_message(incoming: &mut Streaming<v1::ToCoordinator>) -> Result<Option<ToCoordinator>, Status> {
    let message = incoming.message().await?.map(ToCoordinator::from_wire);
    message.transpose().map_err(|error| Status::invalid_argument(error.to_string()))
}
