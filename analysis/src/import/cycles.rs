//! Under `-N`, a run repeats its sizes. It is scored by their mean, which would hide a few slow cycles.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetramp_formats::nccl_tests::Row;
use fleetramp_model::finding::Code;
use fleetramp_model::measurement::Bottleneck;
use fleetramp_model::result::RunResult;
use fleetramp_model::units::{show_bandwidth, show_size};

use super::blame::is_blamed;
use super::gaps::LARGE_BYTES;
use super::log_series::Series;
use super::outliers::leave_unresolved;
use crate::judge::{Judge, Reference};

/// These are one run's figures at its largest size, all of one type and operation.
pub(super) struct Cycles {
    file: Arc<str>,
    size_bytes: u64,
    busbws: Vec<f64>,
    slowest: f64,
    /// This is the slowest figure over the usual one.
    share: f64,
}

impl Cycles {
    /// Small messages are left out, since their times vary on a healthy fabric too.
    pub(super) fn of_run(file: &Arc<str>, rows: &[Row]) -> Option<Self> {
        let size_bytes = rows.iter().map(|row| row.size_bytes).max().filter(|&size| size >= LARGE_BYTES)?;
        let mut by_variant: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in rows.iter().filter(|row| row.size_bytes == size_bytes && row.repeats == 1) {
            by_variant.entry(row.variant).or_default().push(row.busbw_bytes_per_s);
        }
        Self::least_steady(by_variant.into_values().filter(|own| own.len() > 1).filter_map(|busbws| {
            let usual = Reference::of(&busbws).map(|usual| usual.value).filter(|&usual| usual > 0.0)?;
            let slowest = busbws.iter().copied().reduce(f64::min)?;
            Some(Self { file: file.clone(), size_bytes, busbws, slowest, share: slowest / usual })
        }))
    }

    pub(super) fn least_steady(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.min_by(|a, b| a.share.total_cmp(&b.share))
    }
}

/// Writes one warning for the sets that had a slow cycle and have no culprit, and leaves them unresolved.
pub(super) fn warn_of_slow_cycles(result: &mut RunResult, series: &Series, class: &str) {
    let judge = Judge::of(&result.plan);
    let mut unsteady = Vec::new();
    for (set, cycles) in series.iter().filter_map(|(set, repeats)| Some((set, repeats.cycles.as_ref()?))) {
        if let Some(usual) =
            judge.outlier_among_repeats(cycles.slowest, cycles.busbws.len() as u64, &cycles.busbws)
            && !set.nodes.iter().any(|node| is_blamed(result, node))
        {
            unsteady.push((set, cycles, usual));
        }
    }
    let Some(&(set, cycles, usual)) = unsteady.iter().min_by(|a, b| a.1.share.total_cmp(&b.1.share)) else {
        return;
    };
    let threshold = judge.against(Reference { value: usual, noise: 0.0 }, Bottleneck::Dedicated);
    let message = format!(
        "{} of {} cycles of {class} on {} fell short at {}, down to {} against the usual {}, in {}. The fault may \
         come and go.",
        cycles.busbws.iter().filter(|&&busbw| threshold.is_slow(busbw)).count(),
        cycles.busbws.len(),
        set.name(),
        show_size(cycles.size_bytes),
        show_bandwidth(cycles.slowest),
        show_bandwidth(usual),
        cycles.file
    );
    leave_unresolved(result, Code::UnsteadyCycles, message, unsteady.iter().map(|(set, ..)| *set).collect());
}
