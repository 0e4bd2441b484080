//! Slurm and PBS print a length of time in the same form.

use std::time::Duration;

/// Parses `[days-][hours:]minutes:seconds`.
pub(crate) fn clock_time(text: &str) -> Option<Duration> {
    let (days, clock) = text.trim().split_once('-').unwrap_or(("0", text.trim()));
    let seconds =
        clock.split(':').try_fold(0u64, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?;
    Some(Duration::from_secs(seconds.checked_add(u64::from(days.parse::<u32>().ok()?) * 86_400)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_both_systems_print_them() {
        let seconds = ["4:05\n", "100:00:01", "2-01:00:00", "UNLIMITED", ""]
            .map(|text| clock_time(text).map(|time| time.as_secs()));
        assert_eq!(seconds, [Some(245), Some(360_001), Some(176_400), None, None]);
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["1-02:03:04", "59:59"], 2000, |text| _ = clock_time(text));
    }
}
