//! `--dry-run`: what a run would do, and how long it would take.

use std::time::Duration;

use anyhow::Context;
use fleetramp_analysis::ramp::Ramp;
use fleetramp_analysis::strategy::Strategy;
use fleetramp_analysis::sweep::Sweep;
use fleetramp_formats::opensm::options::Options;
use fleetramp_model::finding::Status;
use fleetramp_model::hostlist::fold;
use fleetramp_model::inventory::{Inventory, Rail, RailKind};
use fleetramp_model::knob::Knob;
use fleetramp_model::plan::{Launcher, Locate, Plan};
use fleetramp_model::roster::Roster;
use fleetramp_model::sweep::{Axis, SweepPlan};
use fleetramp_model::text::{count, one_line, shortened};
use fleetramp_model::units::show_duration;
use fleetramp_model::workload::WorkloadName;
use serde_json::json;

use crate::exit::Ended;
use crate::output;

const MOST_VALUES_LISTED: usize = 8;

/// No node is contacted, so each is taken to be like this machine.
pub(crate) async fn show_unlaunched(plan: Plan, mut roster: Roster, json: bool) -> Ended {
    let program = std::env::current_exe().context("cannot find our own program")?;
    let library_path = plan.launch.as_ref().map_or(&[][..], |launch| &launch.library_path);
    let (here, _) = fleetramp_worker::inventory::take(plan.nodes[0].clone(), &program, library_path).await;
    roster.nodes = like_this_machine(&plan, &here);

    let assumption =
        format!("Each node is taken to be like this machine, with {}.", count(here.devices.len(), "device"));

    show(plan, roster, &assumption, json)
}

pub(crate) fn show(plan: Plan, roster: Roster, assumption: &str, json: bool) -> Ended {
    if let Some(sweep) = &plan.sweep {
        output::text(&of_sweep(&plan, sweep, roster, assumption, json)?)?;
        return Ok(Status::Pass);
    }
    if plan.locate == Some(Locate::Passive) && !json {
        let watch = format!(
            "They are watched for {}, with no load and no change.\n",
            show_duration(plan.phases.steady)
        );
        output::text(&(heading(&plan) + &watch))?;
        return Ok(Status::Pass);
    }
    let ramp = Ramp::new(as_simulated(&plan), roster);
    let text = if json {
        let items = ramp.outline().iter();
        let items: Vec<_> = items.map(|item| json!({"ramp_step": item.step, "label": item.label, "estimate_s": item.estimate.as_secs_f64()})).collect();
        output::pretty(
            &json!({"plan": plan, "outline": items, "estimate_s": ramp.time_left().as_secs_f64(), "assumption": assumption}),
        )?
    } else {
        described(&plan, &ramp, assumption)
    };
    output::text(&text)?;
    Ok(Status::Pass)
}

/// Nodes that were not contacted are taken to qualify, which this machine may not.
fn as_simulated(plan: &Plan) -> Plan {
    if plan.launch.is_some() { Plan { require: None, expect: None, ..plan.clone() } } else { plan.clone() }
}

/// The nodes are also taken to have the ports and the MPI that the plan names.
fn like_this_machine(plan: &Plan, here: &Inventory) -> Vec<Inventory> {
    let (kind, mut names) = if plan.hcas.is_empty() {
        (RailKind::Software, plan.interfaces.clone())
    } else {
        (RailKind::Rdma, plan.hcas.clone())
    };
    if names.is_empty() {
        names.push("each rail".into());
    }
    let node = |(number, name): (u32, &fleetramp_model::name::NodeName)| Inventory {
        name: name.clone(),
        boot_id: if plan.launch.as_ref().is_some_and(|launch| launch.launcher == Launcher::Local) {
            here.boot_id.clone()
        } else {
            name.to_string()
        },
        rails: names
            .iter()
            .map(|name| Rail {
                name: name.clone(),
                kind,
                address: Some(std::net::Ipv4Addr::from(number).into()),
                rate_bits_per_s: None,
                port: Default::default(),
            })
            .collect(),
        unused_gpus: Vec::new(),
        mpi: here.mpi.clone().or((plan.backend.is_some() || kind == RailKind::Rdma).then(String::new)),
        ..here.clone()
    };
    (0..).zip(&plan.nodes).map(node).collect()
}

fn described(plan: &Plan, ramp: &Ramp, assumption: &str) -> String {
    let precisions: Vec<_> = plan.precisions.iter().map(|precision| precision.word()).collect();
    let backend = plan.backend.map_or("auto", |backend| backend.word());
    let mut text = heading(plan);
    text +=
        &format!("Profile:     {}, with windows of {}\n", plan.profile, show_duration(plan.phases.steady));
    if plan.runs_compute() {
        let chosen =
            if precisions.is_empty() { "the profile's precisions".into() } else { precisions.join(", ") };
        text += &format!("Compute:     GEMM in {chosen}\n");
    }
    let on_gpus: Vec<_> =
        plan.workload_names().filter(|name| name.is_a_gpu_load()).map(|name| name.word()).collect();
    if !on_gpus.is_empty() {
        text += &format!("On GPUs:     {}\n", on_gpus.join(", "));
    }
    let on_ports: Vec<_> =
        plan.workload_names().filter(|name| name.tests_ports()).map(|name| name.word()).collect();
    if !on_ports.is_empty() {
        text += &format!("On RDMA:     {}\n", on_ports.join(", "));
    }
    if plan.runs_collectives() {
        text += &format!("Collective:  {}, backend {backend}\n", plan.collective);
    }
    if !plan.further_collectives.is_empty() {
        let others: Vec<_> = plan.further_collectives.iter().map(|collective| collective.word()).collect();
        text += &format!("Curves:      {}, {}\n", plan.collective, others.join(", "));
    }
    if plan.runs(WorkloadName::Training) {
        text += &format!("Training:    {}\n", plan.training.unwrap_or_default());
    }
    if let Some(own) = &plan.script {
        text += &format!(
            "Script:      {}, counted at its time-out of {}\n",
            one_line(&own.script.name),
            show_duration(own.timeout)
        );
    }
    text += "\n";
    for item in ramp.outline() {
        let step = item.step.map(|step| format!("Step {step}")).unwrap_or_default();
        text += &format!("{step:8} {:42} {:>10}\n", item.label, show_duration(item.estimate));
    }
    text += &format!(
        "\nAbout {} in all, and more if there are suspects to retest.\n{assumption}\n",
        show_duration(ramp.time_left())
    );
    if let Some(deadline) =
        plan.deadline_s.map(Duration::from_secs_f64).filter(|&deadline| deadline < ramp.time_left())
    {
        text += &format!("The deadline of {} will cut it short.\n", show_duration(deadline));
    }
    text + consent(plan)
}

