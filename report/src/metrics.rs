//! A standing coordinator's state in Prometheus's text format. What was not measured has no series.

use std::collections::BTreeMap;

use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::{FabricFault, FleetState, LastRun, Load, Presence, RunState, RunSummary};
use fleetramp_model::text::one_line;
pub use prometheus::{Error, TEXT_FORMAT};
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use crate::listings::short_hash;

struct Gauges(Registry);

impl Gauges {
    fn add<const N: usize>(
        &self,
        (name, help): (&str, &str),
        labels: [&str; N],
        series: impl IntoIterator<Item = ([String; N], f64)>,
    ) -> Result<(), Error> {
        let gauge = GaugeVec::new(Opts::new(name, help).namespace("fleetramp"), &labels)?;
        for (values, value) in series {
            gauge.get_metric_with_label_values(&values.map(|value| one_line(&value)))?.set(value);
        }
        self.0.register(Box::new(gauge))
    }
}

fn unix_time_s(utc: &str) -> Option<f64> {
    Some(utc.parse::<jiff::Timestamp>().ok()?.as_second() as f64)
}

pub fn render(fleet: &FleetState, open: &[RunSummary], last: &[LastRun]) -> Result<String, Error> {
    let gauges = Gauges(Registry::new());
    gauges.add(
        ("build_info", "The coordinator's version."),
        ["version"],
        [([env!("CARGO_PKG_VERSION").into()], 1.0)],
    )?;
    of_workers(&gauges, fleet)?;
    of_verdicts(&gauges, fleet)?;
    of_the_fabric(&gauges, fleet)?;
    of_histories(&gauges, fleet)?;
    of_open_runs(&gauges, open)?;
    of_last_runs(&gauges, last)?;
    TextEncoder::new().encode_to_string(&gauges.0.gather())
}

fn of_workers(gauges: &Gauges, fleet: &FleetState) -> Result<(), Error> {
    let mut by_state: BTreeMap<_, f64> =
        Presence::ALL.iter().map(|state| ([state.to_string(), false.to_string()], 0.0)).collect();
    let mut by_hash = BTreeMap::new();
    for node in &fleet.nodes {
        *by_state.entry([node.presence.to_string(), node.simulated.to_string()]).or_default() += 1.0;
        for hash in node.env_hash.iter().filter(|_| node.presence != Presence::Away) {
            *by_hash.entry([short_hash(hash), node.simulated.to_string()]).or_default() += 1.0;
        }
    }
    gauges.add(("workers", "Workers by what they are doing."), ["state", "simulated"], by_state)?;
    gauges.add(
        ("environment_workers", "Connected workers by env_hash."),
        ["env_hash", "simulated"],
        by_hash,
    )?;
    let connected = fleet.nodes.iter().map(|node| {
        ([node.name.to_string(), node.simulated.to_string()], f64::from(node.presence != Presence::Away))
    });
    gauges.add(
        ("worker_connected", "Whether the node's worker is connected."),
        ["node", "simulated"],
        connected,
    )?;
    let unrestored = fleet.unrestored.iter().map(|node| ([node.to_string()], 1.0));
    gauges.add(
        ("node_setting_in_doubt", "1 for a node on which a run may have left a setting changed."),
        ["node"],
        unrestored,
    )?;
    let expiring =
        fleet.nodes.iter().filter(|node| node.warning.is_some()).map(|node| ([node.name.to_string()], 1.0));
    gauges.add(
        ("worker_certificate_expiring", "1 for a worker that connected in its certificate's last 30 days."),
        ["node"],
        expiring,
    )
}

fn of_verdicts(gauges: &Gauges, fleet: &FleetState) -> Result<(), Error> {
    let verdicts =
        || fleet.nodes.iter().filter_map(|node| Some((node.name.to_string(), node.verdict.as_ref()?)));
    let statuses =
        verdicts().map(|(node, last)| ([node, last.status.to_string(), last.simulated.to_string()], 1.0));
    gauges.add(
        ("node_status", "1 for the status of the node's last verdict."),
        ["node", "status", "simulated"],
        statuses,
    )?;
    let codes = verdicts().flat_map(|(node, last)| {
        last.codes.iter().map(move |code| ([node.clone(), code.clone(), last.simulated.to_string()], 1.0))
    });
    gauges.add(
        ("node_finding", "1 for each finding against the node in its last verdict."),
        ["node", "code", "simulated"],
        codes,
    )?;
    let times = verdicts().filter_map(|(node, last)| {
        Some(([node, last.simulated.to_string()], unix_time_s(&last.run_at_utc)?))
    });
    gauges.add(
        ("node_verdict_timestamp_seconds", "When the run of the node's last verdict began."),
        ["node", "simulated"],
        times,
    )?;
    let figures = [
        (Load::Compute, ("node_flops_per_second", "The node's slowest device in its last verdict.")),
        (
            Load::Inside,
            ("node_busbw_bytes_per_second", "The collective inside the node in its last verdict."),
        ),
        (Load::Between, ("node_pair_busbw_bytes_per_second", "The node's slowest rail in its last verdict.")),
    ];
    figures.into_iter().try_for_each(|(load, about)| {
        let series = verdicts().filter_map(|(node, last)| {
            last.figure(load)
                .map(|(workload, figure)| ([node, workload.into(), last.simulated.to_string()], figure))
        });
        gauges.add(about, ["node", "workload", "simulated"], series)
    })
}

