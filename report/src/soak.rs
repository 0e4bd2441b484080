//! The soak in words, tables and `summary.txt`'s lines.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::metric;
use fleetramp_model::result::RunResult;
use fleetramp_model::soak::{Soak, SoakSeries};
use fleetramp_model::text::{count, shortened};
use fleetramp_model::units::{show_bandwidth, show_flops};

use crate::details::seconds;
use crate::tables::{Table, percent, shown};

pub(crate) const PREFACE: &str = "Start and lowest are means over a tenth of the soak, of at least 2 s and \
     at most a minute. The devices that kept the least of their start come first.";

const MOST_OF_A_HOST_LIST: usize = 60;
const MOST_DEVICES_LISTED: usize = 8;

/// Returns a sentence for each turn.
pub(crate) fn sentences(result: &RunResult) -> Vec<String> {
    result.soaks.iter().map(sentence).collect()
}

fn sentence(soak: &Soak) -> String {
    let mut parts = Vec::new();
    let mean = |name: &str, figure: Option<String>| figure.map(|figure| format!("{name} was {figure}"));
    parts.extend(match &soak.compute {
        Some(series) => Some(course("compute", series)),
        None => mean("compute", soak.compute_flops_per_s.map(show_flops)),
    });
    let fallen = fallen_devices(soak).count();
    parts.extend((fallen > 0).then(|| format!("{fallen} of {} fell", count(soak.devices.len(), "device"))));
    parts.extend(match &soak.traffic {
        Some(series) => Some(course("busbw", series)),
        None => mean("busbw", soak.busbw_bytes_per_s.map(show_bandwidth)),
    });
    let what = if parts.is_empty() { "nothing was measured".into() } else { parts.join("; ") };
    format!(
        "Soak of {} on {}: {what}.",
        seconds(soak.duration_s),
        shortened(&soak.nodes, MOST_OF_A_HOST_LIST)
    )
}

fn course(name: &str, series: &SoakSeries) -> String {
    let show = |figure| metric::show(&series.metric, figure);
    match (series.start.zip(series.lowest), series.fell_at_s) {
        (None, _) => format!("{name} was {}", show(series.mean)),
        (Some((start, lowest)), None) => {
            format!("{name} began at {}, and its lowest was {}", show(start), show(lowest))
        }
        (Some((start, lowest)), Some(at_s)) if at_s > 0.0 => {
            format!("{name} began at {}, and fell to {} after {}", show(start), show(lowest), seconds(at_s))
        }
        (Some((_, lowest)), Some(_)) => {
            format!("{name} was low from the start, and down to {}", show(lowest))
        }
    }
}

fn fallen_devices(soak: &Soak) -> impl Iterator<Item = &SoakSeries> {
    soak.devices.iter().filter(|device| device.fell_at_s.is_some())
}

/// Returns the devices that fell and then the others, each by the share of its start that it kept.
pub(crate) fn worst_devices(soak: &Soak) -> Vec<&SoakSeries> {
    let mut devices: Vec<_> = soak.devices.iter().collect();
    let kept_pct = |device: &SoakSeries| device.kept_pct().unwrap_or(100.0);
    devices.sort_by(|a, b| {
        b.fell_at_s.is_some().cmp(&a.fell_at_s.is_some()).then(kept_pct(a).total_cmp(&kept_pct(b)))
    });
    devices
}

/// Lists the traffic, the compute and the worst devices of each turn.
pub(crate) fn table(result: &RunResult) -> Table {
    let mut rows = Vec::new();
    for (turn, soak) in (1..).zip(&result.soaks) {
        let devices = worst_devices(soak).into_iter().take(MOST_DEVICES_LISTED);
        for series in soak.traffic.iter().chain(&soak.compute).chain(devices) {
            let show = |figure| shown(figure, |figure| metric::show(&series.metric, figure));
            rows.push(vec![
                format!("{turn}"),
                series.name.clone(),
                show(series.last_step),
                show(series.start),
                show(Some(series.mean)),
                show(series.lowest),
                shown(series.kept_pct(), percent),
                shown(series.fell_at_s, seconds),
            ]);
        }
    }
    Table {
        header: vec!["Turn", "Part", "Last step", "Start", "Mean", "Lowest", "Of start", "Fell after"],
        rows,
    }
}

pub(crate) fn has_fallen_traffic(result: &RunResult) -> bool {
    result.soaks.iter().flat_map(|soak| &soak.traffic).any(|series| series.fell_at_s.is_some())
}

