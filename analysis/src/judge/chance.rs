//! Whether chance could have given a suspect's bad figures, going by how often healthy parts look slow here.

/// A search may be expected to blame this many healthy parts by chance.
const MOST_BLAMED_BY_CHANCE: f64 = 0.001;
const MOST_WARNED_OF_BY_CHANCE: f64 = 0.01;
/// On a fleet with more false alarms than this, and at least a few, one lapse says little.
const NOISY_FROM_RATE: f64 = 0.003;
const NOISY_FROM_ALARMS: usize = 3;

/// What a search has seen of healthy parts of one kind.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Chance {
    /// The search is among this many parts.
    pub parts: usize,
    /// They have given this many figures in all.
    pub figures: usize,
    /// This many suspects have turned out to be healthy.
    pub healthy_suspects: usize,
    /// This many slow figures have had no cause.
    pub false_alarms: usize,
    /// This many lapses were on nodes that had too few to be suspected for them.
    pub stray_lapses: usize,
}

impl Chance {
    pub(crate) fn is_noisy(self) -> bool {
        self.false_alarms >= NOISY_FROM_ALARMS && self.rate_of(self.false_alarms) > NOISY_FROM_RATE
    }

    /// Says whether noise could have made one of the healthy suspects slow in `bad` of its retests.
    pub(crate) fn could_explain(self, bad: usize, retests: usize) -> bool {
        expected_parts(self.healthy_suspects, self.rate_of(self.false_alarms), bad, retests)
            > MOST_BLAMED_BY_CHANCE
    }

    /// Says whether any one of the parts could have had this many lapses by chance. One lapse is added to those
    /// that were seen, so that a short run does not take their rate for zero.
    pub(crate) fn could_explain_lapses(self, lapses: usize, retests: usize) -> bool {
        self.parts_with_lapses(lapses, retests) > MOST_BLAMED_BY_CHANCE
    }

    /// Says whether this many lapses are so likely by chance that they are not even worth a warning.
    pub(crate) fn makes_lapses_usual(self, lapses: usize, retests: usize) -> bool {
        self.parts_with_lapses(lapses, retests) > MOST_WARNED_OF_BY_CHANCE
    }

    fn parts_with_lapses(self, lapses: usize, retests: usize) -> f64 {
        let figures = retests + self.figures.div_ceil(self.parts.max(1));
        expected_parts(self.parts, self.rate_of(self.stray_lapses + 1), lapses, figures.max(lapses))
    }

    fn rate_of(self, events: usize) -> f64 {
        (events as f64 / self.figures.max(1) as f64).min(1.0)
    }
}

/// Returns a bound on the expected number of parts that are bad in `bad` of `trials` trials, if each trial is
/// bad at this rate.
fn expected_parts(parts: usize, rate: f64, bad: usize, trials: usize) -> f64 {
    let for_one: f64 = (0..bad).map(|chosen| rate * (trials - chosen) as f64 / (chosen + 1) as f64).product();
    parts as f64 * for_one
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_lapses_convict_on_a_quiet_fleet_and_not_where_lapses_are_common() {
        let quiet = Chance { parts: 1000, figures: 10_000, ..Chance::default() };
        assert!(!quiet.could_explain_lapses(3, 10));
        assert!(Chance { stray_lapses: 50, ..quiet }.could_explain_lapses(3, 10));
    }
}