fn of_the_fabric(gauges: &Gauges, fleet: &FleetState) -> Result<(), Error> {
    let labels = ["kind", "leaf", "code", "simulated"];
    let of = |fault: &FabricFault| {
        [fault.kind.to_string(), fault.name.clone(), fault.code.to_string(), fault.simulated.to_string()]
    };
    gauges.add(
        ("fabric_fault", "1 for a switch or an uplink that is at fault, until a run clears it."),
        labels,
        fleet.fabric_faults.iter().map(|fault| (of(fault), 1.0)),
    )?;
    gauges.add(
        ("fabric_fault_timestamp_seconds", "When the last run that found it began."),
        labels,
        fleet.fabric_faults.iter().filter_map(|fault| Some((of(fault), unix_time_s(&fault.run_at_utc)?))),
    )
}

fn of_histories(gauges: &Gauges, fleet: &FleetState) -> Result<(), Error> {
    let flags = || {
        fleet.flagged.iter().flat_map(|node| {
            node.flags.iter().map(move |flag| {
                (
                    [
                        node.name.to_string(),
                        flag.part.clone(),
                        flag.kind.to_string(),
                        node.simulated.to_string(),
                    ],
                    flag,
                )
            })
        })
    };
    let labels = ["node", "part", "kind", "simulated"];
    gauges.add(
        ("part_flag", "1 for a part that its history flags: repeat_offender, drift, step or failed_once."),
        labels,
        flags().map(|(of, _)| (of, 1.0)),
    )?;
    gauges.add(
        ("part_loss_ratio", "The share of its speed that a part has lost by a drift or a step."),
        labels,
        flags().filter_map(|(of, flag)| Some((of, flag.loss_pct? / 100.0))),
    )
}

fn of_open_runs(gauges: &Gauges, open: &[RunSummary]) -> Result<(), Error> {
    let counts = [RunState::Queued, RunState::Running]
        .map(|state| ([state.to_string()], open.iter().filter(|run| run.state == state).count() as f64));
    gauges.add(("runs", "Open runs by their state."), ["state"], counts)?;
    let left = open.iter().filter_map(|run| {
        Some((
            [run.ramp_run_id.to_string(), run.kind.to_string(), run.simulated.to_string()],
            run.time_left_s?,
        ))
    });
    gauges.add(
        ("run_time_left_seconds", "An estimate for each running run."),
        ["ramp_run_id", "kind", "simulated"],
        left,
    )
}

fn of_last_runs(gauges: &Gauges, last: &[LastRun]) -> Result<(), Error> {
    let of = |run: &LastRun| [run.summary.kind.to_string(), run.summary.simulated.to_string()];
    let with = |run: &LastRun, word: &str| {
        let [kind, simulated] = of(run);
        [kind, simulated, word.to_owned()]
    };
    let statuses = last.iter().flat_map(|run| {
        Status::ALL.iter().map(move |&status| {
            (with(run, status.word()), f64::from(run.summary.overall_status == Some(status)))
        })
    });
    gauges.add(
        ("last_run_status", "1 for the status of the last finished run of a kind."),
        ["kind", "simulated", "status"],
        statuses,
    )?;
    let codes = last.iter().flat_map(|run| run.codes.iter().map(move |code| (with(run, code), 1.0)));
    gauges.add(
        ("last_run_finding", "1 for each code among that run's findings."),
        ["kind", "simulated", "code"],
        codes,
    )?;
    let times = last.iter().filter_map(|run| Some((of(run), unix_time_s(&run.summary.run_at_utc)?)));
    gauges.add(("last_run_timestamp_seconds", "When that run began."), ["kind", "simulated"], times)?;
    let scores = last.iter().filter_map(|run| Some((of(run), run.summary.scalability_score? / 100.0)));
    gauges.add(
        ("last_run_scalability_ratio", "That run's scalability score, from 0 to 1."),
        ["kind", "simulated"],
        scores,
    )
}
