//! The flags of the coordinator's dashboard, and the files that they name.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fleetramp_coordinator::dashboard::{DashboardListener, Tls};

use crate::credentials::PEM_LIMIT;
use crate::input::read_text;
use crate::values;

const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 16..=1024;

#[derive(clap::Args)]
#[command(next_help_heading = "The dashboard")]
pub(crate) struct Flags {
    /// Serve the dashboard and /metrics here. Off loopback it needs a certificate and a token
    #[arg(long, value_name = "HOST:PORT", value_parser = values::address)]
    dashboard: Option<String>,
    /// A PEM certificate chain that browsers trust, for HTTPS
    #[arg(long, value_name = "FILE")]
    dashboard_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, value_name = "FILE")]
    dashboard_key: Option<PathBuf>,
    /// A file with the secret that callers give as a password or a bearer token
    #[arg(long, value_name = "FILE")]
    dashboard_token_file: Option<PathBuf>,
    /// More names that it may be reached by, as behind a proxy
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    dashboard_host: Vec<fleetramp_model::name::NodeName>,
}

impl Flags {
    /// Returns `None` without `--dashboard`.
    pub(crate) fn listener(&self) -> Result<Option<DashboardListener>> {
        let Some(given) = &self.dashboard else {
            let files = [&self.dashboard_cert, &self.dashboard_key, &self.dashboard_token_file];
            let has_others = files.iter().any(|file| file.is_some()) || !self.dashboard_host.is_empty();
            ensure!(!has_others, "the dashboard's flags need --dashboard HOST:PORT");
            return Ok(None);
        };
        let address = given.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
        let address = address.with_context(|| format!("--dashboard: cannot resolve {given}"))?;
        let tls = match (&self.dashboard_cert, &self.dashboard_key) {
            (Some(chain), Some(key)) => {
                let read = Tls::new(&read_text(chain, PEM_LIMIT)?, &read_text(key, PEM_LIMIT)?);
                Some(read.with_context(|| format!("{} and {}", chain.display(), key.display()))?)
            }
            (None, None) => None,
            _ => bail!("--dashboard-cert and --dashboard-key go together"),
        };
        let token = self.dashboard_token_file.as_deref().map(read_token).transpose()?;
        let own = given.rsplit_once(':').map(|(host, _)| host.to_owned());
        let hosts = self.dashboard_host.iter().map(ToString::to_string).chain(own).collect();
        Ok(Some(
            DashboardListener::open(address, tls, token, hosts)
                .with_context(|| format!("--dashboard {given}"))?,
        ))
    }
}

fn read_token(path: &Path) -> Result<String> {
    let text = read_text(path, PEM_LIMIT).context("--dashboard-token-file")?;
    let token = text.trim();
    ensure!(
        TOKEN_LENGTHS.contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} must hold one word of 16 to 1,024 ASCII characters; `openssl rand -hex 32` makes one",
        path.display()
    );
    Ok(token.into())
}
