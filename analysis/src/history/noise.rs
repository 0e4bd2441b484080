//! How much each kind of figure varies from run to run on this fleet. One part has too few runs to show that.

use std::collections::BTreeMap;

use super::parts::{NodeParts, Samples, SeriesKey};
use crate::judge::trend::{Scatter, changes};

#[derive(Debug, Default)]
pub struct Noise {
    /// The key is a figure's name and conditions, and whether it is taken as a share of its peers'.
    by_series: BTreeMap<(String, String, bool), Scatter>,
}

impl Noise {
    /// This many nodes show the noise of any fleet well enough.
    pub const ENOUGH_NODES: usize = 64;

    pub fn of(samples: &Samples) -> Self {
        let mut pooled: BTreeMap<(SeriesKey, bool), Vec<f64>> = BTreeMap::new();
        for (node, runs) in samples {
            for part in NodeParts::among(node, runs, [(node, &runs[..])].into_iter()).parts {
                for (key, series) in part.series() {
                    pooled.entry((key, false)).or_default().extend(changes(&series.points()));
                    let among_peers = series.points_among_peers().unwrap_or_default();
                    pooled.entry((key, true)).or_default().extend(changes(&among_peers));
                }
            }
        }
        let scatter = |(((name, conditions), is_share), changes): ((SeriesKey, bool), Vec<f64>)| {
            let is_of_a_pair = name.starts_with("pair_") || name.starts_with("latency_");
            Some(((name.into(), conditions.into(), is_share), Scatter::of(&changes, is_of_a_pair)?))
        };
        Self { by_series: pooled.into_iter().filter_map(scatter).collect() }
    }

    pub(super) fn scatter(&self, (name, conditions): SeriesKey, is_share: bool) -> Option<Scatter> {
        self.by_series.get(&(name.into(), conditions.into(), is_share)).copied()
    }
}
