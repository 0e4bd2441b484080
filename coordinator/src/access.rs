//! Who may call what. Every RPC asks here, and whatever is not listed is denied.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_proto::identity::Identity;
use jiff::Timestamp;
use tonic::{Request, Status};

const REREAD_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Work,
    Simulate,
    Look,
    Steer,
}

impl Right {
    fn holders(self) -> &'static [CertRole] {
        match self {
            Self::Work => &[CertRole::Worker],
            Self::Simulate | Self::Steer => &[CertRole::Admin],
            Self::Look => &[CertRole::Admin, CertRole::Viewer],
        }
    }

    fn deed(self) -> &'static str {
        match self {
            Self::Work => "connect as a worker",
            Self::Simulate => "connect simulated workers",
            Self::Look => "look at runs or nodes",
            Self::Steer => "start or cancel runs",
        }
    }
}

pub enum Gate {
    /// An embedded run admits one worker certificate, for these names.
    Roster(HashSet<NodeName>),
    Standing(Revocations),
    /// The connection is plain text on loopback. Everyone may do everything.
    Open,
}

/// A caller is someone whose certificate TLS has accepted, or anyone at an open gate.
#[derive(Debug, Clone)]
pub struct Caller(Option<Identity>);

impl Caller {
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("anonymous", Identity::holder)
    }

    /// Returns the node that a worker's certificate is for.
    pub fn worker_name(&self) -> Option<&NodeName> {
        self.0.as_ref().filter(|identity| identity.party == CertRole::Worker)?.name.as_ref()
    }

    pub fn warning(&self) -> Option<String> {
        self.0.as_ref()?.warning(Timestamp::now())
    }
}

impl Gate {
    pub fn identify<T>(&self, request: &Request<T>) -> Result<Caller, Status> {
        if matches!(self, Self::Open) {
            return Ok(Caller(None));
        }
        let certificates = request.peer_certs().unwrap_or_default();
        let none = || {
            Status::unauthenticated("no client certificate was given; use one from `fleetramp certs issue`")
        };
        let identity = Identity::from_der(certificates.first().ok_or_else(none)?);
        let caller =
            Caller(Some(identity.ok_or_else(|| Status::unauthenticated("the certificate names no role"))?));
        self.check_standing(&caller).map(|()| caller)
    }

    pub fn admit<T>(&self, request: &Request<T>, right: Right) -> Result<Caller, Status> {
        let caller = self.identify(request)?;
        check_right(&caller, right).map(|()| caller)
    }

    /// A real worker goes only by the name in its certificate.
    pub fn admit_worker(&self, caller: &Caller, worker: &Inventory) -> Result<(), Status> {
        check_right(caller, if worker.simulated { Right::Simulate } else { Right::Work })?;
        let name = &worker.name;
        let refusal = match (self, &caller.0) {
            (Self::Roster(names), _) if !names.contains(name) => {
                format!("{name} is not one of this run's nodes")
            }
            (Self::Standing(_), Some(identity))
                if !worker.simulated && identity.name.as_ref() != Some(name) =>
            {
                format!("the certificate is for the node {}, and cannot be used as {name}", identity.holder())
            }
            _ => return Ok(()),
        };
        Err(Status::permission_denied(refusal))
    }

    /// This is also checked during a stream, which may outlast its certificate.
    pub fn check_standing(&self, caller: &Caller) -> Result<(), Status> {
        let (Self::Standing(revocations), Some(identity)) = (self, &caller.0) else { return Ok(()) };
        let revoked =
            || format!("the certificate of {} (serial {}) is revoked", identity.holder(), identity.serial);
        let refusal =
            identity.expiry(Timestamp::now()).or_else(|| revocations.has(&identity.serial).then(revoked));
        refusal.map_or(Ok(()), |refusal| Err(Status::unauthenticated(refusal)))
    }
}

fn check_right(caller: &Caller, right: Right) -> Result<(), Status> {
    match &caller.0 {
        Some(identity) if !right.holders().contains(&identity.party) => {
            Err(Status::permission_denied(format!(
                "{} has the role {}, which may not {}; that needs the role {}",
                identity.holder(),
                identity.party,
                right.deed(),
                right.holders().iter().map(|party| party.word()).collect::<Vec<_>>().join(" or ")
            )))
        }
        _ => Ok(()),
    }
}

/// The revoked serials come from a file that has one at the start of each line, and is read again while the
/// coordinator runs.
pub struct Revocations {
    path: PathBuf,
    serials: Mutex<(Instant, HashSet<String>)>,
}

impl Revocations {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { serials: Mutex::new((Instant::now(), read_serials(&path)?)), path })
    }

    /// Serials are only ever added, so a file that is missing or half copied lets nobody back in.
    fn has(&self, serial: &str) -> bool {
        let (read_at, serials) = &mut *self.serials.lock().unwrap_or_else(PoisonError::into_inner);
        if read_at.elapsed() >= REREAD_AFTER {
            *read_at = Instant::now();
            match read_serials(&self.path) {
                Ok(listed) => serials.extend(listed),
                Err(error) => tracing::warn!("cannot read {}: {error}", self.path.display()),
            }
        }
        serials.contains(serial)
    }
}

/// Reads serials, even as openssl prints them: in upper case, with colons or leading zeros.
pub fn read_serials(path: &std::path::Path) -> io::Result<HashSet<String>> {
    let text = fleetramp_formats::text::decode(&fs::read(path)?).map_err(io::Error::other)?;
    let text = text.replace(':', "").to_ascii_lowercase();
    let words = text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next());
    let serial = |word: &str| {
        if word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(word.trim_start_matches('0').to_owned())
        } else {
            Err(io::Error::other(format!("{word:?} is not a serial; each line starts with one, in hex")))
        }
    };
    words.map(serial).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_was_saved_on_windows_revokes_the_same_serials() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let utf16 = "\u{feff}00:AB:12 # gpu07\r\nff31".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, b"00:AB:12 # M\xfcller\r\nff31".to_vec()] {
            fs::write(&file, bytes).unwrap();
            assert_eq!(read_serials(file.path()).unwrap(), ["ab12", "ff31"].map(String::from).into());
        }
    }

    #[test]
    fn no_damage_makes_it_panic() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fleetramp_mangle::each(&["00:AB:12 # gpu07\r\nff31\n"], 300, |text| {
            drop((fs::write(&file, text), read_serials(file.path())))
        });
    }
}
