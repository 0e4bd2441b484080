//! Working out which collective a log of nccl-tests ran, since older versions do not print it.

use fleetramp_formats::nccl_tests::Run;
use fleetramp_model::name::BadName;
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::workload::Collective;

/// A log prints its bandwidths to 0.01 GB/s, so each may be off by this much.
pub(super) const ROUNDING_BYTES_PER_S: f64 = 0.0051e9;

/// Why a log cannot be put into a series.
#[derive(Debug, thiserror::Error)]
pub enum Unplaced {
    #[error("it does not say which collective it ran; give --collective")]
    Collective,
    #[error("its busbw is not that of {0} over {1} ranks; give the right --collective or --layout")]
    Factor(Collective, usize),
    #[error("it has no list of devices; give its size with --layout, such as 2x8 for 2 nodes of 8 GPUs")]
    Layout,
    #[error(
        "it shows {0} ranks, and not how many nodes they were on; give its size with --layout, such as 2x8 for 2 \
         nodes of 8 GPUs"
    )]
    NodeCount(usize),
    #[error(transparent)]
    Host(#[from] BadName),
}

/// Names the collective of a run. The log's own word counts first, then the user's, then the file's path, and
/// last the ratio of busbw to algbw. A name from the log or the user that contradicts that ratio is an error,
/// since the number of ranks may then be wrong.
pub(super) fn name_of(
    run: &Run,
    file: &str,
    ranks: usize,
    given: Option<Collective>,
) -> Result<String, Unplaced> {
    let fits = |collective: &Collective| fits_bandwidths(run, *collective, ranks);
    if let Some((name, _)) = run.name.as_deref().and_then(|name| name.split_once("_perf")) {
        return match name.parse() {
            Ok(collective) if !fits(&collective) => Err(Unplaced::Factor(collective, ranks)),
            Ok(_) | Err(_) => Ok(shortened(&one_line(name), 40)),
        };
    }
    let by_name = run.name.as_deref().and_then(named_in).or_else(|| file.rsplit('/').find_map(named_in));
    let by_ratio = || the_only(Collective::ALL.iter().copied().filter(fits));
    match given.or(by_name.filter(fits)).or_else(by_ratio) {
        Some(collective) if fits(&collective) => Ok(collective.to_string()),
        Some(collective) => Err(Unplaced::Factor(collective, ranks)),
        None => Err(Unplaced::Collective),
    }
}

/// Returns the collective that the text names, in any case and with or without separators, if it names
/// exactly one.
fn named_in(text: &str) -> Option<Collective> {
    let letters = text.to_ascii_lowercase().replace(['_', '-'], "");
    the_only(
        Collective::ALL
            .iter()
            .copied()
            .filter(|collective| letters.contains(&collective.word().replace('_', ""))),
    )
}

/// Says whether the log's busbw is its algbw times this collective's factor, to within the printed digits. It
/// goes by the fastest row, where rounding matters least. A run that was split into groups fits any
/// collective.
fn fits_bandwidths(run: &Run, collective: Collective, ranks: usize) -> bool {
    let fastest = run.rows.iter().max_by(|a, b| a.algbw_bytes_per_s.total_cmp(&b.algbw_bytes_per_s));
    let (Some(row), 1) = (fastest, run.groups) else { return true };
    let error = (row.algbw_bytes_per_s * collective.bus_factor(ranks) - row.busbw_bytes_per_s).abs();
    error <= 3.0 * ROUNDING_BYTES_PER_S + 1e-3 * row.busbw_bytes_per_s
}

/// Returns the item if there is exactly one.
pub(super) fn the_only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    if items.next().is_none() { Some(first) } else { None }
}
