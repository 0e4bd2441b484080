//! This module calls the API server as the pod's service account.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, RequestBuilder, http};

use crate::BatchError;

/// This names another folder with the account's `token` and the cluster's `ca.crt`.
const ACCOUNT_VARIABLE: &str = "FLEETRAMP_KUBERNETES_ACCOUNT";
const USUAL_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const LARGEST_ANSWER_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub(super) struct Api {
    origin: String,
    account: PathBuf,
}

pub(super) enum Failure {
    /// The object has changed since it was read.
    Conflict,
    Other(String),
}

impl From<Failure> for BatchError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Conflict => Self("Kubernetes: others kept changing the node".into()),
            Failure::Other(why) => Self(format!("Kubernetes: {why}")),
        }
    }
}

fn other(error: impl std::fmt::Display) -> Failure {
    Failure::Other(error.to_string())
}

impl Api {
    /// Returns `None` outside a pod.
    pub(super) fn of_this_pod() -> Option<Self> {
        let [host, port] =
            ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| env::var(name).ok());
        let host = host.map(|host| if host.contains(':') { format!("[{host}]") } else { host });
        let account = env::var_os(ACCOUNT_VARIABLE).unwrap_or(USUAL_ACCOUNT.into()).into();
        Some(Self { origin: format!("https://{}:{}", host?, port?), account })
    }

    pub(super) fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Failure> {
        let request = self.agent()?.get(format!("{}{path}", self.origin)).query_pairs(query.iter().copied());
        answer_of(self.with_token(request)?.call())
    }

    /// A patch replaces a list such as the taints, and merges the conditions by their types.
    pub(super) fn patch(&self, path: &str, patch: &Value) -> Result<(), Failure> {
        let request = self.agent()?.patch(format!("{}{path}", self.origin));
        let request = self.with_token(request)?.content_type("application/strategic-merge-patch+json");
        answer_of(request.send(patch.to_string())).map(drop)
    }

    fn read(&self, name: &str) -> Result<String, Failure> {
        let path = self.account.join(name);
        fs::read_to_string(&path)
            .map_err(|error| other(format!("the pod's service account, {}: {error}", path.display())))
    }

    /// The token is read each time, since the kubelet renews it.
    fn with_token<B>(&self, request: RequestBuilder<B>) -> Result<RequestBuilder<B>, Failure> {
        Ok(request.header("Authorization", format!("Bearer {}", self.read("token")?.trim())))
    }

    /// The token goes to the API server alone: through no proxy, and after no redirect.
    fn agent(&self) -> Result<Agent, Failure> {
        let authorities = self.read("ca.crt")?;
        let roots: Vec<_> = parse_pem(authorities.as_bytes())
            .filter_map(|item| if let Ok(PemItem::Certificate(own)) = item { Some(own) } else { None })
            .collect();
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, and the API server needs none")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).max_redirects(0);
        Ok(config.http_status_as_error(false).timeout_global(Some(ANSWER_WITHIN)).build().into())
    }
}

fn answer_of(response: Result<http::Response<Body>, ureq::Error>) -> Result<Value, Failure> {
    let mut response = response.map_err(other)?;
    let status = response.status();
    let body = serde_json::from_reader::<_, Value>(std::io::BufReader::new(
        response.body_mut().with_config().limit(LARGEST_ANSWER_BYTES).reader(),
    ));
    if status.is_success() {
        body.map_err(other)
    } else if status == http::StatusCode::CONFLICT {
        Err(Failure::Conflict)
    } else {
        Err(other(body.unwrap_or_default()["message"].as_str().unwrap_or(status.as_str())))
    }
}
