//! A range of a knob that has no step, such as `1..100` or `0.5..8.0:log`.

use anyhow::{Result, ensure};

/// A guided sweep chooses among this many values of a range, which are 1% of it apart.
const VALUES: u32 = 101;
/// Whole numbers are exact as reals up to here.
const LARGEST: f64 = 9e15;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct OpenRange {
    low: f64,
    high: f64,
    is_whole: bool,
    is_logarithmic: bool,
}

/// Rounds to this many significant digits.
fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

impl OpenRange {
    /// Returns `None` if the text is not of this form.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (ends, is_logarithmic) = match text.rsplit_once(':') {
            Some((ends, scale)) if scale.trim().eq_ignore_ascii_case("log") => (ends, true),
            Some(_) => return None,
            None => (text, false),
        };
        let ends = <[&str; 2]>::from(ends.split_once("..")?).map(str::trim);
        // In `1...5`, the second end would be read as 0.5.
        let [low, high] = ends.map(|end| end.parse::<f64>().ok().filter(|_| !end.starts_with('.')));
        let is_whole = ends.iter().all(|end| end.parse::<i128>().is_ok());
        Some(Self { low: low?, high: high?, is_whole, is_logarithmic })
    }

    /// Says whether a grid can take the range too, in steps of 1.
    pub(super) fn can_be_counted(self) -> bool {
        self.is_whole && !self.is_logarithmic && self.low >= 0.0
    }

    /// Returns values that are spread evenly over the range, with both of its ends.
    pub(super) fn values(self) -> Result<Vec<String>> {
        let Self { low, high, .. } = self;
        ensure!(low.abs() <= LARGEST && high.abs() <= LARGEST, "the ends of a range are at most {LARGEST:e}");
        ensure!(low <= high, "the range is empty; write LOW..HIGH, upwards");
        ensure!(!self.is_logarithmic || low > 0.0, "a logarithmic range has to start above 0");
        let inner = (1..VALUES - 1).map(|step| self.value_at(f64::from(step) / f64::from(VALUES - 1)));
        let mut values: Vec<_> = [low].into_iter().chain(inner).chain([high]).collect();
        values.dedup();
        // Adding zero turns -0 into 0.
        Ok(values.into_iter().map(|value| (value + 0.0).to_string()).collect())
    }

    /// A value keeps only the digits that tell it from its neighbours, since people will copy it into files.
    fn value_at(self, share: f64) -> f64 {
        let Self { low, high, .. } = self;
        let (value, slope) = if self.is_logarithmic {
            let value = low * (high / low).powf(share);
            (value, value * (high / low).ln())
        } else {
            (low + share * (high - low), high - low)
        };
        let digits = (value.abs() / slope * f64::from(VALUES)).log10().ceil() + 1.0;
        let value = if digits < 0.0 { 0.0 } else { rounded(value, (digits as usize).clamp(1, 16)) };
        (if self.is_whole { value.round() } else { value }).clamp(low, high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<String> {
        OpenRange::parse(text).unwrap().values().unwrap()
    }

    #[test]
    fn a_range_is_linear_or_logarithmic_and_whole_or_real() {
        assert_eq!(values("-2..3"), ["-2", "-1", "0", "1", "2", "3"]);
        assert_eq!(values("7..7"), ["7"]);
        assert_eq!(values("960..1022").len(), 63);
        let every_25th = |text| values(text).into_iter().step_by(25).collect::<Vec<_>>().join(" ");
        assert_eq!(every_25th("0..1000"), "0 250 500 750 1000");
        assert_eq!(every_25th("-0.1..0.3"), "-0.1 0 0.1 0.2 0.3");
        assert_eq!(every_25th("100..1000000:log"), "100 1000 10000 100000 1000000");
        assert_eq!(every_25th("1e-4 .. 1.0 : LOG"), "0.0001 0.001 0.01 0.1 1");
        assert_eq!(
            every_25th("1000000000..1000000100"),
            "1000000000 1000000025 1000000050 1000000075 1000000100"
        );
    }

    #[test]
    fn a_wrong_range_is_refused_and_other_text_is_no_range() {
        for text in ["3..1", "0..9:log", "1..inf", "nan..1", "1..99999999999999999999"] {
            assert!(OpenRange::parse(text).unwrap().values().is_err(), "{text}");
        }
        for text in ["1..9:2", "a..b", "1...5", "../x", "1..2,3"] {
            assert_eq!(OpenRange::parse(text), None, "{text}");
        }
    }
}
