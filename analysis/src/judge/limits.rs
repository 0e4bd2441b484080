//! The user's own limits. A limit that could not be checked is never taken as met.

/// Says whether a figure misses a lower limit. The user chose the limit, so it gets no margin.
pub(crate) fn misses(figure: f64, limit: f64) -> bool {
    figure < limit
}
