//! A BMC's Redfish service.

mod discovery;

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetramp_formats::redfish;
use fleetramp_model::power::Source;
use serde_json::Value as Json;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use self::discovery::Service;
use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
const ANSWER_WITHIN: Duration = Duration::from_secs(8);

struct Redfish {
    agent: Agent,
    origin: String,
    authorization: String,
    /// Each path leads to the resource with one chassis's reading.
    paths: Vec<String>,
}

pub(super) fn open(request: &Request) -> Opened {
    let origin = match request.bmc() {
        Some(url) if url.contains("://") => url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"),
        Some(host) if request.names(Source::Redfish) => format!("https://{host}"),
        _ => return Err("no --bmc https://…".into()),
    };
    let (user, password) = request.login()?;
    let authorization = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    let mut bmc = Redfish { agent: agent(request)?, origin, authorization, paths: Vec::new() };

    let found = Service(&|path| bmc.get(path)).find(&request.settings.sensors)?;
    if found.is_empty() {
        return Err("no chassis has a reading of the whole node".into());
    }
    let offers = found.iter().map(|own| Offer::gauge(own.name.clone(), own.is_of_the_node)).collect();
    bmc.paths = found.into_iter().map(|own| own.path).collect();
    Ok((Box::new(bmc), offers))
}

/// The password goes to the BMC alone: through no proxy, and after no redirect.
fn agent(request: &Request) -> Result<Agent, String> {
    let pem = match &request.settings.bmc_ca {
        Some(path) => {
            std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?
        }
        None => SYSTEM_AUTHORITIES.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default(),
    };
    let roots: Vec<_> = parse_pem(&pem)
        .filter_map(|item| if let Ok(PemItem::Certificate(own)) = item { Some(own) } else { None })
        .collect();
    if let Some(path) = &request.settings.bmc_ca
        && roots.is_empty()
    {
        return Err(format!("{} has no certificate in PEM", path.display()));
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and neither has a BMC")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .disable_verification(request.settings.bmc_insecure);
    Ok(Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(ANSWER_WITHIN))
        .build()
        .into())
}

impl Redfish {
    fn get(&self, path: &str) -> Result<Json, String> {
        let request = self
            .agent
            .get(format!("{}{path}", self.origin))
            .header("Authorization", &self.authorization)
            .header("Accept", "application/json");
        let body =
            request.call().and_then(|mut answer| answer.body_mut().read_to_vec()).map_err(|error| {
                let advice = if error.to_string().contains("certificate") {
                    "; give its authority with --bmc-ca, or --bmc-insecure for one that signed itself"
                } else {
                    ""
                };
                format!("{}{path}: {error}{advice}", self.origin)
            })?;
        serde_json::from_slice(&body).map_err(|_| format!("{}{path} is not JSON", self.origin))
    }
}

impl Meter for Redfish {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        places
            .iter()
            .map(|&place| redfish::watts(&self.get(&self.paths[place]).ok()?).map(Value::Watts))
            .collect()
    }
}
