//! Who a certificate says its holder is.

use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::name::NodeName;
use jiff::{SignedDuration, Timestamp};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

const WARN_BEFORE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// In place of a name: any node of the one run that trusts the certificate.
const ANY_NODE: &str = "*";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub party: CertRole,
    /// `None` in an embedded run's certificates.
    pub name: Option<NodeName>,
    /// In lower-case hex.
    pub serial: String,
    pub expires: Timestamp,
}

/// The role and the name, as a URI among the certificate's alternative names.
pub(crate) fn uri(party: CertRole, name: Option<&NodeName>) -> String {
    format!("fleetramp:{party}:{}", name.map_or(ANY_NODE, NodeName::as_str))
}

pub fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

impl Identity {
    /// `None` unless it is one of our certificates. The signature is TLS's business.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        Self::of(&x509_parser::parse_x509_certificate(der).ok()?.1)
    }

    pub(crate) fn of(certificate: &X509Certificate) -> Option<Self> {
        let names = &certificate.subject_alternative_name().ok()??.value.general_names;
        let (party, name) = names.iter().find_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix("fleetramp:")?.split_once(':'),
            _ => None,
        })?;
        Some(Self {
            party: party.parse().ok()?,
            name: (name != ANY_NODE).then(|| name.parse()).transpose().ok()?,
            serial: certificate.serial.to_str_radix(16),
            expires: Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?,
        })
    }

    pub fn holder(&self) -> &str {
        self.name.as_ref().map_or("the run", NodeName::as_str)
    }

    /// Why it no longer serves, if it has expired.
    pub fn expiry(&self, now: Timestamp) -> Option<String> {
        (now > self.expires).then(|| {
            format!("the certificate of {} expired on {}; issue a new one", self.holder(), date(self.expires))
        })
    }

    /// A reminder, in its last 30 days.
    pub fn warning(&self, now: Timestamp) -> Option<String> {
        let is_near = self.expires.duration_since(now) < WARN_BEFORE;
        is_near.then(|| {
            format!("the certificate of {} expires on {}; issue a new one", self.holder(), date(self.expires))
        })
    }
}
