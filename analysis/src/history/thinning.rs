//! Which of a node's samples to give up, once it has too many.

use std::collections::HashMap;

/// A node keeps this many samples, which is two and a half years of weekly runs.
pub const MOST_SAMPLES: usize = 128;

/// What the choice goes by.
#[derive(Debug, Clone)]
pub struct SampleMark {
    pub unix_time_s: i64,
    pub kind: String,
    pub has_failed: bool,
}

/// Returns the position of the sample that tells least. The oldest comes first in `marks`, and there are at least
/// three.
///
/// It is one of the commonest kind of run, so that a check before every job does not push the weekly ramps out. Among
/// those it is the one whose neighbours are closest for its age, so that recent runs stay dense and old ones get
/// sparse. A failure goes only if the failures are most of that kind's samples.
pub fn least_telling(marks: &[SampleMark]) -> usize {
    let mut by_kind: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, mark) in marks.iter().enumerate() {
        by_kind.entry(&mark.kind).or_default().push(position);
    }
    let Some(commonest) = by_kind.into_values().max_by_key(|positions| (positions.len(), positions[0]))
    else {
        return 0;
    };
    let spares_failures =
        2 * commonest.iter().filter(|&&position| marks[position].has_failed).count() <= commonest.len();
    let newest_s = marks[marks.len() - 1].unix_time_s;
    let worth = |around: &[usize]| {
        let [before, own, after] = [0, 1, 2].map(|place| &marks[around[place]]);
        let gap_for_its_age =
            (after.unix_time_s - before.unix_time_s) as f64 / (newest_s - own.unix_time_s + 1) as f64;
        (own.has_failed && spares_failures, gap_for_its_age.to_bits())
    };
    commonest.windows(3).min_by_key(|around| worth(around)).map_or(commonest[0], |around| around[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_hourly_checks_leaves_the_weekly_ramps_an_old_failure_and_the_latest_hours() {
        let mut marks = Vec::new();
        for hour in 0..52 * 168 {
            let kind = if hour % 168 == 0 { "ramp" } else { "check" };
            marks.push(SampleMark { unix_time_s: 3600 * hour, kind: kind.into(), has_failed: hour == 500 });
            if marks.len() > MOST_SAMPLES {
                marks.remove(least_telling(&marks));
            }
        }
        let hours: Vec<_> = marks.iter().map(|mark| mark.unix_time_s / 3600).collect();
        assert_eq!(marks.iter().filter(|mark| mark.kind == "ramp").count(), 52);
        assert!(hours.contains(&500) && hours.ends_with(&[8732, 8733, 8734, 8735]), "{hours:?}");
    }
}
