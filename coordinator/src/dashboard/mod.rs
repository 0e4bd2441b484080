//! The dashboard and `/metrics`: a viewer's rights over HTTP, and no way to change anything.

mod listener;
mod pages;
mod parts;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
pub use listener::{DashboardListener, ListenerError, Tls};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use crate::compat::dashboard::*;
use crate::service::Coordinator;

/// Further connections wait in the kernel's queue, so that viewers cannot take the workers' descriptors.
const MOST_CONNECTIONS: usize = 256;
/// A handshake, a request's head and an idle connection may each last this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// A caller that stops reading holds its place no longer than this.
const LONGEST_CONNECTION: Duration = Duration::from_secs(300);

/// Serves until it is dropped.
pub struct Dashboard {
    _task: JoinSet<()>,
}

impl Dashboard {
    pub fn start(
        DashboardListener { listener, guard, .. }: DashboardListener,
        coordinator: Arc<Coordinator>,
    ) -> Self {
        let (router, mut task) = (pages::router(coordinator, guard.clone()), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                while connections.try_join_next().is_some() {}
                if connections.len() >= MOST_CONNECTIONS {
                    connections.join_next().await;
                }
                let Ok((stream, _)) = listener.accept().await else {
                    sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (router, acceptor) = (router.clone(), guard.acceptor());
                connections.spawn(async move {
                    let _ = stream.set_nodelay(true);
                    let Some(acceptor) = acceptor else { return serve(stream, router).await };
                    if let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await {
                        serve(stream, router).await;
                    }
                });
            }
        });
        Self { _task: task }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    let mut connection =
        std::pin::pin!(settings.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if timeout(LONGEST_CONNECTION, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(6 * PATIENCE, connection).await;
    }
}
