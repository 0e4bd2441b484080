//! The subnet manager's congestion control, as one knob.
//!
//! Taking options out of the file resets nothing, in OpenSM or in the hardware. So going back takes
//! three steps: send the values that the hardware had, reload with the site's, and put the file back.

mod daemon;
mod site_file;
mod tools;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use fleetramp_formats::opensm::conf::{self, for_keeping};
use fleetramp_formats::opensm::options::Options;
use fleetramp_model::knob::Knob;
use fleetramp_model::tools::Tools;
use serde::{Deserialize, Serialize};

pub use self::daemon::Daemon;
use self::daemon::USUAL_FILES;
use self::site_file::SiteFile;
use self::tools::ReadBackTargets;
use super::NotApplied;
use super::journal::{Journal, usual_folder};
use super::target::Target;

/// Before a read-back that differs is tried once more.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(1);

/// All that it takes to put the fabric back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fabric {
    /// Absent only for an OpenSM of our own, at a site that has no file.
    conf: Option<PathBuf>,
    program: Option<PathBuf>,
    change: Change,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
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

/// Sets the arm's options. An OpenSM of our own is left in `running` for the round, also on an error.
pub async fn apply(
    tools: &Tools,
    settings: &BTreeMap<Knob, String>,
    read_back: bool,
    journal: &mut Journal,
    running: &mut Option<Daemon>,
) -> Result<(), NotApplied> {
    let refused = |error: io::Error| NotApplied::Refused(format!("OpenSM: {error}"));
    let mut fabric = Fabric::of(tools).map_err(refused)?;
    let daemon = running.insert(fabric.daemon().await.map_err(refused)?);
    daemon.confirm_master().await.map_err(refused)?;
    let (path, policy) = (daemon.conf.clone(), settings.get(&Knob::opensm(Knob::OPENSM_POLICY)));
    let (file, mut arm) = (SiteFile(&path), None);
    if policy.is_some() {
        if read_back || !daemon.is_nvidias().await {
            return Err(refused(io::Error::other(
                "a policy template is for NVIDIA's OpenSM, and needs --no-read-back",
            )));
        }
        fabric.change = Change::Policy;
    } else if !settings.contains_key(&Knob::opensm(Knob::OPENSM_AS_FOUND)) {
        arm = Some(Options::of_arm(settings).map_err(|error| NotApplied::Refused(error.to_string()))?);
        fabric.change = survey(read_back, fabric.is_the_sites_to_decide()).await.map_err(refused)?;
    }
    journal.enter(Target::Opensm(Box::new(fabric.clone())), String::new()).map_err(refused)?;
    file.lock().inspect_err(|_| journal.forget_the_last()).map_err(refused)?;

    let lines = match (&arm, policy) {
        (Some(arm), _) => conf::arm_lines(&file.read().map_err(refused)?, arm),
        (None, Some(policy)) => {
            fs::write(file.policy(), policy).map_err(refused)?;
            conf::policy_lines(&file.policy().to_string_lossy())
        }
        (None, None) => return Ok(()),
    };
    file.end_with(&lines).map_err(refused)?;
    daemon.reload().await.map_err(refused)?;
    if let (Some(arm), Change::Options { targets: Some(targets), .. }, true) =
        (&arm, &fabric.change, read_back)
        && let Err(error) = confirm(targets, arm).await
    {
        let hint = if daemon.is_nvidias().await {
            "; this is NVIDIA's OpenSM, which takes a --policy-template"
        } else {
            ""
        };
        return Err(NotApplied::NotSet(format!("OpenSM's options were not applied: {error}{hint}")));
    }
    Ok(())
}

