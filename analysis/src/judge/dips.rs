//! A collective is scored at one message size, which would hide a collapse at another.

use fleetramp_model::result::SizeResult;

/// A library changes its protocol and algorithm with the size, so a healthy curve has shallower dips than this.
const DIP_UNDER_SHARE: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Dip {
    pub at: SizeResult,
    /// This is the best busbw of the smaller sizes, or of the larger ones if that is less.
    pub expected: f64,
}

impl Dip {
    pub(crate) fn share(&self) -> f64 {
        self.at.busbw_bytes_per_s / self.expected
    }
}

/// Returns every dip. The largest size has nothing above it, so it counts only if `largest_counts`. In the host's
/// memory it is often slower than the sizes that fit in a cache.
pub(crate) fn all(sizes: &[SizeResult], largest_counts: bool) -> impl Iterator<Item = Dip> {
    let best = |sizes: &[SizeResult]| sizes.iter().map(|size| size.busbw_bytes_per_s).reduce(f64::max);
    let dips = sizes.iter().enumerate().filter_map(move |(place, &at)| {
        let before = best(&sizes[..place])?;
        let after = best(&sizes[place + 1..]).or(largest_counts.then_some(before))?;
        Some(Dip { at, expected: after.min(before) })
    });
    dips.filter(|dip| dip.share() < DIP_UNDER_SHARE)
}

pub(crate) fn deepest(sizes: &[SizeResult], largest_counts: bool) -> Option<Dip> {
    all(sizes, largest_counts).min_by(|a, b| a.share().total_cmp(&b.share()))
}
