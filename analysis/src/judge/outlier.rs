//! Whether a sensor's reading is out of line with those of like parts, when the load is not ours.

use fleetramp_model::metric::ERROR_COUNTERS;
use fleetramp_model::stats::{median, median_absolute_deviation};

/// An outlier is this many median absolute deviations from the median, or about 3.4 standard deviations.
const LEAST_DEVIATIONS: f64 = 5.0;
/// Fewer readings than this say nothing of their own noise.
const LEAST_READINGS_FOR_NOISE: usize = 5;

/// What a passive look reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reading {
    SmClock,
    CpuClock,
    LinkRate,
    Utilization,
    Temperature,
    Throttling,
    Xids,
    /// This is the growth of one of a port's counters.
    PortCounter(String),
}

impl Reading {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::SmClock => "sm_clock_mhz",
            Self::CpuClock => "cpu_clock_mhz",
            Self::LinkRate => "rate_bits_per_s",
            Self::Utilization => "utilization_pct",
            Self::Temperature => "temperature_c",
            Self::Throttling => "throttled_pct",
            Self::Xids => "xids",
            Self::PortCounter(name) => name,
        }
    }

    /// Returns the least difference from the median that is odd. It is negative where a low value is bad.
    fn margin(&self, median: f64) -> f64 {
        match self {
            Self::SmClock | Self::LinkRate => -0.05 * median,
            Self::CpuClock => -0.15 * median,
            Self::Utilization => -25.0,
            Self::Temperature => 12.0,
            Self::Throttling => 2.0,
            Self::Xids => 1.0,
            Self::PortCounter(name) if ERROR_COUNTERS.contains(&name.as_str()) => 1.0,
            // Any busy port counts some congestion.
            Self::PortCounter(_) => (4.0 * median).max(100.0),
        }
    }
}

/// The range of values that is usual among like parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct UsualRange {
    pub median: f64,
    /// The range ends this far from the median, on the bad side.
    reach: f64,
}

impl UsualRange {
    pub(crate) fn of(reading: &Reading, values: &[f64]) -> Option<Self> {
        let median = median(values)?;
        let noise =
            if values.len() >= LEAST_READINGS_FOR_NOISE { median_absolute_deviation(values)? } else { 0.0 };
        let margin = reading.margin(median);
        Some(Self { median, reach: margin.abs().max(LEAST_DEVIATIONS * noise).copysign(margin) })
    }

    /// Scores a value that is outside the range. The score is 1 at the edge, and one more for each doubling
    /// of the distance. On a linear scale, any counter would outrank any clock.
    pub(crate) fn outlier_score(self, value: f64) -> Option<f64> {
        let distance = (value - self.median) / self.reach;
        (distance >= 1.0 && distance.is_finite()).then(|| 1.0 + distance.log2())
    }
}
