//! How far a figure may fall under what is published of its model. Sites, libraries and benchmarks differ, so
//! these margins are far wider than those among peers.

use fleetramp_model::finding::Status;
use fleetramp_model::measurement::Bottleneck;

use super::confirmation::Consequence;

const WARN_UNDER_PCT: f64 = 85.0;
const FAIL_UNDER_PCT: f64 = 60.0;

/// Returns the status of a part whose best figure is this share of what healthy hardware gives.
pub(crate) fn status(share_pct: f64, bottleneck: Bottleneck) -> Status {
    if share_pct >= WARN_UNDER_PCT {
        Status::Pass
    } else if share_pct < FAIL_UNDER_PCT && Consequence::of(bottleneck) == Consequence::Fail {
        Status::Fail
    } else {
        Status::Warn
    }
}
