//! What a healthy GPU of each model gives: the built-in table, under the site's own file.

use std::sync::LazyLock;

use fleetramp_model::measurement::{MeasuredPart, Metric};
use fleetramp_model::plan::Plan;
use fleetramp_model::published::{PublishedFigure, PublishedGpu};
use fleetramp_model::units::show_size;
use fleetramp_model::workload::{Collective, Precision};

/// A power limit of at least this share of the table's counts as the same.
const FULL_POWER_SHARE: f64 = 0.95;
/// nccl-tests rounds a size down to whole elements for each rank.
const SAME_SIZE_SHARE: f64 = 0.99;

static BUILT_IN: LazyLock<Vec<PublishedGpu>> = LazyLock::new(|| {
    fleetramp_formats::figures::read(include_str!("figures.toml")).expect("a test reads the built-in table")
});

/// What was measured, and on how many GPUs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Subject {
    pub metric: &'static Metric,
    pub precision: Option<Precision>,
    /// A collective comes with its message size in bytes.
    pub collective: Option<(Collective, u64)>,
    pub gpus: usize,
}

impl Subject {
    /// Returns the key that a result has for it, such as `bf16_flops_per_s`.
    pub(crate) fn name(&self) -> String {
        MeasuredPart::Device(0).name_of(self.metric, self.precision)
    }

    /// Returns words such as "bf16 compute" or "all_reduce busbw on 8 GPUs at 1 GiB".
    pub(crate) fn label(&self) -> String {
        let label = self.metric.label;
        match (self.precision, self.collective) {
            (Some(precision), _) => format!("{precision} {label}"),
            (None, Some((name, size))) => {
                format!("{name} {label} on {} GPUs at {}", self.gpus, show_size(size))
            }
            (None, None) => label.into(),
        }
    }

    fn is_that_of(&self, figure: &PublishedFigure) -> bool {
        figure.metric == self.metric.name
            && figure.precision == self.precision
            && figure.collective == self.collective.map(|(name, _)| name)
            && figure.gpus.is_none_or(|gpus| gpus as usize == self.gpus)
    }

    /// busbw grows with the size, so the figure of a smaller one is a safe reference.
    fn is_large_enough_for(&self, figure: &PublishedFigure) -> bool {
        let sizes = self.collective.zip(figure.size_bytes);
        sizes.is_none_or(|((_, own), least)| own as f64 >= SAME_SIZE_SHARE * least as f64)
    }
}

/// The power limit that a GPU ran under, and the one that it is sold with.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PowerLimit {
    pub in_force_w: u32,
    pub default_w: Option<u32>,
}

/// Why a figure cannot be held against the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NoReference {
    NotInTable,
    SmallSize,
    LowPowerLimit,
    LockedClock,
    /// GPUs may share their way to the host by design, and a published figure is that of one GPU alone.
    NeverAlone,
}

impl NoReference {
    /// Returns the words that follow a list of figures.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::NotInTable => {
                "the table has none for this model and number of GPUs, and --figures can add one"
            }
            Self::SmallSize => "the table's are for larger messages",
            Self::LowPowerLimit => "the table's are for a higher power limit",
            Self::LockedClock => "the clocks were locked",
            Self::NeverAlone => "the table's are for a GPU that copies alone",
        }
    }
}

/// What healthy hardware gives in fleetramp's own workload.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expectation<'a> {
    pub speed: f64,
    metric: &'static Metric,
    figure: &'a PublishedFigure,
}

impl Expectation<'_> {
    /// Returns words such as "466 GB/s (by github.com/…)".
    pub(crate) fn describe(&self) -> String {
        let (expected, PublishedFigure { reached_pct, source, .. }) =
            (self.metric.show_speed(self.speed), self.figure);
        if *reached_pct < 100.0 {
            let published = self.metric.show_speed(100.0 * self.speed / reached_pct);
            format!("{expected} ({reached_pct}% of the {published} in {source})")
        } else {
            format!("{expected} (source: {source})")
        }
    }
}

/// The entries for one model of GPU.
pub(crate) struct Table<'a> {
    of_site: Vec<&'a PublishedGpu>,
    built_in: Vec<&'a PublishedGpu>,
    has_locked_clock: bool,
}

impl<'a> Table<'a> {
    pub(crate) fn of(plan: &'a Plan, model: &str) -> Self {
        let entries = |all: &'a [PublishedGpu]| all.iter().filter(|entry| entry.is_for(model)).collect();
        Self {
            of_site: entries(&plan.figures),
            built_in: entries(&BUILT_IN),
            has_locked_clock: plan.locked_clock_mhz().is_some(),
        }
    }

    pub(crate) fn has_nvlink(&self) -> bool {
        self.of_site.iter().chain(&self.built_in).find_map(|entry| entry.has_nvlink) == Some(true)
    }

