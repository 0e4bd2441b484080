//! Where the dashboard listens, and whom it lets in.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetramp_model::environment::sha256;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{self, ServerConfig};

#[derive(Debug, thiserror::Error)]
pub enum ListenerError {
    #[error(
        "it is not a loopback address, so it needs --dashboard-cert, --dashboard-key and --dashboard-token-file"
    )]
    Unguarded,
    #[error("the first has no PEM certificate")]
    NoCertificate,
    #[error("the second has no PEM private key, or has one that needs a passphrase")]
    NoKey,
    #[error("they are not a certificate and its key: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot listen there: {0}")]
    Listen(std::io::Error),
}

pub struct Tls {
    acceptor: TlsAcceptor,
    own: CertificateDer<'static>,
}

impl Tls {
    /// The chain and the key are both PEM.
    pub fn new(chain: &str, key: &str) -> Result<Self, ListenerError> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
        let chain = chain.map_err(|_| ListenerError::NoCertificate)?;
        let own = chain.first().ok_or(ListenerError::NoCertificate)?.clone();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| ListenerError::NoKey)?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, and is the one provider that is built in"
        )]
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Self { acceptor: Arc::new(config).into(), own })
    }

    fn is_for(&self, host: &str) -> bool {
        let both = ParsedCertificate::try_from(&self.own).ok().zip(ServerName::try_from(host).ok());
        both.is_some_and(|(own, name)| rustls::client::verify_server_name(&own, &name).is_ok())
    }
}

pub struct DashboardListener {
    pub(super) listener: TcpListener,
    pub(super) guard: Arc<Guard>,
    address: SocketAddr,
}

pub(super) struct Guard {
    tls: Option<Tls>,
    /// Hashes are compared, so that the time taken says nothing of the token.
    token_hash: Option<String>,
    hosts: Vec<String>,
}

impl DashboardListener {
    /// `hosts` are names that the dashboard may be reached by, beyond localhost and those of its certificate.
    pub fn open(
        address: SocketAddr,
        tls: Option<Tls>,
        token: Option<String>,
        hosts: Vec<String>,
    ) -> Result<Self, ListenerError> {
        if !address.ip().is_loopback() && (tls.is_none() || token.is_none()) {
            return Err(ListenerError::Unguarded);
        }
        let listener = crate::server::bind(address).map_err(ListenerError::Listen)?;
        let guard = Arc::new(Guard { tls, token_hash: token.as_deref().map(sha256), hosts });
        Ok(Self { address: listener.local_addr().map_err(ListenerError::Listen)?, listener, guard })
    }

    pub fn url(&self) -> String {
        format!("{}://{}/", if self.guard.tls.is_some() { "https" } else { "http" }, self.address)
    }
}

impl Guard {
    pub(super) fn acceptor(&self) -> Option<TlsAcceptor> {
        self.tls.as_ref().map(|tls| tls.acceptor.clone())
    }

    /// Returns `None` for a request that may come in.
    pub(super) fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if !self.goes_by(header(HOST)) {
            let why =
                "The dashboard does not go by this name. The coordinator's --dashboard-host adds one.\n";
            return Some((StatusCode::MISDIRECTED_REQUEST, why).into_response());
        }
        let wanted = self.token_hash.as_ref()?;
        (token(header(AUTHORIZATION)).as_deref().map(sha256).as_ref() != Some(wanted)).then(|| {
            let why =
                "Give the dashboard's token as the password, with any user name, or as a bearer token.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Basic realm=\"fleetramp\"")], why).into_response()
        })
    }

    /// Says whether a request may use this name. Another site can point a name of its own at loopback, and so
    /// read the dashboard through a browser. It cannot do that with an address.
    fn goes_by(&self, authority: &str) -> bool {
        let host = authority
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(authority, |(host, _)| host);
        let host = host.trim_end_matches('.');
        host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().is_ok()
            || self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|own| own.eq_ignore_ascii_case(host))
            || self.tls.as_ref().is_some_and(|tls| tls.is_for(host))
    }
}

/// A browser asks its user for a password, and Prometheus sends a bearer token.
fn token(authorization: &str) -> Option<String> {
    let (scheme, rest) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(rest.trim()).ok()?;
            Some(String::from_utf8_lossy(&pair).split_once(':')?.1.into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["Basic bWU6MDEyMw==", "Bearer abc"], 2000, |text| drop(token(text)));
    }
}
