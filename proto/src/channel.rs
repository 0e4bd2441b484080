//! The settings of both ends of a connection. tonic's defaults have no keepalive and no time-outs.

use std::error::Error;
use std::time::Duration;

use tonic::Code::{AlreadyExists, InvalidArgument, NotFound, PermissionDenied, Unauthenticated};
use tonic::transport::{self, Channel, Endpoint, Server};

use crate::tls::Credentials;

/// The largest message either way. A rendezvous takes about 60 bytes a rank.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The default of 1 MiB would be 10 GiB at 10,000 workers.
const WINDOW_BYTES: u32 = 128 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Security {
    Tls(Credentials),
    /// Plain text, which both ends allow only on loopback.
    Insecure,
}

impl Security {
    /// Why our own certificate no longer serves. The handshake fails with no word of that.
    fn expiry(&self) -> Option<String> {
        let Self::Tls(credentials) = self else { return None };
        credentials.check(jiff::Timestamp::now()).err().map(|error| error.to_string())
    }
}

pub fn server(security: &Security) -> Result<Server, transport::Error> {
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .http2_keepalive_interval(Some(6 * KEEPALIVE))
        .http2_keepalive_timeout(Some(3 * KEEPALIVE_TIMEOUT));
    match security {
        Security::Tls(credentials) => server.tls_config(credentials.server()),
        Security::Insecure => Ok(server),
    }
}

/// `address` is `HOST:PORT`.
pub async fn connect(address: &str, security: &Security) -> Result<Channel, transport::Error> {
    let endpoint = match security {
        Security::Tls(credentials) => {
            Endpoint::from_shared(format!("https://{address}"))?.tls_config(credentials.client())?
        }
        Security::Insecure => Endpoint::from_shared(format!("http://{address}"))?,
    };
    endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect()
        .await
}

/// Why a call failed, and whether trying again could help.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The caller or its request is wrong.
    #[error("{0}")]
    Refused(String),
    /// The name or id is in use.
    #[error("{0}")]
    Taken(String),
    #[error("{0}")]
    Failed(String),
}

impl CallError {
    pub fn new(error: &(dyn Error + 'static), security: &Security) -> Self {
        if let Some(expiry) = security.expiry() {
            return Self::Refused(expiry);
        }
        let (cause, status) = (root_cause(error), error.downcast_ref::<tonic::Status>());
        let has = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        match status.map(tonic::Status::code) {
            Some(AlreadyExists) => Self::Taken(cause),
            Some(InvalidArgument | NotFound | PermissionDenied | Unauthenticated) => Self::Refused(cause),
            _ if has(&["UnknownIssuer", "BadSignature"]) => {
                Self::Refused(format!("the coordinator's certificate is from another CA than ours ({cause})"))
            }
            _ if has(&["certificate expired"]) => {
                Self::Failed(format!("the coordinator's certificate has expired ({cause})"))
            }
            _ if has(&["corrupt message"]) => {
                Self::Refused(format!("the other end does not speak TLS ({cause})"))
            }
            // A TLS server answers plain text by hanging up.
            _ if matches!(security, Security::Insecure)
                && status.is_some_and(|status| status.source().is_some()) =>
            {
                Self::Failed(format!("{cause}; if the coordinator wants a certificate, give --tls DIR"))
            }
            _ => Self::Failed(cause),
        }
    }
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
