//! One party's credentials for mutual TLS.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tonic::transport::{self, Certificate, ClientTlsConfig, ServerTlsConfig};
use x509_parser::pem::parse_x509_pem;

use crate::identity::Identity;

/// The name in every coordinator's certificate. The CA, not DNS, says who is a coordinator, so
/// workers can dial any of its addresses.
pub const COORDINATOR_NAME: &str = "coordinator.fleetramp.invalid";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadCredentials {
    #[error("these are not certificates from `fleetramp certs`")]
    Unreadable,
    #[error("the certificate was signed by another CA than the one beside it")]
    OtherAuthority,
    #[error("{0}")]
    Expired(String),
}

/// One party's PEM texts. It has no `Debug`, which keeps the key out of logs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    /// Whose they are, if they can serve. TLS would refuse them too, but with no word of why.
    pub fn check(&self, now: Timestamp) -> Result<Identity, BadCredentials> {
        let pem = |text: &str| {
            parse_x509_pem(text.as_bytes()).map(|(_, pem)| pem).map_err(|_| BadCredentials::Unreadable)
        };
        let (own, ca) = (pem(&self.certificate)?, pem(&self.ca)?);
        let (own, ca) = own.parse_x509().ok().zip(ca.parse_x509().ok()).ok_or(BadCredentials::Unreadable)?;
        let identity = Identity::of(&own).ok_or(BadCredentials::Unreadable)?;
        own.verify_signature(Some(ca.public_key())).map_err(|_| BadCredentials::OtherAuthority)?;
        identity.expiry(now).map_or(Ok(identity), |expiry| Err(BadCredentials::Expired(expiry)))
    }

    /// A caller without a certificate gets through the handshake, only to be told so by each RPC.
    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(transport::Identity::from_pem(&self.certificate, &self.key))
            .client_auth_optional(true)
            .client_ca_root(Certificate::from_pem(&self.ca))
            .timeout(HANDSHAKE_TIMEOUT)
    }

    pub(crate) fn client(&self) -> ClientTlsConfig {
        offer_no_p384();
        ClientTlsConfig::new()
            .domain_name(COORDINATOR_NAME)
            .ca_certificate(Certificate::from_pem(&self.ca))
            .identity(transport::Identity::from_pem(&self.certificate, &self.key))
            .timeout(HANDSHAKE_TIMEOUT)
    }
}

/// A rustls server picks P-384 for the key exchange whenever it is offered. That costs more than all the rest
/// of a handshake, and a coordinator that restarts has thousands at once. tonic takes the process's provider.
fn offer_no_p384() {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the one provider that is built in"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
    // It fails if there is one already.
    let _ = provider.install_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_makes_it_panic() {
        let own = crate::authority::Authority::generate()
            .unwrap()
            .issue(fleetramp_model::fleet_status::CertRole::Admin, None, None)
            .unwrap();
        fleetramp_mangle::each(&[&own.certificate], 1000, |text| {
            drop(Credentials { certificate: text.into(), ..own.clone() }.check(Timestamp::now()));
            drop(crate::authority::Authority::from_pem(text, &own.key));
        });
    }
}