/// Returns the keys and values of `summary.txt`.
pub(crate) fn summary(result: &RunResult) -> [(&'static str, String); 5] {
    let soaks = || result.soaks.iter();
    let least = |figure: fn(&Soak) -> Option<f64>, decimals| {
        crate::summary::number(soaks().filter_map(figure).reduce(f64::min), decimals)
    };
    [
        ("soak_result", outcome(result).into()),
        (
            "soak_duration_s",
            crate::summary::number(soaks().map(|soak| soak.duration_s).reduce(|a, b| a + b), 1),
        ),
        ("soak_lowest_busbw_bytes_per_s", least(|soak| soak.traffic.as_ref()?.lowest, 0)),
        ("soak_lowest_busbw_pct", least(|soak| soak.traffic.as_ref()?.kept_pct(), 1)),
        (
            "soak_lowest_device_pct",
            least(|soak| soak.devices.iter().filter_map(SoakSeries::kept_pct).reduce(f64::min), 1),
        ),
    ]
}

fn outcome(result: &RunResult) -> &'static str {
    let has_finding = |code| result.findings.iter().any(|own| own.code == code && own.status > Status::Pass);
    if result.soaks.is_empty() && result.plan.phases.soak.is_zero() {
        "not_requested"
    } else if has_finding(Code::SoakLoss) {
        "fell"
    } else if result.complete && !result.soaks.is_empty() && result.soaks.iter().all(|soak| soak.is_whole) {
        "held"
    } else {
        "incomplete"
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::finding::Finding;
    use fleetramp_model::plan::{Plan, Profile};
    use fleetramp_model::result::RunKind;

    use super::*;

    fn series(name: &str, metric: &str, start: f64, lowest: f64) -> SoakSeries {
        SoakSeries {
            name: name.into(),
            metric: metric.into(),
            slices: vec![start, lowest],
            mean: start.midpoint(lowest),
            start: Some(start),
            lowest: Some(lowest),
            last_step: None,
            fell_at_s: (lowest < start).then_some(30.0),
        }
    }

    /// A soak of a minute in which the traffic holds, and the second of two devices ends at this speed.
    fn soaked(flops_per_s: f64) -> RunResult {
        let plan = Plan::new(Profile::BurnIn, Vec::new(), 1);
        let mut result = RunResult::new(RunKind::Ramp, "run".parse().unwrap(), String::new(), plan);
        let device = |name, lowest| series(name, "flops_per_s", 4e12, lowest);
        result.soaks.push(Soak {
            nodes: "n[1-2]".into(),
            duration_s: 60.0,
            compute_flops_per_s: Some(8e12),
            busbw_bytes_per_s: Some(2e9),
            pace: None,
            is_whole: true,
            traffic: Some(series("traffic", "busbw_bytes_per_s", 2e9, 2e9)),
            compute: None,
            devices: vec![device("n1/gpu0", 4e12), device("n2/gpu0", flops_per_s)],
        });
        result
    }

    #[test]
    fn a_device_that_fell_is_in_every_report_and_is_not_held_against_the_interconnect() {
        let mut result = soaked(1e12);
        result.findings.push(Finding::new(Status::Fail, Code::SoakLoss, "It fell.", Vec::new()));
        let summary = crate::summary::render(&result);
        for line in ["soak_result=fell", "soak_lowest_busbw_pct=100.0", "soak_lowest_device_pct=25.0"] {
            assert!(summary.lines().any(|own| own == line), "{line}: {summary}");
        }
        assert!(!summary.contains("interconnect_status=fail"), "{summary}");
        assert!(crate::terminal::render(&result).contains("1 of 2 devices fell"));
        assert_eq!(table(&result).rows[1][1..2], ["n2/gpu0"]);
        let page = crate::html::run(&result);
        assert!(page.contains("fell after 30 s") && page.contains("median and range of 1 other device"));
    }

    #[test]
    fn a_soak_has_held_only_if_all_of_it_was_measured() {
        let mut result = soaked(4e12);
        assert_eq!(outcome(&result), "held");
        result.soaks[0].is_whole = false;
        assert_eq!(outcome(&result), "incomplete");
        result.soaks.clear();
        assert_eq!(outcome(&result), "incomplete");
        result.plan.phases = Profile::Quick.phases();
        assert_eq!(outcome(&result), "not_requested");
    }
}