    /// Finds the reference for a figure of GPUs with these limits, of which a log knows none. If the site has a figure
    /// for the subject, no built-in one counts, whatever its size or power limit.
    pub(crate) fn expect(
        &self,
        subject: &Subject,
        limits: &[PowerLimit],
    ) -> Result<Expectation<'a>, NoReference> {
        let like = |entries: &[&'a PublishedGpu]| -> Vec<(&'a PublishedGpu, &'a PublishedFigure)> {
            let all =
                entries.iter().flat_map(|&entry| entry.figures.iter().map(move |figure| (entry, figure)));
            all.filter(|(_, figure)| subject.is_that_of(figure)).collect()
        };
        let mut found = like(&self.of_site);
        if found.is_empty() {
            found = like(&self.built_in);
        }
        found.retain(|(_, figure)| figure.value.is_some());
        if found.is_empty() {
            return Err(NoReference::NotInTable);
        }
        if self.has_locked_clock {
            return Err(NoReference::LockedClock);
        }
        found.retain(|(_, figure)| subject.is_large_enough_for(figure));
        if found.is_empty() {
            return Err(NoReference::SmallSize);
        }
        found.retain(|(entry, _)| limits.iter().all(|limit| is_full(limit, entry)));
        let nearest =
            found.into_iter().max_by_key(|(entry, figure)| (figure.size_bytes, entry.power_limit_w));
        let (_, figure) = nearest.ok_or(NoReference::LowPowerLimit)?;
        let value = figure.value.ok_or(NoReference::NotInTable)?;
        let speed = subject.metric.speed(value) * figure.reached_pct / 100.0;
        Ok(Expectation { speed, metric: subject.metric, figure })
    }
}

/// Says whether any model has a figure of this metric. Some, such as the speed of our own memory test, have no
/// counterpart elsewhere, and no run needs to be told so.
pub(crate) fn is_ever_published(metric: &Metric) -> bool {
    BUILT_IN.iter().flat_map(|entry| &entry.figures).any(|figure| figure.metric == metric.name)
}

fn is_full(limit: &PowerLimit, entry: &PublishedGpu) -> bool {
    let full_w = entry.power_limit_w.or(limit.default_w);
    full_w.is_none_or(|full_w| f64::from(limit.in_force_w) >= FULL_POWER_SHARE * f64::from(full_w))
}

/// Words what had no reference, as in "fp64 compute, int8 compute: the table has none…".
pub(crate) fn describe_gaps<'a>(gaps: impl IntoIterator<Item = &'a (NoReference, String)>) -> String {
    let gaps: Vec<_> = gaps.into_iter().collect();
    let sentences = gaps.chunk_by(|a, b| a.0 == b.0).map(|gaps| {
        let labels: Vec<_> = gaps.iter().map(|(_, label)| label.as_str()).collect();
        format!("There is no published reference for {}: {}.", labels.join(", "), gaps[0].0.reason())
    });
    sentences.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use fleetramp_model::measurement::{BUSBW, FLOPS, MEMORY_COPY};
    use fleetramp_model::plan::Profile;

    use super::*;

    fn expected(
        model: &str,
        metric: &'static Metric,
        size_bytes: u64,
        gpus: usize,
    ) -> Result<f64, NoReference> {
        let plan = Plan::new(Profile::Quick, Vec::new(), 1);
        let subject = Subject {
            metric,
            precision: (*metric == FLOPS).then_some(Precision::Bf16),
            collective: (*metric == BUSBW).then_some((Collective::AllReduce, size_bytes)),
            gpus,
        };
        Table::of(&plan, model).expect(&subject, &[]).map(|expectation| expectation.speed)
    }

    #[test]
    fn every_sxm_model_from_a100_to_gb300_has_compute_memory_and_a_collective() {
        for (model, gpus) in [
            ("A100-SXM4-40GB", 8),
            ("NVIDIA A100-SXM4-80GB", 8),
            ("NVIDIA H100 80GB HBM3", 8),
            ("NVIDIA H200", 8),
            ("NVIDIA B200", 8),
            ("NVIDIA B300 SXM6 AC", 8),
            ("NVIDIA GB200", 4),
            ("NVIDIA GB300", 4),
        ] {
            for metric in [&FLOPS, &MEMORY_COPY, &BUSBW] {
                assert!(expected(model, metric, 1 << 30, gpus).is_ok(), "{model}: {}", metric.name);
            }
        }
    }

    #[test]
    fn every_built_in_figure_names_its_source() {
        for figure in BUILT_IN.iter().flat_map(|entry| &entry.figures) {
            assert!(
                ["github.com/", "fleetramp's"].iter().any(|start| figure.source.starts_with(start)),
                "{figure:?}"
            );
        }
    }

    #[test]
    fn a_figure_holds_only_for_its_model_its_count_and_from_its_size_on() {
        assert_eq!(expected("NVIDIA B200", &BUSBW, 4 << 30, 8), Ok(723e9));
        assert_eq!(expected("NVIDIA B200", &BUSBW, (8 << 30) - 1024, 8), Ok(839e9));
        assert_eq!(expected("NVIDIA B200", &BUSBW, 8 << 20, 8), Err(NoReference::SmallSize));
        assert_eq!(expected("NVIDIA B200", &BUSBW, 1 << 30, 2), Err(NoReference::NotInTable));
        assert_eq!(expected("NVIDIA H200 NVL", &BUSBW, 1 << 30, 8), Err(NoReference::NotInTable));
    }
}