fn consent(plan: &Plan) -> &'static str {
    let is_needed = plan.knobs().any(Knob::needs_consent);
    if is_needed { "These changes affect other users, and need --allow-fabric-changes.\n" } else { "" }
}

/// Lists the nodes, and every change that the run would make on them.
fn heading(plan: &Plan) -> String {
    let workers = plan.launch.as_ref().map_or("standing", |launch| launch.launcher.word());
    let mut text =
        format!("Nodes:       {} ({}), with {workers} workers\n", fold(&plan.nodes), plan.nodes.len());
    let fixed = plan.settings.iter().map(|(knob, value)| ("Sets:", knob, format!("to {value:?}")));
    let axes = plan.sweep.iter().flat_map(|sweep| &sweep.axes);
    let is_guided = plan.sweep.as_ref().is_some_and(|sweep| sweep.guided.is_some());
    for (verb, knob, values) in
        fixed.chain(axes.map(|axis| ("Varies:", &axis.knob, format!("over {}", listed(axis, is_guided)))))
    {
        text += &format!("{verb:12} {knob} {values}\n");
        text.extend(reach(plan, knob).map(|reach| format!("{:12}   {reach}\n", "")));
    }
    text
}

/// A grid sets every value, so each is listed. A guided search tries only some of a long list.
fn listed(axis: &Axis, is_guided: bool) -> String {
    match &axis.values[..] {
        [first, .., last] if is_guided && axis.values.len() > MOST_VALUES_LISTED => {
            format!("{} values from {first} to {last}", axis.values.len())
        }
        values => values.join(" | "),
    }
}

/// Says what a knob changes for other users, where its name does not show that.
fn reach(plan: &Plan, knob: &Knob) -> Option<String> {
    match knob {
        Knob::Dcqcn(parameter) => Some(format!("by writing {}", parameter.patterns().join(" or "))),
        Knob::Program(name) => {
            Some(format!("by running {}", plan.launch.as_ref()?.tools.commands.get(name)?.set.join(" ")))
        }
        _ => None,
    }
}

fn of_sweep(
    plan: &Plan,
    own: &SweepPlan,
    roster: Roster,
    assumption: &str,
    json: bool,
) -> anyhow::Result<String> {
    let sweep = Sweep::new(as_simulated(plan), own.clone(), roster);
    // A guided search has no arms until it runs.
    let arms = own.guided.is_none().then(|| own.arm_count());
    let (trials, estimate) = (sweep.trials_left(), sweep.time_left());
    if json {
        let estimate_s = own.script.is_none().then_some(estimate.as_secs_f64());
        return output::pretty(
            &json!({"plan": plan, "arms": arms, "trials": trials, "estimate_s": estimate_s, "obstacle": sweep.obstacle(), "assumption": assumption}),
        );
    }
    let mut text = heading(plan);
    if let Some(host) = &own.sm_host {
        let tools = plan.launch.as_ref().map(|launch| &launch.tools);
        let file = tools
            .and_then(|tools| tools.opensm_conf.as_ref())
            .map_or("its opensm.conf".into(), |path| path.display().to_string());
        text += &match tools.and_then(|tools| tools.opensm.as_ref()) {
            Some(program) => format!(
                "OpenSM:      on {host}, {} is started on a copy of {file}, and stopped, for each trial\n",
                program.display()
            ),
            None => format!(
                "OpenSM:      on {host}, {file} is replaced and reloaded for each trial, and put back after it\n"
            ),
        };
        if let Ok(options) = Options::of_arm(&own.settings(0)) {
            text +=
                "             Every switch and adapter of the subnet gets these, as for the first values:\n";
            text.extend(options.text().lines().map(|line| format!("{:14} {}\n", "", shortened(line, 110))));
        }
    }
    let load = own.script.as_ref().map_or(
        format!("{}, in windows of {}", own.load_name(), show_duration(plan.phases.steady)),
        |script| {
            format!("{} on {}, for up to {}", script.name, plan.nodes[0], show_duration(own.script_timeout))
        },
    );
    let arms = arms.map_or("A guided search, and then its finalists".into(), |arms| count(arms, "arm"));
    text += &format!("Workload:    {load}\n\n{arms} and the control, in {}.\n", count(trials, "trial"));
    text += &match sweep.obstacle() {
        Some(why) => format!("It could not run: {why}.\n"),
        None if own.script.is_some() => {
            format!("Each takes the script's time, and {} to settle.\n", show_duration(own.settle))
        }
        None => format!("About {} in all.\n", show_duration(estimate)),
    };
    if own.script.is_none() && plan.deadline_s.is_some_and(|deadline_s| deadline_s < estimate.as_secs_f64()) {
        text += "The deadline will cut it short.\n";
    }
    Ok(text + consent(plan) + assumption + "\n")
}
