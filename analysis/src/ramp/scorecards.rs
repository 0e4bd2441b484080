//! Each device's and each node's own results.

use std::collections::{BTreeMap, HashMap};

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::inventory::Device;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::Stage;
use fleetramp_model::scorecard::{DeviceResult, Interconnect, NodeResult, PrecisionDetail, Series};
use fleetramp_model::telemetry::{PhaseTelemetry, Sample};
use fleetramp_model::units::{show_bandwidth, show_flops};
use fleetramp_model::workload::Precision;

use super::Ramp;
use super::record::StepRecord;
use crate::ledger::Ledger;
use crate::peak;
use crate::reading::{Observed, Reading};
use crate::scores::{Window, Windows, percent, scorecard};
use crate::stats::Reference;
use crate::strategy::RunInfo;

const MOST_SERIES_POINTS: usize = 40;

impl Ramp {
    /// The step in which the class's nodes had all their devices loaded: the last of the node stage,
    /// or the one step of a plan that has no node stage.
    pub(super) fn full_step(&self, class: usize) -> Option<&StepRecord> {
        let own = || self.steps.iter().filter(move |step| step.class == class);
        own().rfind(|step| step.stage == Stage::Node).or(own().next())
    }

    /// Each node's collective over all its devices.
    fn interconnects(&self, class: usize) -> HashMap<&NodeName, &Observed> {
        let traffic = self
            .full_step(class)
            .into_iter()
            .filter(|step| step.stage == Stage::Node)
            .flat_map(|step| &step.traffic);
        traffic.map(|observed| (&observed.trial.ranks[0].node, observed)).collect()
    }

    /// Their statuses are left for when the ledger is closed.
    pub(super) fn device_results(&self, ledger: &mut Ledger) -> Vec<DeviceResult> {
        let mut results = Vec::new();
        for (index, class) in self.fleet.classes.iter().enumerate() {
            let (interconnects, first) = (self.interconnects(index), results.len());
            for node in &class.nodes {
                let busbw = interconnects.get(node).and_then(|observed| observed.figure());
                results.extend(
                    (0..class.devices as u32).map(|device| self.device_result(index, node, device, busbw)),
                );
            }
            self.hold_against_ceilings(&results[first..], ledger);
            self.compare_copies(&results[first..], ledger);
            self.weigh_the_draw(index, &mut results[first..], ledger);
        }
        results
    }

    fn device_result(&self, class: usize, node: &NodeName, index: u32, busbw: Option<f64>) -> DeviceResult {
        let (device, key, none) =
            (&self.fleet.inventory(node).devices[index as usize], (node.clone(), index), BTreeMap::new());
        let [solo, loaded] = [self.solo(class), self.full_step(class)]
            .map(|step| step.and_then(|step| step.compute.get(&key)).unwrap_or(&none));
        let scored = if loaded.is_empty() { solo } else { loaded };
        let in_turn = || {
            Precision::IN_TURN.into_iter().filter_map(|precision| Some((precision, scored.get(&precision)?)))
        };
        let throughputs = |windows: &Windows| {
            windows.iter().map(|(&precision, window)| (precision, window.figures.flops_per_s)).collect()
        };
        let (gpu, health) = (device.gpu.as_ref(), self.ledger.health.get(&key).cloned().unwrap_or_default());
        let mut precisions = Vec::with_capacity(scored.len());
        precisions.extend(in_turn().map(|(precision, window)| detail(device, precision, window)));
        DeviceResult {
            node: node.clone(),
            index,
            driver_index: gpu.and_then(|gpu| gpu.index),
            kind: device.kind,
            model: device.model.clone(),
            cores: device.cores.clone(),
            uuid: gpu.map(|gpu| gpu.uuid.clone()),
            serial: gpu.and_then(|gpu| gpu.serial.clone()),
            bus_id: gpu.map(|gpu| gpu.bus_id.clone()),
            gpu: gpu.cloned(),
            locked_clock_mhz: health.held_clock.and(self.fleet.plan.locked_clock_mhz()),
            status: Status::Inconclusive,
            degradation_reasons: Vec::new(),
            notes: (loaded.is_empty() && !solo.is_empty())
                .then(|| "Its scores are from when it ran alone.".into())
                .into_iter()
                .collect(),
            scores: scorecard(scored, gpu.map(|gpu| gpu.sm_count), busbw),
            solo_flops_per_s: throughputs(solo),
            loaded_flops_per_s: throughputs(loaded),
            precisions,
            unsupported_precisions: Precision::ALL
                .iter()
                .copied()
                .filter(|&precision| !device.supports(precision))
                .collect(),
            memory_bytes_per_s: health.memory_bytes_per_s,
            host_to_device_bytes_per_s: health.host_to_device_bytes_per_s,
            errors: health.errors,
            xids: health.xids.into_iter().collect(),
            series: in_turn().next().map(|(_, window)| series(window)).unwrap_or_default(),
        }
    }

    /// Relative figures pass a fleet that is slow all over. int8 is left out, since cuBLASLt does not
    /// reach for the fastest instructions of every card.
    fn hold_against_ceilings(&self, devices: &[DeviceResult], ledger: &mut Ledger) {
        for device in devices {
            for detail in device.precisions.iter().filter(|detail| detail.precision != Precision::Int8) {
                if let Some(pct) =
                    detail.peak_share_pct.filter(|&pct| pct < self.fleet.plan.thresholds.ceiling_pct)
                {
                    let (figure, precision) = (show_flops(detail.flops_per_s), detail.precision);
                    let what = format!(
                        "reached {figure} in {precision}, only {pct:.0}% of its peak at the clock that it ran at"
                    );
                    ledger.raise(&device.node, device.index, Status::Warn, Code::BelowCeiling, what);
                }
            }
        }
    }

