//! The flags that only a sweep has, and the plan that they make.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use fleetramp_formats::opensm::options::SERVICE_LEVELS;
use fleetramp_model::hostlist::HostSet;
use fleetramp_model::knob::Knob;
use fleetramp_model::name::NodeName;
use fleetramp_model::plan::{Launcher, Plan};
use fleetramp_model::sweep::{Axis, Constraint, Goal, Pattern, REPEATS, SweepPlan};
use fleetramp_model::units::parse_duration;
use fleetramp_model::workload::{Backend, Collective};

use super::grid::Vary;
use super::script::ScriptFlags;
use super::strategy::{Search, StrategyFlags};
use super::sweep_checks::{check_metrics, check_patterns, check_template};
use super::workloads::TrainingFlags;
use super::{Flags, grid, presets};
use crate::input::read_text;
use crate::values::word;

pub(super) const SWEEP: &str = "The sweep";
const OPENSM: &str = "OpenSM";
const DETAILED: [&str; 2] = ["opensm:ccti_timer=100..2950:50", "opensm:threshold=0x5,0x9,0xc,0xf"];
/// The template is kept small, since it travels with every round.
const TEMPLATE_LIMIT: u64 = 64 << 10;
/// Ranks set these themselves, to run on the rail that the plan names.
const OUR_VARIABLES: [&str; 10] = [
    "NCCL_MNNVL_ENABLE",
    "NCCL_IB_HCA",
    "NCCL_SOCKET_IFNAME",
    "NCCL_HOSTID",
    "NCCL_COMM_BLOCKING",
    "UCX_NET_DEVICES",
    "OMPI_MCA_btl",
    "OMPI_MCA_pml",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_mpi_yield_when_idle",
];

#[derive(Debug, clap::Args)]
pub(crate) struct SweepFlags {
    /// A knob and its values, as A,B or A|B or FROM..TO:STEP, or LOW..HIGH[:log] for a guided search. It replaces the plan's values of that knob
    #[arg(long, help_heading = SWEEP, value_name = "KNOB=VALUES", value_parser = Vary::parse)]
    vary: Vec<Vary>,
    #[command(flatten)]
    pub strategy: StrategyFlags,
    /// The metric that decides, such as goodput, retransmits or victim_p99 [default: the workload's first]
    #[arg(long, help_heading = SWEEP, value_name = "METRIC")]
    objective: Option<String>,
    /// Whether more or less of it is better [default: less of counters, and of times in _s]
    #[arg(long, help_heading = SWEEP, ignore_case = true, value_parser = word::<Goal>(Goal::WORDS))]
    goal: Option<Goal>,
    /// A limit that the winner has to keep, such as 'victim_p99<=5ms'
    #[arg(long, help_heading = SWEEP, value_name = "RULE", value_parser = grid::constraint)]
    constraint: Vec<Constraint>,
    /// The traffic. With several, the first has the objective, and the winner has to hold under the others
    #[arg(long, help_heading = SWEEP, value_name = "NAME", value_delimiter = ',', action = clap::ArgAction::Set, default_value = "incast", ignore_case = true, value_parser = word::<Pattern>(Pattern::WORDS))]
    pattern: Vec<Pattern>,
    /// `training` is the same as --pattern training
    #[arg(long, help_heading = SWEEP, value_name = "NAME", value_parser = ["training"], conflicts_with = "script")]
    workloads: Option<String>,
    /// How often each arm runs
    #[arg(long, help_heading = SWEEP, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u32).range(i64::from(*REPEATS.start())..=i64::from(*REPEATS.end())))]
    repeats: u32,
    /// The wait between setting an arm and measuring it
    #[arg(long, help_heading = SWEEP, value_name = "TIME", default_value = "0", value_parser = parse_duration)]
    settle: Duration,
    /// Measure an arm although its values do not read back. The report says so
    #[arg(long, help_heading = SWEEP)]
    no_read_back: bool,

    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    script: ScriptFlags,

