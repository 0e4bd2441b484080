//! `[source/]SENSOR[/E|/P]`, with wildcards.

use fleetramp_model::power::{Sensor, Source};
use glob::MatchOptions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Energy,
    Power,
}

#[derive(Debug, Clone)]
pub struct Pattern {
    pub source: Option<Source>,
    name: glob::Pattern,
    pub quantity: Option<Quantity>,
}

impl Pattern {
    /// Only `*` and `?` are special, so any text is a pattern.
    pub fn new(text: &str) -> Self {
        let (text, quantity) = match text.trim().rsplit_once('/') {
            Some((rest, "E" | "e")) => (rest, Some(Quantity::Energy)),
            Some((rest, "P" | "p")) => (rest, Some(Quantity::Power)),
            _ => (text.trim(), None),
        };
        let prefixed = text.split_once('/').and_then(|(source, name)| Some((source.parse().ok()?, name)));
        let mut name: Vec<char> = prefixed.map_or(text, |(_, name)| name).chars().collect();
        name.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let escaped =
            |&c: &char| if "*?".contains(c) { c.into() } else { glob::Pattern::escape(&c.to_string()) };
        let name = glob::Pattern::new(&name.iter().map(escaped).collect::<String>()).unwrap_or_default();
        Self { source: prefixed.map(|(source, _)| source), name, quantity }
    }

    pub fn matches(&self, sensor: &Sensor) -> bool {
        let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        self.source.is_none_or(|source| source == sensor.source)
            && self.name.matches_with(&sensor.name, options)
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::power::Scope;

    use super::*;

    #[test]
    fn the_source_and_the_quantity_may_be_left_off() {
        let sensor = Sensor {
            source: Source::Hdeem,
            name: "DDR_AB [1]".into(),
            scope: Scope::Memory,
            is_counter: true,
        };
        let matches = ["ddr_*", "hdeem/DDR_?? [1]/E", "**/P", "rapl/*", "DDR", "hdeem/E"]
            .map(|text| Pattern::new(text).matches(&sensor));
        assert_eq!(matches, [true, true, true, false, false, false]);
        assert_eq!(Pattern::new("hdeem/BLADE/E").quantity, Some(Quantity::Energy));
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&["rapl/package*/E", "{ipmi,hwmon}/*[0-9]?"], 2000, |text| {
            drop(Pattern::new(text))
        });
    }
}
