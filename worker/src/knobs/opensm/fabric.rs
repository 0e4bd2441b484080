//! This module records how the fabric was found, and puts it back.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::{fs, io};

use fleetramp_formats::opensm::conf::{self, for_keeping};
use fleetramp_formats::opensm::options::Options;
use fleetramp_model::tools::Tools;
use serde::{Deserialize, Serialize};

use super::daemon::{Daemon, USUAL_FILES};
use super::site_file::SiteFile;
use super::tools::ReadBackTargets;
use crate::knobs::journal_folder::usual_folder;

/// The journal keeps this, which is all that it takes to put the fabric back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fabric {
    /// The file is absent only for an OpenSM of our own, at a site that has no file.
    conf: Option<PathBuf>,
    program: Option<PathBuf>,
    pub(super) change: Change,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    /// The control only holds the lock.
    Nothing,
    /// If the hardware could not be read, there are no `targets` and `found` is "off".
    Options {
        found: Options,
        // Journals on disk have the field under this name.
        #[serde(rename = "witnesses")]
        targets: Option<ReadBackTargets>,
    },
    Policy,
}

impl Fabric {
    pub(super) fn of(tools: &Tools) -> io::Result<Self> {
        let conf = tools
            .opensm_conf
            .clone()
            .or_else(|| USUAL_FILES.iter().map(PathBuf::from).find(|file| file.exists()));
        let real = |file: PathBuf| {
            file.canonicalize().map_err(|error| io::Error::other(format!("{}: {error}", file.display())))
        };
        Ok(Self { conf: conf.map(real).transpose()?, program: tools.opensm.clone(), change: Change::Nothing })
    }

    pub(crate) fn identity(&self) -> String {
        let sites_file = if self.program.is_none() { self.conf.as_ref() } else { None };
        format!("opensm {sites_file:?}")
    }

    /// This file is written when the fabric cannot be put back. It has the site's lines and the values found.
    pub(crate) fn as_found_file() -> PathBuf {
        usual_folder().join("opensm-as-found.conf")
    }

    /// Returns the site's file if we change it. An OpenSM of our own runs on a copy instead.
    fn live_site_file(&self) -> Option<SiteFile<'_>> {
        if self.program.is_some() { None } else { self.conf.as_deref().map(SiteFile) }
    }

    fn site(&self) -> io::Result<Vec<u8>> {
        self.conf.as_deref().map_or(Ok(Vec::new()), |conf| SiteFile(conf).read())
    }

    pub(super) async fn daemon(&self) -> io::Result<Daemon> {
        match (&self.program, &self.conf) {
            (Some(program), _) => Daemon::start(program, &self.site()?).await,
            (None, Some(conf)) => Daemon::find(conf).await,
            (None, None) => {
                Err(io::Error::other("there is no opensm.conf in the usual places; give --opensm-conf"))
            }
        }
    }

    /// Returns the lines that reset the hardware, and then those that reset OpenSM.
    fn way_back(&self) -> io::Result<Vec<String>> {
        let site = self.site()?;
        Ok(match &self.change {
            Change::Nothing => Vec::new(),
            Change::Options { found, .. } => {
                vec![conf::arm_lines(&site, found), conf::site_lines(&site, &Options::unset().text())]
            }
            // 1 turns it off, and 0 leaves the hardware alone.
            Change::Policy => vec![
                "mlnx_congestion_control 1\n".into(),
                conf::site_lines(&site, "mlnx_congestion_control 0\ncongestion_control_policy_file (null)\n"),
            ],
        })
    }

    /// The site's file comes back whatever becomes of the rest.
    pub(crate) async fn put_back(&self) -> io::Result<()> {
        let reset = self.reset().await;
        if let Some(file) = self.live_site_file() {
            file.put_back()?;
        }
        // What counts is the hardware, which may never have changed, or been put back by hand.
        let ended = match &self.change {
            Change::Options { found, targets: Some(targets) }
                if reset.is_err() || !self.is_the_sites_to_decide() =>
            {
                match targets.confirm(found).await {
                    Err(error) => reset.and(Err(error)),
                    Ok(()) => Ok(()),
                }
            }
            _ => reset,
        };
        if ended.is_ok() {
            let _ = fs::remove_file(Self::as_found_file());
        } else if let Some(lines) = self.way_back()?.first() {
            let mut file = fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(Self::as_found_file())?;
            file.write_all(&for_keeping(&self.site()?, lines))?;
        }
        ended.map_err(|error| {
            io::Error::other(format!("OpenSM: {error}. The command needs a subnet with no other manager"))
        })
    }

    /// A site whose file has congestion control on gets that file's values, which an edit may have changed.
    pub(super) fn is_the_sites_to_decide(&self) -> bool {
        self.site().is_ok_and(|site| conf::value(&site, "congestion_control").as_deref() == Some("TRUE"))
    }

    async fn reset(&self) -> io::Result<()> {
        if self.change == Change::Nothing {
            return Ok(());
        }
        if let Some(file) = self.live_site_file() {
            file.mend()?;
        }
        let steps = self.way_back()?;
        let mut daemon = self.daemon().await?;
        let path = daemon.conf.clone();
        let file = SiteFile(&path);
        // A manager that has lost the subnet is reloaded all the same, or it would send the arm's values when it is back.
        let mut reloaded = daemon.confirm_master().await;
        for (step, lines) in steps.iter().enumerate() {
            let written =
                if file.is_locked() { Ok(()) } else { file.lock() }.and_then(|()| file.end_with(lines));
            reloaded = reloaded.and(if written.is_ok() { daemon.reload().await } else { written });
            if step == 0
                && self.is_the_sites_to_decide()
                && let Change::Options { found, targets: Some(targets) } = &self.change
            {
                reloaded = reloaded.and(targets.confirm(found).await);
            }
        }
        daemon.stop().await;
        reloaded
    }
}
