//! A credentials folder, and the choice between it and plain text.

use std::fs::DirBuilder;
use std::net::ToSocketAddrs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fleetramp_proto::channel::Security;
use fleetramp_proto::identity::Identity;
use fleetramp_proto::tls::Credentials;
use jiff::Timestamp;

use crate::atomic_file::write_private;
use crate::input::read_text;

/// `--help` lists the flags that reach a coordinator under this heading.
pub(crate) const HEADING: &str = "The standing coordinator";

pub(crate) const CA: &str = "ca.pem";
pub(crate) const CERTIFICATE: &str = "cert.pem";
pub(crate) const KEY: &str = "key.pem";
pub(crate) const REVOKED: &str = "revoked";
pub(crate) const PEM_LIMIT: u64 = 64 << 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Transport {
    /// A credentials folder from `fleetramp certs issue`
    #[arg(long, value_name = "DIR", env = "FLEETRAMP_TLS", help_heading = HEADING)]
    pub tls: Option<PathBuf>,
    /// Plain text with no checks of who calls, on loopback only
    #[arg(long, help_heading = HEADING)]
    pub insecure: bool,
}

impl Transport {
    /// `address` is the coordinator's.
    pub(crate) fn security(&self, address: &str) -> Result<(Security, Option<Identity>)> {
        match &self.tls {
            Some(_) if self.insecure => {
                bail!("--insecure and --tls (FLEETRAMP_TLS) contradict each other; give one")
            }
            Some(folder) => {
                let credentials = read(folder)
                    .with_context(|| format!("{} is not a credentials folder", folder.display()))?;
                let identity = credentials
                    .check(Timestamp::now())
                    .with_context(|| format!("--tls {}", folder.display()))?;
                if let Some(warning) = identity.warning(Timestamp::now()) {
                    tracing::warn!("{warning}");
                }
                Ok((Security::Tls(credentials), Some(identity)))
            }
            None if self.insecure => {
                let mut places =
                    address.to_socket_addrs().with_context(|| format!("cannot resolve {address}"))?;
                ensure!(
                    places.all(|place| place.ip().is_loopback()),
                    "--insecure is only for a loopback address, and {address} is not one; use --tls DIR"
                );
                Ok((Security::Insecure, None))
            }
            None => bail!(
                "no certificate was given; use --tls DIR from `fleetramp certs issue`, or --insecure on loopback"
            ),
        }
    }
}

/// Repeats the expiry warning each day, for a service that runs for months.
pub(crate) fn remind_daily(identity: Option<Identity>) {
    tokio::spawn(async move {
        while let Some(identity) = &identity {
            tokio::time::sleep(Duration::from_hours(24)).await;
            let now = Timestamp::now();
            if let Some(warning) = identity.expiry(now).or_else(|| identity.warning(now)) {
                tracing::warn!("{warning}");
            }
        }
    });
}

pub(crate) fn read(folder: &Path) -> Result<Credentials> {
    let text = |name| read_text(&folder.join(name), PEM_LIMIT);
    Ok(Credentials { ca: text(CA)?, certificate: text(CERTIFICATE)?, key: text(KEY)? })
}

pub(crate) fn write(folder: &Path, credentials: &Credentials) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let files = [(CA, &credentials.ca), (KEY, &credentials.key), (CERTIFICATE, &credentials.certificate)];
    for (name, text) in files {
        write_private(&folder.join(name), text)?;
    }
    Ok(())
}
