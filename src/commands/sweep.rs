use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fleetramp_model::finding::Status;
use fleetramp_model::text::count;

use crate::exit::Ended;
use crate::exit::Failure::WrongInput;
use crate::folder::Folder;
use crate::plan::{Flags, SweepFlags, presets};
use crate::{arm_files, output, start};

#[derive(clap::Args)]
#[command(mut_arg("opensm_conf", |argument| argument.alias("config")), mut_arg("out", |argument| argument.alias("output")))]
#[command(after_help = "Examples:
  fleetramp sweep tcp --nodes 'n[1-8]' --objective retransmits
  fleetramp sweep nccl --nodes @hosts --vary env:NCCL_IB_TC=0,106 --node-counts 4,32
  fleetramp sweep dcqcn --nodes @hosts --pattern victim --objective goodput --constraint 'victim_p99<=5ms' --dry-run
  fleetramp sweep dcqcn --nodes @hosts --search guided --deadline 2h --allow-fabric-changes
  fleetramp sweep opensm --nodes @hosts --sm-host sm1 --script lst.sh --allow-fabric-changes
  fleetramp sweep opensm --print-plan > mine.toml")]
pub(crate) struct Arguments {
    /// tcp, opensm, dcqcn, nccl, or a file of these flags as TOML keys. A flag overrides it
    #[arg(value_name = "PRESET|PLAN.toml")]
    plan: Option<PathBuf>,
    /// Print the preset as a plan file to edit
    #[arg(long)]
    print_plan: bool,
    #[command(flatten)]
    own: SweepFlags,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Arguments { plan, print_plan, own, flags }: Arguments) -> Ended {
    if print_plan {
        let lacking = || WrongInput(anyhow!("--print-plan needs a preset: {}", presets::names()));
        let text = plan.as_deref().and_then(|name| presets::text(name, own.strategy.search));
        output::text(text.ok_or_else(lacking)?)?;
        return Ok(Status::Pass);
    }
    let sweep = own.grid().map_err(WrongInput)?;
    if !own.generate_only {
        return start::run(&flags, |plan| own.resolve(&flags, sweep, plan));
    }
    if !arm_files::has_any(&sweep) {
        return Err(WrongInput(anyhow!("--generate-only writes OpenSM's files, and this sweep has none")));
    }
    let site = arm_files::site_file(flags.tools.opensm_conf.as_deref())
        .context("--opensm-conf")
        .map_err(WrongInput)?;
    arm_files::check_options(&sweep, &site).context("--opensm-conf").map_err(WrongInput)?;
    if flags.dry_run {
        output::text(&if flags.json {
            output::pretty(&serde_json::json!({"files": sweep.arm_count()}))?
        } else {
            format!("It would write {}.\n", count(sweep.arm_count(), "file"))
        })?;
        return Ok(Status::Pass);
    }
    let folder = Folder::create(flags.out.as_deref(), &start::run_id(flags.ramp_run_id.clone())?)
        .map_err(WrongInput)?;
    arm_files::write(&folder.0, &sweep, &site).map_err(WrongInput)?;
    output::text(&if flags.json {
        output::pretty(
            &serde_json::json!({"folder": folder.0.to_string_lossy(), "files": sweep.arm_count()}),
        )?
    } else {
        format!(
            "Wrote {} under {}, listed in its index_file.\n",
            count(sweep.arm_count(), "file"),
            folder.0.join("conf").display()
        )
    })?;
    Ok(Status::Pass)
}
