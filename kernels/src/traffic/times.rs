//! The times of many iterations, in bounded memory.

use fleetramp_model::outcome::SizePoint;

const MOST_KEPT_TIMES: usize = 1 << 16;

/// A long series keeps every second time, then every fourth, and so on.
#[derive(Default)]
pub(crate) struct Times {
    kept_ns: Vec<u64>,
    halvings: u32,
    pub count: u64,
    total_ns: u128,
    fastest_ns: Option<u64>,
}

impl Times {
    pub(crate) fn record(&mut self, ns: u64) {
        if self.kept_ns.len() == MOST_KEPT_TIMES {
            self.kept_ns = self.kept_ns.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
        if self.count.trailing_zeros() >= self.halvings {
            self.kept_ns.push(ns);
        }
        self.count += 1;
        self.total_ns += u128::from(ns);
        self.fastest_ns = Some(self.fastest_ns.map_or(ns, |fastest| fastest.min(ns)));
    }

    pub(crate) fn into_point(mut self, size_bytes: u64) -> SizePoint {
        self.kept_ns.sort_unstable();
        let seconds = |ns: u64| ns.max(1) as f64 / 1e9;
        let at = |index: usize| seconds(self.kept_ns[index]);
        SizePoint {
            size_bytes,
            iterations: self.count,
            median_s: at((self.kept_ns.len() - 1) / 2).midpoint(at(self.kept_ns.len() / 2)),
            mean_s: seconds((self.total_ns / u128::from(self.count)) as u64),
            p99_s: at((99 * self.kept_ns.len()).div_ceil(100) - 1),
            fastest_s: seconds(self.fastest_ns.unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_its_median_in_bounded_memory() {
        let mut times = Times::default();
        for ns in (1..=1_000_000).rev() {
            times.record(ns);
        }
        assert!(times.kept_ns.len() <= MOST_KEPT_TIMES);
        let point = times.into_point(4);
        assert_eq!((point.iterations, point.mean_s, point.fastest_s), (1_000_000, 500e-6, 1e-9));
        assert!(
            (point.median_s / 500e-6 - 1.0).abs() < 1e-3 && (point.p99_s / 990e-6 - 1.0).abs() < 1e-3,
            "{point:?}"
        );
    }
}