    /// The node that OpenSM runs on [default: this machine, without --nodes]
    #[arg(long, help_heading = OPENSM, value_name = "NODE")]
    sm_host: Option<NodeName>,
    /// The fine grid of timers and thresholds, with 232 arms
    #[arg(long, help_heading = OPENSM)]
    detailed: bool,
    /// The service levels that get congestion control [default: 8]
    #[arg(long, help_heading = OPENSM, value_name = "N", value_parser = value_parser!(u32).range(1..=16))]
    service_levels: Option<u32>,
    /// For NVIDIA's OpenSM: a policy file with {{NAME}} for each template:NAME
    #[arg(long, help_heading = OPENSM, value_name = "FILE")]
    policy_template: Option<PathBuf>,
    /// Write each arm's opensm.conf, and run nothing
    #[arg(long, help_heading = OPENSM)]
    pub generate_only: bool,
    /// --settle, in seconds, as ib-cc-tester has it
    #[arg(long, help_heading = OPENSM, value_name = "SECONDS", overrides_with = "settle", value_parser = |text: &str| parse_duration(text).or_else(|_| parse_duration(&format!("{text}s"))))]
    timer: Option<Duration>,
}

impl SweepFlags {
    /// Returns what is varied and measured, which does not depend on the nodes.
    pub(crate) fn grid(&self) -> Result<SweepPlan> {
        let patterns = if self.workloads.is_some() { &[Pattern::Training][..] } else { &self.pattern };
        let (&pattern, further) = patterns.split_first().context("--pattern needs a name")?;
        let sweep = SweepPlan {
            axes: self.axes()?,
            pattern,
            further_patterns: further.to_vec(),
            guided: None,
            script: self.script.script()?,
            script_timeout: self.script.script_timeout,
            objective: self.objective.clone().or(self.script.metric.first().map(|(name, _)| name.clone())),
            goal: self.goal,
            constraints: self.constraint.clone(),
            repeats: self.repeats,
            settle: self.timer.unwrap_or(self.settle),
            read_back: !self.no_read_back,
            sm_host: None,
            sm_host_is_idle: false,
            policy_template: self
                .policy_template
                .as_ref()
                .map(|path| read_text(path, TEMPLATE_LIMIT))
                .transpose()
                .context("--policy-template")?,
        };
        ensure!(
            !self.generate_only || self.strategy.search == Search::Halving,
            "--generate-only writes a grid's files, and a guided search has no arms until it runs"
        );
        self.strategy.check_size(&sweep)?;
        check_patterns(&sweep)?;
        check_template(&sweep)?;
        check_metrics(&sweep).map(|()| sweep)
    }

    /// A later axis of a knob takes the place of an earlier one.
    fn axes(&self) -> Result<Vec<Axis>> {
        let mut axes: Vec<Axis> = Vec::new();
        let levels = self
            .service_levels
            .map(|levels| Axis { knob: Knob::opensm(SERVICE_LEVELS), values: vec![levels.to_string()] });
        let has_options = self.vary.iter().any(|axis| matches!(axis.knob(), Knob::Opensm(_)));
        ensure!(
            has_options || (!self.detailed && levels.is_none()),
            "--detailed and --service-levels are for a sweep of OpenSM's options"
        );
        let search = self.strategy.search;
        let given: Vec<_> = self.vary.iter().map(|vary| vary.axis(search)).collect::<Result<_>>()?;
        for axis in given.iter().chain(&levels) {
            match axes.iter_mut().find(|own| own.knob == axis.knob) {
                Some(own) => *own = axis.clone(),
                None => axes.push(axis.clone()),
            }
        }
        let usual = presets::axes_of("opensm", search)?;
        let detailed: &[&str] = if self.detailed { &DETAILED } else { &[] };
        for text in detailed {
            let fine = Vary::parse(text)?.axis(search)?;
            // Values that the user chose stay.
            for own in &mut axes {
                if own.knob == fine.knob && usual.contains(own) {
                    *own = fine.clone();
                }
            }
        }
        // NVIDIA's OpenSM takes the template instead of the preset's options.
        axes.retain(|axis| self.policy_template.is_none() || !usual.contains(axis));
        ensure!(
            !axes.is_empty(),
            "there is nothing to vary; give a preset ({}), a plan file, or --vary KNOB=VALUES",
            presets::names()
        );
        Ok(axes)
    }

