//! A series is scored at one message size, which would hide a collapse at another.

use fleetramp_model::finding::Code;
use fleetramp_model::result::{RunResult, SizeResult, Step};
use fleetramp_model::units::{show_bandwidth, show_size};

use super::blame::is_blamed;
use super::gaps::LARGE_BYTES;
use super::log_series::Series;
use super::outliers::leave_unresolved;
use crate::judge::dips::{self, Dip};

/// Returns the deepest dip among the large sizes, over which busbw should only rise.
fn deepest(sizes: &[SizeResult]) -> Option<Dip> {
    dips::deepest(&sizes[sizes.partition_point(|size| size.size_bytes < LARGE_BYTES)..], true)
}

/// Writes one warning for the sets that have a dip and no culprit, and leaves them unresolved. `trials` is in
/// the order of the series, and has every size.
pub(super) fn warn_of_slow_sizes(result: &mut RunResult, series: &Series, trials: &[Step]) {
    let unblamed =
        series.keys().zip(trials).filter(|(set, _)| !set.nodes.iter().any(|node| is_blamed(result, node)));
    let dips: Vec<_> = unblamed.filter_map(|(set, trial)| Some((set, deepest(&trial.sizes)?))).collect();
    let Some((set, dip)) = dips.iter().min_by(|a, b| a.1.share().total_cmp(&b.1.share())) else { return };
    let message = format!(
        "{} on {} gave {} at {}, against {} at the sizes around it. Run it again. A dip that stays may come from \
         NCCL's tuning, and one that moves from a link that stalls.",
        trials[0].class,
        set.name(),
        show_bandwidth(dip.at.busbw_bytes_per_s),
        show_size(dip.at.size_bytes),
        show_bandwidth(dip.expected)
    );
    leave_unresolved(result, Code::SlowSize, message, dips.iter().map(|(set, _)| *set).collect());
}
