//! A folder with an authority, a record of what it has issued, and a credentials folder for each name.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fleetramp_coordinator::access::read_serials;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::CertRole;
use fleetramp_model::hostlist::{HostSet, fold};
use fleetramp_model::name::NodeName;
use fleetramp_model::text::count;
use fleetramp_proto::authority::Authority;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::atomic_file::write_private;
use crate::credentials::{self, CA, PEM_LIMIT, REVOKED};
use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::input::read_text;
use crate::output;
use crate::values::{self, Hosts, word};

const CA_KEY: &str = "ca-key.pem";
const ISSUED: &str = "issued.jsonl";

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  fleetramp certs init certs
  fleetramp certs issue certs --role worker --name 'gpu[01-16]'")]
pub(crate) enum Command {
    /// Make a certificate authority in DIR
    #[command(after_help = "Example:\n  fleetramp certs init certs")]
    Init { dir: PathBuf },
    /// Make a credentials folder DIR/NAME for each name, to be used as --tls DIR/NAME
    #[command(after_help = "Example:\n  fleetramp certs issue certs --role worker --name 'gpu[01-16]'")]
    Issue {
        dir: PathBuf,
        #[arg(long, ignore_case = true, value_parser = word::<CertRole>(CertRole::WORDS))]
        role: CertRole,
        /// Nodes for a worker's, and otherwise whose it is
        #[arg(long, value_name = "HOSTLIST|@FILE", value_parser = values::hosts)]
        name: Hosts,
        /// How long it is valid
        #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=36_500))]
        days: u32,
        /// Renew: replace folders that exist. The old certificates stay valid unless revoked
        #[arg(long)]
        replace: bool,
    },
    /// Revoke every certificate that was issued to these names so far
    #[command(after_help = "Example:\n  fleetramp certs revoke certs --name gpu07")]
    Revoke {
        dir: PathBuf,
        #[arg(long, value_name = "HOSTLIST|@FILE", value_parser = values::hosts)]
        name: Hosts,
    },
    /// List what was issued, and when it expires
    #[command(after_help = "Example:\n  fleetramp certs list certs")]
    List {
        dir: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Issued {
    name: NodeName,
    role: CertRole,
    serial: String,
    expires_utc: String,
}

pub(crate) fn run(command: Command) -> Ended {
    let text = match command {
        Command::Init { dir } => init(&dir),
        Command::Issue { dir, role, name, days, replace } => {
            name.load().and_then(|names| issue(&dir, role, &names, days, replace))
        }
        Command::Revoke { dir, name } => name.load().and_then(|names| revoke(&dir, &names)),
        Command::List { dir, json } => list(&dir, json),
    };
    output::text(&text.map_err(WrongInput)?)?;
    Ok(Status::Pass)
}

fn init(dir: &Path) -> Result<String> {
    if let Some(name) = [CA_KEY, CA, ISSUED, REVOKED].iter().find(|name| dir.join(name).exists()) {
        anyhow::bail!(
            "{} already has a {name}; a new authority would void its certificates, so choose another folder",
            dir.display()
        );
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let authority = Authority::generate()?;
    for (name, text) in [
        (CA_KEY, authority.key_pem().as_str()),
        (CA, authority.certificate_pem()),
        (ISSUED, ""),
        (REVOKED, ""),
    ] {
        write_private(&dir.join(name), text)?;
    }
    Ok(format!("Made an authority in {}. Keep {CA_KEY} off the nodes.\n", dir.display()))
}

fn issue(dir: &Path, role: CertRole, names: &HostSet, days: u32, replace: bool) -> Result<String> {
    let pem = |name| read_text(&dir.join(name), PEM_LIMIT).with_context(|| no_authority(dir));
    let authority = Authority::from_pem(&pem(CA)?, &pem(CA_KEY)?).with_context(|| no_authority(dir))?;
    ensure!(!names.names().is_empty(), "--name names nobody; give a list such as gpu[1-4]");
    // One name has one folder, so a worker's would replace the coordinator's key.
    if let Some(other) =
        records(dir)?.0.iter().find(|entry| entry.role != role && names.names().contains(&entry.name))
    {
        anyhow::bail!(
            "{} is already the name of a certificate with the role {}; give each role its own name",
            other.name,
            other.role
        );
    }
    for name in names.names() {
        let folder = dir.join(name.as_str());
        ensure!(!folder.is_file(), "{name} is one of the authority's own files; choose another name");
        ensure!(
            replace || !folder.exists(),
            "{} exists; renew it with --replace, or choose another name",
            folder.display()
        );
    }
    let expires = Timestamp::now() + SignedDuration::from_hours(24 * i64::from(days));
    let mut record =
        File::options().append(true).open(dir.join(ISSUED)).with_context(|| no_authority(dir))?;
    for name in names.names() {
        let (credentials, folder) =
            (authority.issue(role, Some(name), Some(expires))?, dir.join(name.as_str()));
        let identity = credentials.check(Timestamp::now())?;
        // On record first: a certificate that is not could never be revoked.
        let issued = Issued {
            name: name.clone(),
            role,
            serial: identity.serial,
            expires_utc: identity.expires.to_string(),
        };
        record.write_all(format!("{}\n", serde_json::to_string(&issued)?).as_bytes())?;
        credentials::write(&folder, &credentials)?;
        if role == CertRole::Coordinator {
            write_private(&folder.join(REVOKED), &fs::read_to_string(dir.join(REVOKED))?)?;
        }
    }
    Ok(format!(
        "Made {} in {}, valid for {}.\n",
        fold(names.names()),
        dir.display(),
        count(days as usize, "day")
    ))
}

fn revoke(dir: &Path, names: &HostSet) -> Result<String> {
    let (issued, revoked) = records(dir)?;
    let holders: HostSet = issued.iter().map(|entry| entry.name.clone()).collect();
    let strangers: Vec<_> = names.names().iter().filter(|name| !holders.contains(name)).collect();
    ensure!(strangers.is_empty(), "nothing was issued to {}; see `fleetramp certs list`", fold(strangers));
    let chosen: Vec<_> = issued
        .iter()
        .filter(|entry| names.contains(&entry.name) && !revoked.contains(&entry.serial))
        .collect();
    ensure!(
        chosen.iter().all(|entry| entry.role != CertRole::Coordinator),
        "workers have no list of revoked coordinators; if its key is lost, make a new authority"
    );
    let old = fs::read_to_string(dir.join(REVOKED))?;
    let new = chosen.iter().map(|entry| format!("{} # {} {}", entry.serial, entry.role, entry.name));
    let list: String = old.lines().map(String::from).chain(new).map(|line| line + "\n").collect();
    let coordinators = issued
        .iter()
        .filter(|entry| entry.role == CertRole::Coordinator)
        .map(|entry| dir.join(entry.name.as_str()));
    for folder in [dir.to_owned()].into_iter().chain(coordinators.filter(|folder| folder.is_dir())) {
        write_private(&folder.join(REVOKED), &list)?;
    }
    Ok(format!(
        "Revoked {}. If the coordinator runs from a copy of its folder, copy {} into that.\n",
        count(chosen.len(), "certificate"),
        dir.join(REVOKED).display()
    ))
}

fn list(dir: &Path, json: bool) -> Result<String> {
    let (issued, revoked) = records(dir)?;
    let state = |entry: &Issued| match entry.expires_utc.parse::<Timestamp>() {
        _ if revoked.contains(&entry.serial) => "revoked",
        Ok(expires) if expires > Timestamp::now() => "valid",
        _ => "expired",
    };
    if json {
        let value = |entry: &Issued| serde_json::json!({"name": entry.name, "role": entry.role, "serial": entry.serial, "expires_utc": entry.expires_utc, "state": state(entry)});
        return output::pretty(&issued.iter().map(value).collect::<Vec<_>>());
    }
    let line = |entry: &Issued| {
        format!("{:8} until {:.10}  {:11}  {}\n", state(entry), entry.expires_utc, entry.role, entry.name)
    };
    Ok(issued.iter().map(line).collect())
}

fn records(dir: &Path) -> Result<(Vec<Issued>, HashSet<String>)> {
    let text = read_text(&dir.join(ISSUED), 1 << 30).with_context(|| no_authority(dir))?;
    let issued = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
    let place = |name| dir.join(name).display().to_string();
    Ok((
        issued.with_context(|| place(ISSUED))?,
        read_serials(&dir.join(REVOKED)).with_context(|| place(REVOKED))?,
    ))
}

fn no_authority(dir: &Path) -> String {
    format!("{0} has no authority; make one with `fleetramp certs init {0}`", dir.display())
}
