//! A BMC's Redfish service. Resources are found by their links, since every vendor has its own ids.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetramp_formats::redfish;
use fleetramp_model::power::Source;
use serde_json::Value as Json;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
const ANSWER_WITHIN: Duration = Duration::from_secs(8);
const MOST_MEMBERS: usize = 64;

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

    let root = bmc.get("/redfish/v1/")?;
    let chassis = members(&bmc.get(link(&root["Chassis"]).ok_or("the service has no chassis")?)?);
    // A GPU baseboard is a system and a chassis of its own.
    let is_the_hosts = |path: &&String| !path.to_uppercase().contains("HGX");
    let systems = link(&root["Systems"])
        .and_then(|path| bmc.get(path).ok())
        .map(|all| members(&all))
        .unwrap_or_default();
    let own = match &systems.iter().filter(is_the_hosts).collect::<Vec<_>>()[..] {
        [only] => {
            bmc.get(only).ok().and_then(|system| link(&system["Links"]["Chassis"][0]).map(String::from))
        }
        [] => None,
        _ => return Err("the service has several systems, and any of them could be this node".into()),
    };
    let own = own.or_else(|| chassis.iter().find(is_the_hosts).cloned());
    let is_own = |path: &String| {
        own.as_ref().is_some_and(|own| own.trim_end_matches('/') == path.trim_end_matches('/'))
    };

    let mut offers = Vec::new();
    for path in chassis.iter().filter(|path| is_own(path) || !request.settings.sensors.is_empty()) {
        if let Some(reading) = bmc.find_reading(path) {
            offers.push(Offer::gauge(
                path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into(),
                is_own(path),
            ));
            bmc.paths.push(reading);
        }
    }
    if offers.is_empty() {
        Err("the node's chassis has no reading of power".into())
    } else {
        Ok((Box::new(bmc), offers))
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

/// Returns a reference's path, but only if it is on the same service.
fn link(reference: &Json) -> Option<&str> {
    reference["@odata.id"].as_str().filter(|path| path.starts_with('/'))
}

fn members(collection: &Json) -> Vec<String> {
    collection["Members"].as_array().into_iter().flatten().filter_map(link).map(String::from).collect()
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

    fn find_reading(&self, chassis: &str) -> Option<String> {
        let chassis = self.get(chassis).ok()?;
        let with_watts =
            |path: &str| self.get(path).ok().filter(|resource| redfish::watts(resource).is_some());
        let of_sensors = || {
            let is_likely = |path: &String| {
                ["power", "pwr", "watt"]
                    .iter()
                    .any(|word| path.rsplit('/').take(2).any(|id| id.to_lowercase().contains(word)))
            };
            let mut likely = members(&self.get(link(&chassis["Sensors"])?).ok()?)
                .into_iter()
                .filter(is_likely)
                .take(MOST_MEMBERS);
            likely.find(|path| with_watts(path).is_some_and(|sensor| redfish::is_of_the_chassis(&sensor)))
        };
        let mut direct = ["EnvironmentMetrics", "Power"].into_iter().filter_map(|key| link(&chassis[key]));
        direct.find(|path| with_watts(path).is_some()).map(String::from).or_else(of_sensors)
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
