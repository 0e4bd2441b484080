//! This module gives OpenSM an arm's options, once the journal knows the way back.

use std::collections::BTreeMap;
use std::{fs, io};

use fleetramp_formats::opensm::conf;
use fleetramp_formats::opensm::options::Options;
use fleetramp_model::knob::Knob;
use fleetramp_model::tools::Tools;

use super::daemon::Daemon;
use super::fabric::{Change, Fabric};
use super::site_file::SiteFile;
use super::tools::ReadBackTargets;
use crate::knobs::error::NotApplied;
use crate::knobs::journal::Journal;
use crate::knobs::target::Target;

/// Sets the arm's options. An OpenSM of our own is left in `running` for the round, also on an error.
pub(crate) async fn apply(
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
    let is_the_control = settings.contains_key(&Knob::opensm(Knob::OPENSM_AS_FOUND));
    let is_nvidias = !is_the_control && daemon.is_nvidias().await;
    if policy.is_some() {
        if read_back || !is_nvidias {
            return Err(refused(io::Error::other(
                "a policy template is for NVIDIA's OpenSM, and needs --no-read-back",
            )));
        }
        if conf::value(&file.read().map_err(refused)?, "sweep_every_hup_signal").as_deref() == Some("FALSE") {
            return Err(refused(io::Error::other(
                "with sweep_every_hup_signal FALSE a reload may send nothing, and a policy cannot be read back",
            )));
        }
        fabric.change = Change::Policy;
    } else if is_nvidias {
        return Err(refused(io::Error::other(conf::NEEDS_A_POLICY_TEMPLATE)));
    } else if !is_the_control {
        arm = Some(Options::of_arm(settings).map_err(|error| NotApplied::Refused(error.to_string()))?);
        fabric.change = read_hardware(read_back, fabric.is_the_sites_to_decide()).await.map_err(refused)?;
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
    if read_back
        && let Some(arm) = &arm
        && let Change::Options { targets: Some(targets), .. } = &fabric.change
        && let Err(error) = targets.confirm(arm).await
    {
        return Err(NotApplied::NotSet(format!("OpenSM's options were not applied: {error}")));
    }
    Ok(())
}

/// Reads what the hardware has now. `has_one_mask` says that OpenSM sends all switches the same mask anyway.
async fn read_hardware(read_back: bool, has_one_mask: bool) -> io::Result<Change> {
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
