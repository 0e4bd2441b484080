//! A sweep's axes and constraints, as people write them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use fleetramp_formats::opensm::options;
use fleetramp_model::knob::{Knob, is_plain_name};
use fleetramp_model::sweep::{Axis, Constraint, Goal, MOST_ARMS};
use fleetramp_model::units::parse_duration;

use super::range::OpenRange;
use super::strategy::Search;
use crate::values;

const LONGEST_VALUE: usize = 4096;
/// A plan's array comes with this after each value, since a value may have both commas and bars.
pub(crate) const VALUE_END: char = '\x1f';

/// One `--vary`. What a range with no step stands for depends on the search.
#[derive(Debug, Clone)]
pub(crate) struct Vary {
    knob: Knob,
    list: String,
    range: Option<OpenRange>,
    /// These are the values for a guided search.
    values: Vec<String>,
}

impl Vary {
    /// Parses `KNOB=VALUES`, and checks every value.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (knob, list) =
            text.split_once('=').context("expected KNOB=VALUES, such as env:NCCL_IB_TC=0,106")?;
        let (knob, range): (Knob, _) = (knob.trim().parse()?, OpenRange::parse(list));
        let Axis { knob, values } = match range {
            Some(range) => checked_axis(knob, range.values()?)?,
            None => listed_axis(knob, list)?,
        };
        Ok(Self { knob, list: list.trim().into(), range, values })
    }

    pub(crate) fn knob(&self) -> &Knob {
        &self.knob
    }

    pub(crate) fn axis(&self, search: Search) -> Result<Axis> {
        let Self { knob, list, .. } = self;
        // A guided search would spend its trials on such a text, where a grid shows it among a few arms.
        let is_taken_as_text = search == Search::Halving || list.ends_with('|');
        if let Some(value) = self.values.iter().find(|value| !is_taken_as_text && looks_like_a_range(value)) {
            bail!(
                "{knob} has {value}, which is no range that can be searched; write LOW..HIGH or LOW..HIGH:log in \
                 plain numbers and by itself, or end the values with | to give it as text"
            );
        }
        match (self.range, search) {
            (None, _) | (_, Search::Guided) => Ok(Axis { knob: knob.clone(), values: self.values.clone() }),
            (Some(range), Search::Halving) if range.can_be_counted() => listed_axis(knob.clone(), list),
            (Some(_), Search::Halving) => {
                bail!(
                    "the range {list} of {knob} needs --search guided; to give it as one value, write {list}|"
                )
            }
        }
    }
}

fn looks_like_a_range(value: &str) -> bool {
    let has_a_digit = |text: &str| text.contains(|character: char| character.is_ascii_digit());
    value
        .split_once("..")
        .is_some_and(|(low, high)| has_a_digit(low) && has_a_digit(high) && !value.contains('/'))
}

/// Reads `A,B`, or `A|B` for values with commas. A value may be a range, `FROM..TO:STEP`.
fn listed_axis(knob: Knob, list: &str) -> Result<Axis> {
    let mut values = Vec::new();
    let separator = [VALUE_END, '|'].into_iter().find(|&separator| list.contains(separator));
    let items = separator.and_then(|separator| list.strip_suffix(separator)).unwrap_or(list);
    for item in items.split(separator.unwrap_or(',')).map(str::trim) {
        ensure!(!item.is_empty(), "{knob} has an empty value");
        ensure!(
            item.len() <= LONGEST_VALUE && !item.contains(char::is_control),
            "a value is one line of at most {LONGEST_VALUE} bytes"
        );
        match range(item) {
            Some([from, to, step]) => {
                ensure!(step > 0 && from <= to, "the range {item} is empty; write FROM..TO:STEP, upwards");
                ensure!(
                    (to - from) / step < (MOST_ARMS - values.len()) as u64,
                    "{knob} alone makes more than {MOST_ARMS} arms; give a step, or --search guided"
                );
                values.extend((from..=to).step_by(step as usize).map(|value| value.to_string()));
            }
            None => values.push(item.to_owned()),
        }
        ensure!(values.len() <= MOST_ARMS, "{knob} alone makes more than {MOST_ARMS} arms");
    }
    checked_axis(knob, values)
}

fn checked_axis(mut knob: Knob, mut values: Vec<String>) -> Result<Axis> {
    let mut seen = BTreeSet::new();
    for value in &mut values {
        (knob, *value) = checked(knob, value)?;
        ensure!(seen.insert(value.clone()), "{knob} has {value} twice");
    }
    Ok(Axis { knob, values })
}

