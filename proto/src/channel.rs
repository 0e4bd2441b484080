//! The settings of both ends of a connection. tonic's defaults have no keepalive and no time-outs.

use std::error::Error;
use std::time::Duration;

use tonic::transport::{self, Channel, Endpoint, Server};

use crate::tls::Credentials;

/// The largest message either way. A rendezvous takes about 60 bytes a rank.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The default of 1 MiB would be 10 GiB at 10,000 workers.
const WINDOW_BYTES: u32 = 128 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn server(credentials: &Credentials) -> Result<Server, transport::Error> {
    Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .http2_keepalive_interval(Some(6 * KEEPALIVE))
        .http2_keepalive_timeout(Some(3 * KEEPALIVE_TIMEOUT))
        .tls_config(credentials.server())
}

/// `address` is `HOST:PORT`.
pub async fn connect(address: &str, credentials: &Credentials) -> Result<Channel, transport::Error> {
    Endpoint::from_shared(format!("https://{address}"))?
        .tls_config(credentials.client())?
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect()
        .await
}

/// The innermost cause. tonic's own text is only "transport error".
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    match cause.downcast_ref::<tonic::Status>() {
        Some(status) => status.message().to_owned(),
        None => cause.to_string(),
    }
}