    /// These are not retested, so they only warn, and by the best of all a GPU's trials. The host's
    /// side of a copy depends on the slot and on the cores, and gets the wide margin.
    fn compare_copies(&self, devices: &[DeviceResult], ledger: &mut Ledger) {
        type Rate = fn(&DeviceResult) -> Option<f64>;
        let marks = &self.fleet.plan.thresholds;
        let copies: [(&str, Rate, f64); 2] = [
            ("inside its memory", |device| device.memory_bytes_per_s, marks.least_effect_pct),
            ("from the host", |device| device.host_to_device_bytes_per_s, marks.cpu_least_effect_pct),
        ];
        for (path, rate, least_effect_pct) in copies {
            let like = || devices.iter().filter(|device| device.model == devices[0].model);
            let Some(peers) = Reference::of(&like().filter_map(rate).collect::<Vec<_>>()) else { continue };
            for device in like() {
                if let Some(own) = rate(device).filter(|&own| peers.finds_slow(own, least_effect_pct)) {
                    let what = format!(
                        "copies {path} at {}, against its peers' {}",
                        show_bandwidth(own),
                        show_bandwidth(peers.value)
                    );
                    ledger.raise(&device.node, device.index, Status::Warn, Code::SlowCopy, what);
                }
            }
        }
    }

    /// In the order that the user listed them.
    pub(super) fn node_results(&self, run: &RunInfo, ledger: &Ledger) -> Vec<NodeResult> {
        let last_steps: HashMap<_, _> = (1..)
            .zip(&self.steps)
            .flat_map(|(number, step)| step.members.iter().map(move |node| (node, number)))
            .collect();
        let unmeasured = |name: &NodeName| NodeResult {
            ramp_step: last_steps.get(name).copied(),
            ..ledger.node_result(&self.fleet, run, name)
        };
        let mut results = HashMap::new();
        for (index, class) in self.fleet.classes.iter().enumerate() {
            let full = self.full_step(index).filter(|step| step.stage == Stage::Node && !step.is_solo());
            let interconnects = self.interconnects(index);
            for node in &class.nodes {
                let result = NodeResult {
                    class: Some(class.name.clone()),
                    backend: class.traffic().map(|traffic| traffic.backend),
                    scalability_score: full
                        .and_then(|step| self.node_efficiency(step, node))
                        .map(|pct| pct.min(100.0)),
                    busbw_bytes_per_s: interconnects.get(node).and_then(|observed| observed.figure()),
                    interconnect: interconnects.get(node).and_then(|observed| interconnect(observed)),
                    ..unmeasured(node)
                };
                results.insert(node, result);
            }
        }
        self.fleet
            .plan
            .nodes
            .iter()
            .map(|node| results.remove(node).unwrap_or_else(|| unmeasured(node)))
            .collect()
    }
}

fn detail(device: &Device, precision: Precision, Window { figures, telemetry }: &Window) -> PrecisionDetail {
    let clock = telemetry.as_ref().and_then(|window| window.sm_clock_mhz);
    let peak = clock.and_then(|clock| peak::flops_per_s(device, precision, clock.mean));
    PrecisionDetail {
        precision,
        flops_per_s: figures.flops_per_s,
        fastest_flops_per_s: figures.fastest_flops_per_s,
        peak_share_pct: peak.and_then(|peak| percent(figures.flops_per_s, peak)),
        verified_products: figures.verified_products,
        burn: figures.burn.as_deref().cloned(),
        telemetry: telemetry
            .as_deref()
            .map(|window| PhaseTelemetry { samples: Vec::new(), ..window.clone() }),
    }
}

fn series(window: &Window) -> Series {
    let samples = window.telemetry.as_ref().map_or(&[][..], |window| &window.samples);
    let of = |value: fn(&Sample) -> Option<f64>| {
        samples.iter().step_by(samples.len().div_ceil(MOST_SERIES_POINTS).max(1)).filter_map(value).collect()
    };
    Series {
        flops_per_s: window.figures.slices_flops_per_s.clone(),
        power_w: of(Sample::power_w),
        temperature_c: of(|sample| sample.temperature_c.map(f64::from)),
        sm_clock_mhz: of(|sample| sample.sm_clock_mhz.map(f64::from)),
    }
}

fn interconnect(observed: &Observed) -> Option<Interconnect> {
    let Reading::Traffic(figures) = &observed.reading else { return None };
    let (point, collective) = (figures.points.last()?, observed.trial.workload.traffic()?.collective);
    let [mean, peak] = [point.mean_s, point.fastest_s].map(|time| point.size_bytes as f64 / time);
    let factor = collective.bus_factor(observed.trial.ranks.len());
    Some(Interconnect {
        collective,
        size_bytes: point.size_bytes,
        iterations: point.iterations,
        mean_algbw_bytes_per_s: mean,
        peak_algbw_bytes_per_s: peak,
        mean_busbw_bytes_per_s: mean * factor,
        peak_busbw_bytes_per_s: peak * factor,
        transports: figures.transports.clone(),
    })
}