/// What the hardware has now. `has_one_mask` if OpenSM sends all switches the same anyway.
async fn survey(read_back: bool, has_one_mask: bool) -> io::Result<Change> {
    let read = async {
        let targets = ReadBackTargets::choose().await?.that_answer().await?;
        Ok::<_, io::Error>((targets.read().await?, targets))
    };
    let mut found = Options::off();
    let (shown, targets) = match read.await {
        Err(error) if read_back => {
            return Err(io::Error::other(format!(
                "the fabric's settings cannot be read ({error}); --no-read-back goes on without"
            )));
        }
        Err(_) => return Ok(Change::Options { found, targets: None }),
        Ok(read) => read,
    };
    for (key, value) in shown.iter().rev().flat_map(|(_, options)| &options.0) {
        found.set(key, value);
    }
    let other_mask = |options: &Options| {
        let differs = |(key, value): &&(String, String)| {
            key.ends_with("_mask") && !has_one_mask && found.get(key) != Some(value)
        };
        options.0.iter().find(differs).map(|(key, _)| format!("{key} is another"))
    };
    match shown
        .iter()
        .find_map(|(lid, options)| Some((lid, found.difference(options).or_else(|| other_mask(options))?)))
    {
        Some((lid, difference)) => Err(io::Error::other(format!(
            "the fabric's devices differ in their settings, which OpenSM could not put back: at LID {lid}, {difference}"
        ))),
        None => Ok(Change::Options { found, targets: Some(targets) }),
    }
}

async fn confirm(targets: &ReadBackTargets, wanted: &Options) -> io::Result<()> {
    if targets.confirm(wanted).await.is_ok() {
        return Ok(());
    }
    tokio::time::sleep(SECOND_LOOK_AFTER).await;
    targets.confirm(wanted).await
}

impl Fabric {
    fn of(tools: &Tools) -> io::Result<Self> {
        let conf = tools
            .opensm_conf
            .clone()
            .or_else(|| USUAL_FILES.iter().map(PathBuf::from).find(|file| file.exists()));
        let real = |file: PathBuf| {
            file.canonicalize().map_err(|error| io::Error::other(format!("{}: {error}", file.display())))
        };
        Ok(Self { conf: conf.map(real).transpose()?, program: tools.opensm.clone(), change: Change::Nothing })
    }

    pub fn identity(&self) -> String {
        format!("opensm {:?}", self.conf.as_ref().filter(|_| self.program.is_none()))
    }

    /// Written when the fabric cannot be put back: the site's file, and the values that were found.
    pub fn as_found_file() -> PathBuf {
        usual_folder().join("opensm-as-found.conf")
    }

    fn site(&self) -> io::Result<Vec<u8>> {
        self.conf.as_deref().map_or(Ok(Vec::new()), |conf| SiteFile(conf).read())
    }

    async fn daemon(&self) -> io::Result<Daemon> {
        match (&self.program, &self.conf) {
            (Some(program), _) => Daemon::start(program, &self.site()?).await,
            (None, Some(conf)) => Daemon::find(conf).await,
            (None, None) => {
                Err(io::Error::other("there is no opensm.conf in the usual places; give --opensm-conf"))
            }
        }
    }

    /// The lines that reset the hardware, and then those that reset OpenSM.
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
    pub async fn put_back(&self) -> io::Result<()> {
        let reset = self.reset().await;
        self.conf.iter().filter(|_| self.program.is_none()).try_for_each(|conf| SiteFile(conf).put_back())?;
        // What counts is the hardware, which may never have changed, or been put back by hand.
        let ended = match &self.change {
            Change::Options { found, targets: Some(targets) }
                if reset.is_err() || !self.is_the_sites_to_decide() =>
            {
                match confirm(targets, found).await {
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
    fn is_the_sites_to_decide(&self) -> bool {
        self.site().is_ok_and(|site| conf::value(&site, "congestion_control").as_deref() == Some("TRUE"))
    }

    async fn reset(&self) -> io::Result<()> {
        if self.change == Change::Nothing {
            return Ok(());
        }
        self.conf.iter().filter(|_| self.program.is_none()).try_for_each(|conf| SiteFile(conf).mend())?;
        let steps = self.way_back()?;
        let mut daemon = self.daemon().await?;
        let path = daemon.conf.clone();
        let file = SiteFile(&path);
        // One that has lost the subnet is reloaded all the same, or it would send the arm's values when it is back.
        let mut reloaded = daemon.confirm_master().await;
        for (step, lines) in steps.iter().enumerate() {
            let written =
                if file.is_locked() { Ok(()) } else { file.lock() }.and_then(|()| file.end_with(lines));
            reloaded = reloaded.and(if written.is_ok() { daemon.reload().await } else { written });
            if let (0, Change::Options { found, targets: Some(targets) }, true) =
                (step, &self.change, self.is_the_sites_to_decide())
            {
                reloaded = reloaded.and(confirm(targets, found).await);
            }
        }
        daemon.stop().await;
        reloaded
    }
}
