//! Every pair that a search has run on one rail, and what those show of each port.

use fleetramp_model::measurement::BUSBW;
use fleetramp_model::round::Trial;
use fleetramp_model::stats::percentile;

use super::layout::{Layout, Port};
use crate::fleet::LeafId;
use crate::judge::{Reference, Scale, Threshold};
use crate::retest::{Look, Part, RetestRecord};
use crate::trial_result::{Failure, TrialResult};

/// A control this near to a port, in the order of its leaf, shows what the port's switch was doing.
const NEAREST_CONTROLS: usize = 8;

/// Why a pair was run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// It looks for new suspects.
    Screen,
    /// It shows what two trusted ports give in this pass.
    Control,
    /// It retests its first port.
    Port,
    Switch(LeafId),
    Path,
    /// It shows whether its first port is cabled to the leaf of its second.
    Cabling,
    /// It is one of the flows that load the uplinks.
    Crossing,
}

impl Reason {
    pub(crate) fn is_a_retest(self) -> bool {
        match self {
            Self::Port | Self::Switch(_) | Self::Path | Self::Cabling => true,
            Self::Screen | Self::Control | Self::Crossing => false,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Planned {
    pub ends: [Port; 2],
    pub reason: Reason,
}

#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub pass: usize,
    pub ends: [Port; 2],
    pub reason: Reason,
    /// This is the pair's speed as a share of the screen's reference. It is 0 if the pair failed.
    pub raw_share: f64,
    pub failure: Option<Box<Failure>>,
}

impl Sample {
    pub(crate) fn partner_of(&self, port: Port) -> Port {
        if self.ends[0] == port { self.ends[1] } else { self.ends[0] }
    }
}

#[derive(Debug)]
pub(crate) struct Table {
    pub layout: Layout,
    pub threshold: Threshold,
    pub scale: Scale,
    /// The search has this many rails like this one.
    pub rail_count: usize,
    /// This pair of the screen stands for the others in a record.
    typical_trial: Trial,
    samples: Vec<Sample>,
    /// This has the positions of each port's samples.
    by_port: Vec<Vec<usize>>,
    /// A port behind a slow switch is held only to this share of the reference.
    levels: Vec<f64>,
    pass: usize,
    /// This is what the controls gave in the latest pass, as a share of the reference.
    control_share: Option<f64>,
}

impl Table {
    pub(super) fn new(layout: Layout, threshold: Threshold, rail_count: usize, typical_trial: Trial) -> Self {
        let scale = threshold.scale(layout.node_count() * rail_count);
        let (by_port, levels) = (vec![Vec::new(); layout.node_count()], vec![1.0; layout.node_count()]);
        Self {
            layout,
            threshold,
            scale,
            rail_count,
            typical_trial,
            samples: Vec::new(),
            by_port,
            levels,
            pass: 0,
            control_share: None,
        }
    }

    /// Returns the number of passes so far, of which the screen is the first.
    pub(crate) fn pass(&self) -> usize {
        self.pass
    }

    /// Adds the pairs of one pass. A pair that gave no result is left out.
    pub(super) fn add_pass(&mut self, pairs: &[(Planned, &TrialResult)]) {
        self.pass += 1;
        for &(Planned { ends, reason }, result) in pairs.iter().filter(|(_, result)| !result.has_no_result())
        {
            let raw_share =
                result.busbw(self.threshold.bottleneck()).unwrap_or(0.0) / self.threshold.reference();
            for port in ends {
                self.by_port[port.0].push(self.samples.len());
            }
            let failure = result.failure().cloned().map(Box::new);
            self.samples.push(Sample { pass: self.pass, ends, reason, raw_share, failure });
        }
        // Flows across leaves may be slow by design, so they are a control only if they are not.
        let across =
            self.typical_share(&[Reason::Crossing]).filter(|&share| self.scale.is_clearly_good(share));
        self.control_share = across.or(self.typical_share(&[Reason::Screen, Reason::Control]));
    }

    fn typical_share(&self, reasons: &[Reason]) -> Option<f64> {
        let chosen =
            self.latest().filter(|sample| reasons.contains(&sample.reason) && sample.failure.is_none());
        Reference::of(&chosen.map(|sample| self.share(sample)).collect::<Vec<_>>())
            .map(|reference| reference.value)
    }

    pub(crate) fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Returns the samples of the latest pass.
    pub(crate) fn latest(&self) -> impl Iterator<Item = &Sample> {
        self.samples[self.samples.partition_point(|sample| sample.pass < self.pass)..].iter()
    }

    pub(crate) fn of_port(&self, port: Port) -> impl DoubleEndedIterator<Item = &Sample> {
        self.by_port[port.0].iter().map(|&position| &self.samples[position])
    }

    /// Returns this pair's sample of the latest pass, if it gave one.
    pub(crate) fn latest_of(&self, ends: [Port; 2]) -> Option<&Sample> {
        self.of_port(ends[0])
            .rev()
            .take_while(|sample| sample.pass == self.pass)
            .find(|sample| sample.ends == ends)
    }

    /// Returns the pair's speed as a share of what its switches allow.
    pub(crate) fn share(&self, sample: &Sample) -> f64 {
        sample.raw_share / self.level(sample.ends)
    }

    fn level(&self, [near, far]: [Port; 2]) -> f64 {
        self.levels[near.0].min(self.levels[far.0])
    }

    pub(super) fn hold_leaf_to(&mut self, leaf: LeafId, share: f64) {
        for port in self.layout.on_leaf(leaf) {
            self.levels[port.0] = share;
        }
    }

    pub(crate) fn is_behind_a_slow_switch(&self, port: Port) -> bool {
        self.levels[port.0] < 1.0
    }

    /// Says whether the port has had a good pair. One such pair proves both of its ends.
    pub(crate) fn is_proven(&self, port: Port) -> bool {
        self.of_port(port).any(|sample| !self.scale.is_slow(self.share(sample)))
    }

    /// Says whether the port has had at least two pairs that were clearly good, and more of those than of others.
    pub(super) fn is_usually_fast(&self, port: Port) -> bool {
        let good = self.of_port(port).filter(|sample| self.scale.is_clearly_good(self.share(sample))).count();
        good >= 2 && 2 * good > self.of_port(port).count()
    }

    /// Returns what the port's better pairs inside its leaf gave. One lucky figure among many does not count.
    pub(crate) fn usual_share(&self, port: Port) -> Option<f64> {
        let inside = self.of_port(port).filter(|sample| sample.reason != Reason::Crossing);
        percentile(&inside.map(|sample| self.share(sample)).collect::<Vec<_>>(), 75)
    }

    /// Returns the same as a share of the screen's reference, whatever the port's switch allows.
    pub(super) fn usual_raw_share(&self, port: Port) -> Option<f64> {
        let inside = self.of_port(port).filter(|sample| sample.reason != Reason::Crossing);
        percentile(&inside.map(|sample| sample.raw_share).collect::<Vec<_>>(), 75)
    }

    /// Returns the port whose own rank made the pair fail, if that is known.
    pub(crate) fn origin(&self, sample: &Sample) -> Option<Port> {
        let rank = sample.failure.as_ref()?.origin.as_ref()?;
        sample.ends.into_iter().find(|&port| *self.layout.node(port) == rank.node)
    }

    pub(crate) fn new_record(&self, part: Part) -> RetestRecord {
        RetestRecord::new(part, &BUSBW, self.typical_trial.clone(), self.threshold.bottleneck(), self.scale)
    }

    /// Makes a retest's look from a figure of the latest pass, which healthy parts would give `expected` of.
    /// Both are shares of the screen's reference. A bad figure counts only if a control ran, and only as far as
    /// it was worse than the control. It returns `None` if the uplinks' load left the pass without a control.
    pub(crate) fn look(&self, raw_share: f64, expected: f64, failure: Option<&Failure>) -> Option<Look> {
        let control = self.control_share.filter(|&share| !self.scale.is_clearly_good(share)).unwrap_or(1.0);
        if self.control_share.is_none() && self.scale.is_slow(raw_share / expected) {
            return self.latest().all(|sample| sample.reason != Reason::Crossing).then_some(Look::Void);
        }
        let reference = self.threshold.reference();
        Some(match failure {
            Some(failure) => Look::Failed(failure.clone()),
            None => {
                Look::Measured { speed: raw_share * reference, reference: expected * control * reference }
            }
        })
    }

    /// Makes the look of a pair that retested its first port. It is void if the partner's rank failed, or if
    /// all controls near the port had a lapse too, as they do when their switch has one.
    pub(super) fn look_at_port(&self, ends: [Port; 2]) -> Option<Look> {
        let Some(sample) = self.latest_of(ends).filter(|sample| self.origin(sample) != Some(ends[1])) else {
            return Some(Look::Void);
        };
        let neighbours = self.layout.near(ends[0], 0).take(NEAREST_CONTROLS);
        let controls = neighbours.filter_map(|port| self.of_port(port).next_back());
        let controls = controls.filter(|other| {
            other.pass == self.pass && matches!(other.reason, Reason::Control | Reason::Screen)
        });
        let best = controls
            .map(|other| self.share(other) / self.control_share.unwrap_or(1.0).min(1.0))
            .reduce(f64::max);
        let local =
            best.filter(|&best| self.scale.is_lapse(best) && self.scale.are_alike(best, self.share(sample)));
        if local.is_some() && sample.failure.is_none() {
            return Some(Look::Void);
        }
        self.look(sample.raw_share, self.level(ends), sample.failure.as_deref())
    }
}
