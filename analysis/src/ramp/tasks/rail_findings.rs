//! What a screen shows of whole rails and of the spines. Where every pair is slow alike, no pair stands out.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::units::show_bandwidth;

use crate::evidence::Findings;
use crate::fleet::{Class, Fleet};
use crate::judge::Judge;
use crate::links::{crossing_share, pair_link_share_pct};
use crate::locate::RailScreen;
use crate::ramp::pair_log::PairReference;
use crate::scores::percent;

/// Warns of each rail whose healthy pairs are far under the link's rate, and of each that is far slower than
/// the best rail. Each screen comes with the busbw of its healthy pairs.
pub(super) fn report_slow_rails(
    fleet: &Fleet,
    class: &Class,
    rails: &[(&RailScreen, f64)],
    findings: &mut Findings,
) {
    let judge = Judge::of(&fleet.plan);
    for &(screen, busbw) in rails {
        if let Some(share) = pair_link_share_pct(fleet, class, screen.rail, screen.pairs[0], busbw)
            && judge.is_under_ceiling(share)
        {
            let message = format!(
                "On {}, even a healthy pair reaches only {share:.0}% of the link's rate.",
                port_name(screen)
            );
            findings.note_for_run(Status::Warn, Code::BelowCeiling, &message);
        }
    }
    let Some(&(best, best_busbw)) = rails.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { return };
    for &(screen, busbw) in rails {
        if percent(busbw, best_busbw).is_some_and(|share| judge.has_sagged(share)) {
            let message = format!(
                "{} is slow on all nodes: {} against {} on {}. Look at its switches, or leave it out if \
                 it is a storage port.",
                port_name(screen),
                show_bandwidth(busbw),
                show_bandwidth(best_busbw),
                port_name(best)
            );
            findings.note_for_run(Status::Warn, Code::SlowRail, &message);
        }
    }
}

/// Says how much slower pairs across leaves are than neighbours, if they are. Many fabrics are built that
/// way, so it is a warning only beyond what any usual design would lose.
pub(super) fn report_spine_loss(
    fleet: &Fleet,
    class: &Class,
    busbw_across: f64,
    neighbours: Option<PairReference>,
    findings: &mut Findings,
) {
    let judge = Judge::of(&fleet.plan);
    let share = neighbours
        .and_then(|neighbours| percent(busbw_across * crossing_share(fleet, class, 2), neighbours.busbw));
    if let Some(share) = share
        && judge.is_under_knee(share)
    {
        let message = format!(
            "With every node paired across leaves at once, a pair gets {}, {share:.0}% of what neighbours \
             get. That is as designed only if the spines are oversubscribed by that much.",
            show_bandwidth(busbw_across)
        );
        let status = if judge.is_beyond_usual_oversubscription(share) { Status::Warn } else { Status::Pass };
        findings.note_for_run(status, Code::SpineLoss, &message);
    }
}

fn port_name<'a>(screen: &RailScreen<'a>) -> &'a str {
    screen.pairs[0].trial.ranks[0].rail.as_deref().unwrap_or_default()
}
