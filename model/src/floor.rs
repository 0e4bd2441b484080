//! A floor is the user's own limit on one figure, for all nodes or for those of one model.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metric::is_time;
use crate::units::{parse_bandwidth, parse_duration, parse_flops};

pub const MOST_FLOORS: usize = 256;
const MOST_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected [MODEL:]METRIC=VALUE, such as H100:bf16=600T, busbw=450GB/s or latency_median=3us")]
pub struct BadFloor;

/// It is stored and sent as the text that it was read from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Floor {
    text: String,
    model: Option<String>,
    metric: String,
    value: f64,
    unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
enum Unit {
    /// A plain number, with or without a prefix such as T, suits any figure.
    None,
    Bandwidth,
    Time,
}

impl Floor {
    /// Returns the worst value that passes. For a time that is the greatest.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Says whether it holds for devices of this model. Its words have to be whole words of the model's name, so
    /// that `A10` does not hold for an A100.
    pub fn holds_for(&self, model: &str) -> bool {
        let Some(wanted) = &self.model else { return true };
        let (wanted, own) = (words(wanted), words(model));
        own.windows(wanted.len()).any(|part| part == wanted)
    }

    /// Says whether a figure of this name is in the unit that the value was given in.
    pub fn suits(&self, name: &str) -> bool {
        match self.unit {
            Unit::None => true,
            Unit::Bandwidth => name.ends_with("bytes_per_s"),
            Unit::Time => is_time(name),
        }
    }

    /// Says whether it is about a figure of this name. It may leave off the unit, and a part such as `numa0/`.
    pub fn is_about(&self, name: &str) -> bool {
        let without_part = name.split_once('/').map_or(name, |(_, metric)| metric);
        let units = ["", "_flops_per_s", "_bytes_per_s", "_per_s", "_s"];
        [name, without_part]
            .iter()
            .filter_map(|name| name.strip_prefix(&self.metric))
            .any(|rest| units.contains(&rest))
    }
}

fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// A small `m` could be minutes or mega, so it is refused.
fn parse_value(text: &str) -> Option<(f64, Unit)> {
    let microseconds = || text.strip_suffix("us").or(text.strip_suffix("µs"))?.trim().parse::<f64>().ok();
    let time = || Some(parse_duration(text).ok()?.as_secs_f64());
    let value = (text.parse().ok().map(|number| (number, Unit::None)))
        .or_else(|| Some((parse_bandwidth(text).ok()?, Unit::Bandwidth)))
        .or_else(|| Some((parse_flops(text).ok()?, Unit::None)))
        .or_else(|| Some((microseconds()? / 1e6, Unit::Time)))
        .or_else(|| Some((time()?, Unit::Time)));
    value.filter(|(value, _): &(f64, _)| value.is_finite() && !text.ends_with('m'))
}

impl FromStr for Floor {
    type Err = BadFloor;

    fn from_str(text: &str) -> Result<Self, BadFloor> {
        let text = text.trim();
        let (subject, value) = text.split_once('=').filter(|_| text.len() <= MOST_BYTES).ok_or(BadFloor)?;
        let (model, metric) = match subject.rsplit_once(':') {
            Some((model, _)) if words(model).is_empty() => return Err(BadFloor),
            Some((model, metric)) => (Some(model.to_owned()), metric.trim()),
            None => (None, subject.trim()),
        };
        let is_a_name = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
        if metric.is_empty() || !metric.chars().all(is_a_name) {
            return Err(BadFloor);
        }
        let (value, unit) = parse_value(value.trim()).ok_or(BadFloor)?;
        Ok(Self { text: crate::text::one_line(text), model, metric: metric.into(), value, unit })
    }
}

impl TryFrom<String> for Floor {
    type Error = BadFloor;

    fn try_from(text: String) -> Result<Self, BadFloor> {
        text.parse()
    }
}

impl From<Floor> for String {
    fn from(floor: Floor) -> Self {
        floor.text
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floor(text: &str) -> Floor {
        text.parse().unwrap()
    }

    #[test]
    fn a_value_may_have_the_unit_of_any_metric() {
        let values = ["a=600T", "a = 450GB/s", "a=400Gbit/s", "a=3us", "a=5ms", "a=2.5", "a=1e3", "a=2min"];
        assert_eq!(
            values.map(|text| floor(text).value()),
            [600e12, 450e9, 50e9, 3e-6, 5e-3, 2.5, 1e3, 120.0]
        );
        for text in ["a", "=1", ":a=1", "a=", "a=nan", "a=inf", "a>=1", "a=5m", "a=fast", "a b=1"] {
            assert_eq!(text.parse::<Floor>(), Err(BadFloor), "{text}");
        }
    }

    #[test]
    fn a_model_matches_by_whole_words() {
        let models = ["NVIDIA A10", "NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe"];
        let matches = |text| models.map(|model| floor(text).holds_for(model));
        assert_eq!(matches("a10:bf16=1"), [true, false, false]);
        assert_eq!(matches("A100:bf16=1"), [false, true, true]);
        assert_eq!(matches("A100 SXM4:bf16=1"), [false, true, false]);
        assert_eq!(matches("bf16=1"), [true; 3]);
    }

    #[test]
    fn a_metric_may_leave_off_its_unit_and_its_part_but_nothing_else() {
        let names = ["memory_bytes_per_s", "memory_pattern_bytes_per_s", "numa1/host_memory_bytes_per_s"];
        let matches = |text| names.map(|name| floor(text).is_about(name));
        assert_eq!(matches("memory=1"), [true, false, false]);
        assert_eq!(matches("host_memory=1"), [false, false, true]);
        assert_eq!(matches("numa0/host_memory=1"), [false; 3]);
    }
}