fn range(item: &str) -> Option<[u64; 3]> {
    let (from, rest) = item.split_once("..")?;
    let (to, step) = rest.split_once(':').unwrap_or((rest, "1"));
    Some([from.parse().ok()?, to.parse().ok()?, step.parse().ok()?])
}

/// Returns the knob and the value, each in its one spelling.
fn checked(knob: Knob, value: &str) -> Result<(Knob, String)> {
    match &knob {
        Knob::Opensm(name) => {
            return Ok(options::check(name, value).map(|(name, value)| (Knob::opensm(name), value))?);
        }
        Knob::GpuClock => return Ok((knob, values::clock(value)?.to_string())),
        Knob::TcpAlgorithm => ensure!(
            is_plain_name(value) && value.len() < 16,
            "{value:?} is not the name of an algorithm, such as cubic"
        ),
        Knob::Dcqcn(parameter) => {
            let range = parameter.range();
            let number = value.parse().ok().filter(|number| range.contains(number));
            let number = number.with_context(|| {
                format!("{knob} takes a number from {} to {}, and not {value:?}", range.start(), range.end())
            })?;
            return Ok((knob, number.to_string()));
        }
        Knob::Verbs(setting) => return Ok((knob.clone(), setting.parse_value(value)?.to_string())),
        Knob::Variable(_) | Knob::File(_) | Knob::Program(_) | Knob::Template(_) => {}
    }
    Ok((knob, value.to_owned()))
}

/// Parses `METRIC<=LIMIT` or `METRIC>=LIMIT`, where the limit may have a unit.
pub(crate) fn constraint(text: &str) -> Result<Constraint> {
    let Some((metric, limit)) = text.split_once(['<', '>']) else {
        bail!("expected METRIC<=LIMIT or METRIC>=LIMIT, such as victim_p99<=5ms")
    };
    let goal = if text[metric.len()..].starts_with('<') { Goal::Min } else { Goal::Max };
    let limit = limit.trim_start_matches('=').trim();
    let microseconds =
        || Some(limit.strip_suffix("us").or(limit.strip_suffix("µs"))?.trim().parse::<f64>().ok()? / 1e6);
    let figure = limit
        .parse()
        .ok()
        .or_else(microseconds)
        .or(parse_duration(limit).ok().map(|time| time.as_secs_f64()))
        .or_else(|| crate::values::bandwidth(limit).ok());
    let limit = figure.filter(|figure| figure.is_finite()).with_context(|| {
        format!("{limit:?} is not a number, a time such as 5ms, or a rate such as 20GB/s")
    })?;
    Ok(Constraint { metric: metric.trim().into(), goal, limit })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(text: &str) -> Result<Axis> {
        Vary::parse(text)?.axis(Search::Halving)
    }

    #[test]
    fn values_come_as_lists_and_ranges() {
        let values = |text| axis(text).unwrap().values;
        assert_eq!(values("env:A=x, 10..30:10,1..2"), ["x", "10", "20", "30", "1", "2"]);
        assert_eq!(
            (values("env:A=rc,sm|ud"), values("env:A=rc,sm|")),
            (vec!["rc,sm".into(), "ud".into()], vec!["rc,sm".into()])
        );
        for wrong in [
            "env:A=",
            "env:A=1,,2",
            "env:A=3..1",
            "env:A=1..9:0",
            "env:A=0..18446744073709551615",
            "opensm:threshold=9,0x9",
            "dcqcn:gd=99",
            "env:A=1..9:log",
            "env:A=0.5..2",
        ] {
            assert!(axis(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_guided_search_refuses_what_is_nearly_a_range() {
        let guided = |list: &str| Vary::parse(&format!("env:A={list}"))?.axis(Search::Guided);
        for list in ["1K..1M:log", "0x10..0x40", "0.5..2:0.5", ".5..2", "1..100:lg", "0,1..100:log"] {
            assert!(
                guided(list).unwrap_err().to_string().contains("no range that can be searched"),
                "{list}"
            );
        }
        for list in ["1K..1M|", "v1/../v2", "0,10..30:10"] {
            assert!(guided(list).is_ok(), "{list}");
        }
    }

    #[test]
    fn a_limit_may_have_a_unit() {
        let read = |text| constraint(text).map(|rule| (rule.goal, rule.limit)).unwrap();
        assert_eq!(
            [read("a <= 5ms"), read("a<250us"), read("a>=8Gbit/s"), read("a>0.9")],
            [(Goal::Min, 0.005), (Goal::Min, 0.00025), (Goal::Max, 1e9), (Goal::Max, 0.9)]
        );
    }
}
