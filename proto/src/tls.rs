//! Mutual TLS with P-256 keys.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in every coordinator's certificate. The CA, not DNS, says who is a coordinator, so
/// workers can dial any of its addresses.
const COORDINATOR_NAME: &str = "coordinator.fleetramp.invalid";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

pub use rcgen::Error as CertificateError;

/// One party's PEM texts. It has no `Debug`, which keeps the key out of logs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

/// The credentials of one embedded run.
pub struct ThrowAway {
    pub coordinator: Credentials,
    /// Shared by the run's workers.
    pub worker: Credentials,
}

impl ThrowAway {
    /// The CA's key is dropped here, and only this run's processes trust the CA. So the
    /// certificates need no expiry, and a node with a wrong wall clock can still connect.
    pub fn generate() -> Result<Self, CertificateError> {
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "fleetramp run");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(params, new_key()?)?;

        let issue = |name: &str, usage| -> Result<Credentials, CertificateError> {
            let key = new_key()?;
            let mut params = CertificateParams::new([name.to_owned()])?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.extended_key_usages = vec![usage];
            Ok(Credentials {
                ca: ca.pem(),
                certificate: params.signed_by(&key, &ca)?.pem(),
                key: key.serialize_pem(),
            })
        };
        Ok(Self {
            coordinator: issue(COORDINATOR_NAME, ExtendedKeyUsagePurpose::ServerAuth)?,
            worker: issue("worker.fleetramp.invalid", ExtendedKeyUsagePurpose::ClientAuth)?,
        })
    }
}

impl Credentials {
    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(Identity::from_pem(&self.certificate, &self.key))
            .client_ca_root(Certificate::from_pem(&self.ca))
            .timeout(HANDSHAKE_TIMEOUT)
    }

    pub(crate) fn client(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .domain_name(COORDINATOR_NAME)
            .ca_certificate(Certificate::from_pem(&self.ca))
            .identity(Identity::from_pem(&self.certificate, &self.key))
            .timeout(HANDSHAKE_TIMEOUT)
    }
}
