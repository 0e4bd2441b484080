//! The user's own limits. A limit that could not be checked is never taken as met.

use fleetramp_model::finding::{Code, Finding, Status};
use fleetramp_model::plan::Limits;
use fleetramp_model::units::show_bandwidth;

/// Says whether a figure misses a lower limit. The user chose the limit, so it gets no margin.
pub(crate) fn misses(figure: f64, limit: f64) -> bool {
    figure < limit
}

/// Returns the finding for a limit that has no figure to be checked against.
pub(crate) fn unchecked(flag: &str, why: &str) -> Finding {
    Finding::new(
        Status::Inconclusive,
        Code::LimitUnchecked,
        &format!("{flag} could not be checked: {why}."),
        Vec::new(),
    )
}

/// A figure of a series' last step, and the words that say what it is of.
pub(crate) struct NamedFigure {
    pub(crate) of: String,
    pub(crate) value: f64,
}

/// Checks a series' score against `--min-score`, and the busbw of the slowest trial of its last step against
/// `--min-busbw`. The findings name no node, since it is a whole set of nodes that misses such a limit.
pub(crate) fn check_last_step(
    limits: &Limits,
    score: Option<NamedFigure>,
    slowest_busbw: Option<NamedFigure>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    match (limits.min_score_pct, score) {
        (Some(limit), Some(NamedFigure { of, value })) if misses(value, limit) => {
            let message = format!("The scalability score of {of} is {value:.2}, under the limit of {limit}.");
            findings.push(Finding::new(Status::Fail, Code::BelowMinScore, &message, Vec::new()));
        }
        (Some(_), None) => findings.push(unchecked("--min-score", "the full size has no score")),
        (Some(_), Some(_)) | (None, _) => {}
    }
    match (limits.min_busbw_bytes_per_s, slowest_busbw) {
        (Some(limit), Some(NamedFigure { of, value })) if misses(value, limit) => {
            let (busbw, limit) = (show_bandwidth(value), show_bandwidth(limit));
            let message = format!("busbw on {of} is {busbw} at the last step, under the limit of {limit}.");
            findings.push(Finding::new(Status::Fail, Code::BelowMinBusbw, &message, Vec::new()));
        }
        (Some(_), None) => {
            findings.push(unchecked("--min-busbw", "no collective was measured at the full size"))
        }
        (Some(_), Some(_)) | (None, _) => {}
    }
    findings
}
