//! Asking the fabric, through infiniband-diags on the node's default port.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use fleetramp_formats::opensm::diags::{self, Manager};
use fleetramp_formats::opensm::options::Options;
use fleetramp_process::{find_program, path_folders};
use serde::{Deserialize, Serialize};

use crate::child;

/// Discovery takes a while on a large fabric.
const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// A read-back that differs is tried once more after this time.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// At most this many switches are asked, and as many adapters.
const MOST_ASKED: usize = 4;

/// The settings are read back from the devices with these LIDs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ReadBackTargets {
    switches: Vec<u32>,
    adapters: Vec<u32>,
}

/// The tools are in sbin, which not every PATH has.
pub(super) fn find(name: &str) -> io::Result<PathBuf> {
    let folders = path_folders().into_iter().chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    find_program(name, folders)
        .ok_or_else(|| io::Error::other(format!("{name} is not installed; it comes with infiniband-diags")))
}

async fn ask(name: &str, arguments: &[&str]) -> io::Result<String> {
    let words: Vec<_> = [find(name)?].into_iter().chain(arguments.iter().map(PathBuf::from)).collect();
    child::call(&words, ANSWER_WITHIN).await.map_err(|error| io::Error::other(format!("{name}: {error}")))
}

/// Returns `None` when no subnet manager answers.
pub(super) async fn manager() -> io::Result<Option<Manager>> {
    find("sminfo")?;
    Ok(ask("sminfo", &[]).await.ok().and_then(|output| diags::sminfo(&output)))
}

pub(super) async fn is_a_local_port(guid: u64) -> io::Result<bool> {
    let ports = ask("ibstat", &["-p"]).await?;
    Ok(ports.lines().any(|line| {
        line.trim().strip_prefix("0x").is_some_and(|digits| u64::from_str_radix(digits, 16) == Ok(guid))
    }))
}

impl ReadBackTargets {
    /// Chooses devices that are spread evenly, from the lowest LID to the highest.
    pub(super) async fn choose() -> io::Result<Self> {
        let [switches, adapters] = diags::lids(&ask("ibnetdiscover", &["-p"]).await?).map(|lids| {
            let all = Vec::from_iter(lids);
            let asked = all.len().min(MOST_ASKED);
            (0..asked).map(|turn| all[turn * (all.len() - 1) / (asked - 1).max(1)]).collect::<Vec<_>>()
        });
        if adapters.is_empty() {
            return Err(io::Error::other("ibnetdiscover shows no adapter with a LID"));
        }
        Ok(Self { switches, adapters })
    }

    /// Drops the devices that do not answer, such as an adapter with no congestion control.
    pub(super) async fn that_answer(mut self) -> io::Result<Self> {
        for (lids, query) in [(&mut self.switches, "SS"), (&mut self.adapters, "CS")] {
            let mut last = Ok(String::new());
            for lid in std::mem::take(lids) {
                last = ask("ibccquery", &[query, &lid.to_string()]).await;
                if last.is_ok() {
                    lids.push(lid);
                }
            }
            if lids.is_empty() {
                last?;
            }
        }
        Ok(self)
    }

    /// Returns each device's LID and the options that it shows.
    pub(super) async fn read(&self) -> io::Result<Vec<(u32, Options)>> {
        let of_switches = self.switches.iter().map(|lid| (*lid, "SS"));
        let mut shown = Vec::new();
        for (lid, query) in
            of_switches.chain(self.adapters.iter().flat_map(|&lid| [(lid, "CS"), (lid, "CT")]))
        {
            match diags::ccquery(&ask("ibccquery", &[query, &lid.to_string()]).await?) {
                options if options.0.is_empty() => {
                    return Err(io::Error::other(format!("ibccquery {query} shows nothing for LID {lid}")));
                }
                options => shown.push((lid, options)),
            }
        }
        Ok(shown)
    }

    /// Sees that all targets show these values, at once or after a moment.
    pub(super) async fn confirm(&self, wanted: &Options) -> io::Result<()> {
        if self.compare(wanted).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(RETRY_AFTER).await;
        self.compare(wanted).await
    }

    async fn compare(&self, wanted: &Options) -> io::Result<()> {
        let differs =
            |(lid, shown): &(u32, Options)| Some(format!("at LID {lid}, {}", wanted.difference(shown)?));
        self.read()
            .await?
            .iter()
            .find_map(differs)
            .map_or(Ok(()), |difference| Err(io::Error::other(difference)))
    }
}
