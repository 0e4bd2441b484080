//! A threshold is a reference, and the margin by which a figure may fall below it.

use fleetramp_model::measurement::Bottleneck;

use super::reference::Reference;
use super::scale::Scale;

/// Normal noise has a standard deviation of this many median absolute deviations.
const SIGMAS_PER_DEVIATION: f64 = 1.4826;
/// A figure that falls short by less than this many margins is likely to be noise.
const SLIGHT_UP_TO_MARGINS: f64 = 1.5;
/// A figure under this share of its reference is severely slow.
pub(crate) const SEVERE_UNDER_SHARE: f64 = 0.5;

/// How far a slow figure is below its reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shortfall {
    /// With the default margin, the figure is between 8% and 12% slow.
    Slight,
    Clear,
    /// The figure is under half of its reference, or the trial failed.
    Severe,
}

/// Only [`Judge`](super::Judge) makes one. All its figures are speeds, so more is better.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Threshold {
    pub(super) reference: Reference,
    pub(super) margin_pct: f64,
    pub(super) bottleneck: Bottleneck,
}

impl Threshold {
    pub(crate) fn reference(self) -> f64 {
        self.reference.value
    }

    /// Returns the bottleneck that the reference was measured under. A figure must be read by the same one.
    pub(crate) fn bottleneck(self) -> Bottleneck {
        self.bottleneck
    }

    /// Lowers the reference to what healthy parts give here and now, if that is known and is less.
    pub(crate) fn lowered_to(mut self, healthy: Option<f64>) -> Self {
        if let Some(healthy) = healthy {
            self.reference.value = healthy.min(self.reference.value);
        }
        self
    }

    /// Returns the scale for the retests of a part that is one among this many.
    pub(crate) fn scale(self, parts: usize) -> Scale {
        let deviation = self.reference.noise / self.reference.value;
        Scale {
            margin: deviation.max(self.margin_pct / 100.0),
            sigma: SIGMAS_PER_DEVIATION * deviation,
            parts,
        }
    }

    pub(crate) fn is_slow(self, figure: f64) -> bool {
        self.reference.finds_slow(figure, self.margin_pct)
    }

    /// Returns `None` for a figure that is not slow.
    pub(crate) fn shortfall(self, figure: f64) -> Option<Shortfall> {
        if !self.is_slow(figure) {
            None
        } else if figure < SEVERE_UNDER_SHARE * self.reference.value {
            Some(Shortfall::Severe)
        } else if self.reference.finds_slow(figure, SLIGHT_UP_TO_MARGINS * self.margin_pct) {
            Some(Shortfall::Clear)
        } else {
            Some(Shortfall::Slight)
        }
    }
}
