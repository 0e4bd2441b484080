//! The steady window as lines of bars.

use fleetramp_model::scorecard::DeviceResult;

use crate::tables::significant;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const WIDTH: usize = 40;
/// A line spans at least this share of its top, so that a steady figure's noise looks flat.
const LEAST_SPAN: f64 = 0.2;

pub(crate) fn section(devices: &[&DeviceResult]) -> String {
    let lines = devices.iter().flat_map(|device| {
        let series = &device.series;
        let tops: Vec<_> = series.flops_per_s.iter().map(|flops| flops / 1e12).collect();
        [
            ("TOPS", &tops),
            ("W", &series.power_w),
            ("°C", &series.temperature_c),
            ("MHz", &series.sm_clock_mhz),
        ]
        .map(|(unit, values)| line(values).map(|line| format!("{:6}{unit:5}{line}\n", device.label())))
    });
    let lines: String = lines.flatten().collect();
    if lines.is_empty() {
        return lines;
    }
    format!(
        "\n## The steady window\n\nOf the first precision, from left to right, with each line's range.\n\n```text\n{lines}```\n"
    )
}

fn line(values: &[f64]) -> Option<String> {
    let (low, high) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
    let span = (high - low).max(high * LEAST_SPAN).max(f64::MIN_POSITIVE);
    let bar = |column: usize| {
        let below = (high - values[column * values.len() / WIDTH]) / span * (BARS.len() - 1) as f64;
        BARS[(BARS.len() - 1).saturating_sub(below.round() as usize)]
    };
    Some(format!(
        "{}  {} to {}",
        (0..WIDTH).map(bar).collect::<String>(),
        significant(low),
        significant(high)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dip_shows_and_noise_does_not() {
        assert_eq!(
            line(&[700.0, 350.0]).unwrap(),
            format!("{}{}  350 to 700", "█".repeat(20), "▁".repeat(20))
        );
        assert!(line(&[700.0, 699.0]).unwrap().starts_with(&"█".repeat(40)));
        assert_eq!(line(&[]), None);
    }
}
