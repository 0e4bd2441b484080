//! Each arm's whole `opensm.conf`, as files in a sweep's folder.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, absolute};

use anyhow::{Context, Result, ensure};
use fleetramp_formats::opensm::conf::{self, arm_lines, for_keeping, policy_lines, without_ours};
use fleetramp_formats::opensm::options::Options;
use fleetramp_model::knob::Knob;
use fleetramp_model::sweep::SweepPlan;
use fleetramp_report::sweep::files::{INDEX, conf_path, index};

use crate::input::read_bytes;

const SITE_LIMIT: u64 = 1 << 20;

pub(crate) fn has_any(sweep: &SweepPlan) -> bool {
    sweep.axes.iter().any(|axis| axis.knob.is_of_opensm())
}

/// Returns the site's file, or nothing without a path. Its bytes stay as they are, unless OpenSM could not
/// read them.
pub(crate) fn site_file(path: Option<&Path>) -> Result<Vec<u8>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let bytes = read_bytes(path, SITE_LIMIT)?;
    let text = fleetramp_formats::text::decode(&bytes).with_context(|| path.display().to_string())?;
    let is_misread =
        bytes.contains(&0) || bytes.starts_with("\u{feff}".as_bytes()) || !bytes.contains(&b'\n');
    Ok(without_ours(if is_misread { text.as_bytes() } else { &bytes }))
}

/// Refuses to add upstream OpenSM's options to a file of NVIDIA's OpenSM, which would pass over them.
pub(crate) fn check_options(sweep: &SweepPlan, site: &[u8]) -> Result<()> {
    let is_nvidias = conf::value(site, "mlnx_congestion_control").is_some();
    let has_a_policy = sweep.settings(0).contains_key(&Knob::opensm(Knob::OPENSM_POLICY));
    ensure!(has_a_policy || !is_nvidias, conf::NEEDS_A_POLICY_TEMPLATE);
    Ok(())
}

/// Writes the arms' files. Only their owner can read them, since a site's file may hold the subnet's keys.
pub(crate) fn write(folder: &Path, sweep: &SweepPlan, site: &[u8]) -> Result<()> {
    let confs = folder.join("conf");
    DirBuilder::new()
        .mode(0o700)
        .create(&confs)
        .with_context(|| format!("cannot make {}; choose another --out", confs.display()))?;
    let write = |path: &Path, bytes: &[u8]| {
        fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    };
    for arm in 0..sweep.arm_count() {
        let (settings, path) = (sweep.settings(arm), folder.join(conf_path(arm)));
        let lines = match settings.get(&Knob::opensm(Knob::OPENSM_POLICY)) {
            Some(policy) => {
                let path = absolute(path.with_extension("policy"))?;
                write(&path, policy.as_bytes())?;
                policy_lines(&path.to_string_lossy())
            }
            None => arm_lines(site, &Options::of_arm(&settings)?),
        };
        write(&path, &for_keeping(site, &lines))?;
    }
    write(&folder.join(INDEX), index(sweep).as_bytes())
}