    pub(crate) fn resolve(&self, flags: &Flags, mut sweep: SweepPlan, mut plan: Plan) -> Result<Plan> {
        if sweep.axes.iter().any(|axis| axis.knob.is_of_opensm()) {
            let is_local = plan.launch.as_ref().is_some_and(|launch| launch.launcher == Launcher::Local);
            let runs_here = is_local || (flags.dry_run && flags.nodes.is_none());
            let here = if runs_here { plan.nodes.first() } else { None };
            let host =
                self.sm_host.as_ref().or(here).context("give the node that OpenSM runs on with --sm-host")?;
            let listed = plan
                .nodes
                .iter()
                .cloned()
                .collect::<HostSet>()
                .position(host)
                .map(|position| plan.nodes[position].clone());
            ensure!(
                listed.is_some() || !is_local,
                "--sm-host {host} is not this machine; give --nodes, so that workers are launched by ssh"
            );
            sweep.sm_host_is_idle = listed.is_none();
            let host = listed.unwrap_or_else(|| host.clone());
            if sweep.sm_host_is_idle {
                plan.nodes.push(host.clone());
            }
            sweep.sm_host = Some(host);
            ensure!(
                sweep.policy_template.is_none() || !sweep.read_back,
                "a policy cannot be read back from the fabric; waive that with --no-read-back"
            );
        } else {
            ensure!(self.sm_host.is_none(), "--sm-host is for a sweep of OpenSM's options");
        }
        self.script.give_to_workers(&mut plan)?;
        sweep.guided = self.strategy.guided(&sweep, &plan, flags.deadline.is_some())?;
        let runs = |pattern| sweep.patterns().any(|own| own == pattern);
        plan.training = self.training.resolve(runs(Pattern::Training), "give --pattern training")?;
        ensure!(
            plan.further_collectives.is_empty(),
            "a sweep measures one collective; give --collective one name"
        );
        for axis in &sweep.axes {
            ensure!(
                !plan.settings.contains_key(&axis.knob) || axis.knob.is_of_opensm(),
                "{} is both set and varied; drop one",
                axis.knob
            );
            match &axis.knob {
                Knob::Variable(name) if sweep.script.is_none() && OUR_VARIABLES.contains(&name.as_str()) => {
                    bail!(
                        "fleetramp sets {name} itself, so every arm would be the same; choose rails with --hca or --interface"
                    )
                }
                Knob::TcpAlgorithm
                    if sweep.script.is_some()
                        || !plan.backend.get_or_insert(Backend::Tcp).properties().owns_tcp_sockets =>
                {
                    bail!(
                        "{} reaches only the sockets of --backend tcp; for other traffic, vary file:/proc/sys/net/ipv4/tcp_congestion_control",
                        axis.knob
                    )
                }
                Knob::Verbs(_)
                    if sweep.script.is_some()
                        || !plan.backend.get_or_insert(Backend::Verbs).properties().needs_verbs =>
                {
                    bail!("{} reaches only the traffic of --backend verbs", axis.knob)
                }
                _ => {}
            }
        }
        if runs(Pattern::Alltoall) {
            plan.collective = Collective::Alltoall;
        }
        if let Some(&asked) = flags.collective.first() {
            ensure!(
                (runs(Pattern::Collective) || runs(Pattern::Alltoall)) && plan.collective == asked,
                "the pattern is {}, so {asked} would not run; add --pattern collective",
                sweep.load_name()
            );
        }
        Ok(Plan { sweep: Some(sweep), ..plan })
    }
}
