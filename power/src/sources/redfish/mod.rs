//! A BMC's Redfish service.

mod discovery;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetramp_formats::redfish;
use fleetramp_model::power::Source;
use serde_json::Value as Json;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use self::discovery::{Found, Service};
use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
const ANSWER_WITHIN: Duration = Duration::from_secs(8);
/// A BMC may have too many chassis to go through before the sampler stops waiting. The node's own comes first,
/// so the search can end with what it has.
const SEARCH_WITHIN: Duration = Duration::from_secs(20);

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

    let found = search(&|path| bmc.get(path), &request.settings.sensors, Instant::now() + SEARCH_WITHIN)?;
    let offers = found.iter().map(|own| Offer::gauge(own.name.clone(), own.is_of_the_node)).collect();
    bmc.paths = found.into_iter().map(|own| own.path).collect();
    Ok((Box::new(bmc), offers))
}

/// Fetches each resource once, and none after `give_up`.
fn search(
    get: &dyn Fn(&str) -> Result<Json, String>,
    sensors: &[String],
    give_up: Instant,
) -> Result<Vec<Found>, String> {
    const TOO_SLOW: &str = "it did not answer in time";
    let answers = RefCell::new(HashMap::new());
    let get_once = |path: &str| {
        let fetch = || if Instant::now() < give_up { get(path) } else { Err(TOO_SLOW.into()) };
        answers.borrow_mut().entry(path.to_owned()).or_insert_with(fetch).clone()
    };
    match Service(&get_once).find(sensors)? {
        found if !found.is_empty() => Ok(found),
        _ if Instant::now() >= give_up => Err(TOO_SLOW.into()),
        _ => Err("no chassis has a reading of the whole node".into()),
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_search_that_runs_out_of_time_among_the_parts_keeps_the_node() {
        let give_up = Instant::now() + Duration::from_secs(1);
        let to = |path: &str| json!({"@odata.id": path});
        let get = |path: &str| {
            Ok(match path {
                "/redfish/v1/" => json!({"Chassis": to("/c")}),
                "/c" => json!({"Members": [to("/c/tray"), to("/c/slow"), to("/c/late")]}),
                "/c/tray" | "/c/late" => json!({"EnvironmentMetrics": to("/m")}),
                "/m" => json!({"PowerWatts": {"Reading": 900}}),
                _ => {
                    std::thread::sleep(give_up.saturating_duration_since(Instant::now()));
                    json!({})
                }
            })
        };
        let found = Found { name: "tray".into(), path: "/m".into(), is_of_the_node: true };
        assert_eq!(search(&get, &["*".into()], give_up), Ok(vec![found]));
    }
}
