//! A certificate authority with P-256 keys, which shake hands twice as fast as P-384 ones.

use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::name::NodeName;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SanType, date_time_ymd,
};

use crate::identity;
use crate::tls::{COORDINATOR_NAME, Credentials};

/// A certificate is valid from this long before it was made, for nodes whose clocks are behind.
const BACKDATED: SignedDuration = SignedDuration::from_hours(24);

pub use rcgen::Error as CertificateError;

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// The authority itself does not expire: replacing it means replacing every certificate.
    pub fn generate() -> Result<Self, CertificateError> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "fleetramp authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { certificate: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
    }

    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, CertificateError> {
        Ok(Self {
            certificate: certificate.into(),
            issuer: Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?,
        })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate
    }

    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// Only a coordinator's certificate can serve, and it can do nothing else. Without `expires`,
    /// the certificate is valid whatever a node's wall clock says.
    pub fn issue(
        &self,
        party: CertRole,
        name: Option<&NodeName>,
        expires: Option<Timestamp>,
    ) -> Result<Credentials, CertificateError> {
        let serves = party == CertRole::Coordinator;
        let mut params = CertificateParams::new(Vec::from_iter(serves.then(|| COORDINATOR_NAME.to_owned())))?;
        params.subject_alt_names.push(SanType::URI(identity::uri(party, name).try_into()?));
        params.distinguished_name.push(DnType::CommonName, format!("fleetramp {party}"));
        params.extended_key_usages = vec![if serves {
            ExtendedKeyUsagePurpose::ServerAuth
        } else {
            ExtendedKeyUsagePurpose::ClientAuth
        }];
        if let Some(expires) = expires {
            let since_1970 = |time: Timestamp| time.as_duration().unsigned_abs();
            params.not_before =
                date_time_ymd(1970, 1, 1) + since_1970(Timestamp::now().min(expires) - BACKDATED);
            params.not_after = date_time_ymd(1970, 1, 1) + since_1970(expires);
        }
        // rcgen derives the serial from the public key, which is new each time.
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials { ca: self.certificate.clone(), certificate, key: key.serialize_pem() })
    }
}
