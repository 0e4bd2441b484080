//! A table of the figures that healthy GPUs give. The built-in table and a site's `--figures` have this form.

use std::collections::BTreeMap;

use fleetramp_model::published::{PublishedFigure, PublishedGpu};
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::units::{parse_bandwidth, parse_duration, parse_flops, parse_size};
use fleetramp_model::workload::{Collective, Precision};
use serde::Deserialize;
use toml::Spanned;

use crate::LineError;

/// A smaller rate is one whose `T` was forgotten, and every GPU would meet it.
const LEAST_FLOPS_PER_S: f64 = 1e9;
const MOST_SOURCE_CHARACTERS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    sources: BTreeMap<String, String>,
    gpu: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    models: Vec<String>,
    power_limit_w: Option<u32>,
    has_nvlink: Option<bool>,
    #[serde(default)]
    figures: Vec<Spanned<Figure>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Figure {
    metric: String,
    precision: Option<Precision>,
    collective: Option<Collective>,
    gpus: Option<u32>,
    size: Option<String>,
    value: String,
    reached_pct: Option<f64>,
    source: Option<String>,
}

pub fn read(text: &str) -> Result<Vec<PublishedGpu>, LineError> {
    let text = text.replace('\u{a0}', " ");
    let at = |offset: usize, problem: String| LineError {
        line: text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1,
        problem,
    };
    let file: File = toml::from_str(&text).map_err(|error| {
        let hint = if error.message().contains("expected a string") {
            "; write it in quotes, with its unit"
        } else {
            ""
        };
        at(error.span().map_or(0, |span| span.start), format!("{}{hint}", shortened(error.message(), 300)))
    })?;
    let mut gpus = Vec::new();
    for entry in file.gpu {
        let (start, Entry { models, power_limit_w, has_nvlink, figures }) =
            (entry.span().start, entry.into_inner());
        let mut gpu = PublishedGpu { models, power_limit_w, has_nvlink, figures: Vec::new() };
        if let Some(flaw) = gpu.flaw() {
            return Err(at(start, flaw.into()));
        }
        for figure in figures {
            let start = figure.span().start;
            gpu.figures
                .push(figure.into_inner().resolve(&file.sources).map_err(|problem| at(start, problem))?);
        }
        gpus.push(gpu);
    }
    Ok(gpus)
}

impl Figure {
    /// A `source` is a key of `[sources]`, or else the text itself.
    fn resolve(self, sources: &BTreeMap<String, String>) -> Result<PublishedFigure, String> {
        let mut names: Vec<_> = PublishedFigure::metrics().map(|metric| metric.name).collect();
        if !names.contains(&self.metric.as_str()) {
            names.sort_unstable();
            names.dedup();
            return Err(format!(
                "{:?} is not a metric; use one of {}",
                shortened(&self.metric, 60),
                names.join(", ")
            ));
        }
        let source = self.source.as_ref().map_or("the site's file", |key| sources.get(key).unwrap_or(key));
        let figure = PublishedFigure {
            value: (self.value != "none").then(|| value(&self.metric, &self.value)).transpose()?,
            size_bytes: self
                .size
                .as_deref()
                .map(parse_size)
                .transpose()
                .map_err(|error| error.to_string())?,
            reached_pct: self.reached_pct.unwrap_or(100.0),
            source: shortened(&one_line(source), MOST_SOURCE_CHARACTERS),
            metric: self.metric,
            precision: self.precision,
            collective: self.collective,
            gpus: self.gpus,
        };
        figure.flaw().map_or(Ok(figure), |flaw| Err(flaw.into()))
    }
}

/// Reads a value in the unit that the metric's name ends in.
fn value(metric: &str, text: &str) -> Result<f64, String> {
    let is_compute = metric.ends_with("flops_per_s");
    let parsed = if is_compute {
        parse_flops(text)
    } else if metric.ends_with("bytes_per_s") {
        parse_bandwidth(text)
    } else {
        parse_duration(text).map(|time| time.as_secs_f64())
    };
    let value = parsed.map_err(|error| error.to_string())?;
    if is_compute && value < LEAST_FLOPS_PER_S {
        return Err(format!("{text:?} is under 1 GFLOP/s; write a rate such as 600T"));
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"[sources]
ours = "the acceptance test"
[[gpu]]
models = ["X 1"]
figures = [
  { metric = "flops_per_s", precision = "bf16", value = "500T", source = "ours" },
  { metric = "busbw_bytes_per_s", collective = "all_reduce", gpus = 4, size = "1G", value = "800Gbit/s" },
  { metric = "memory_bytes_per_s", value = "none" },
]"#;

    #[test]
    fn values_are_read_in_their_units() {
        let gpu = read(FILE).unwrap().remove(0);
        let read: Vec<_> = gpu.figures.iter().map(|own| (own.value, own.size_bytes, &*own.source)).collect();
        let site = "the site's file";
        assert_eq!(
            read,
            [
                (Some(5e14), None, "the acceptance test"),
                (Some(1e11), Some(1 << 30), site),
                (None, None, site)
            ]
        );
        assert_eq!(["NVIDIA X-1", "x 1", "NVIDIA X 1 NVL"].map(|name| gpu.is_for(name)), [true, true, false]);
    }

    #[test]
    fn a_figure_that_could_never_apply_or_never_be_missed_is_refused_with_its_line() {
        for (right, wrong, line, cause) in [
            ("\"500T\"", "\"500\"", 6, "600T"),
            ("\"500T\"", "500", 6, "with its unit"),
            ("precision = \"bf16\",", "", 6, "`precision`"),
            ("gpus = 4,", "", 7, "`gpus`"),
            ("800Gbit/s", "800G", 7, "390GB/s"),
            ("memory_bytes_per_s", "memory", 8, "memory_bytes_per_s"),
            ("models", "model", 4, "`models`"),
            ("\"X 1\"", "", 3, "needs a name"),
        ] {
            let error = read(&FILE.replace(right, wrong)).unwrap_err();
            assert!(error.line == line && error.problem.contains(cause), "{wrong}: {error}");
        }
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(&[FILE], 1000, |text| drop(read(text)));
    }
}
