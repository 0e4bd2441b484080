//! Parsers of flags' values that have a range or a structure.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fleetramp_model::hostlist::{HostSet, expand};
use fleetramp_model::knob::Knob;
use fleetramp_model::plan::{CLOCKS_MHZ, LEAST_TIMEOUT, LEAST_WINDOW, SIZES_BYTES};
use fleetramp_model::requirement::Spec;
use fleetramp_model::telemetry::CEILINGS_C;
use fleetramp_model::units::{bits_or_bytes, parse_bandwidth, parse_duration, parse_flops, parse_size};
use fleetramp_model::word::UnknownWord;
use fleetramp_model::workload::Precision;

use crate::{input, output};

/// Parses one of a fixed list of words. clap shows the list, and suggests the nearest.
pub(crate) fn word<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = UnknownWord> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}

#[derive(Debug, Clone)]
pub(crate) enum Hosts {
    List(HostSet),
    File(PathBuf),
}

impl Hosts {
    pub(crate) fn load(&self) -> Result<HostSet> {
        match self {
            Self::List(hosts) => Ok(hosts.clone()),
            Self::File(path) => input::read_list(path, fleetramp_formats::hosts::read),
        }
    }
}

pub(crate) fn hosts(text: &str) -> Result<Hosts> {
    if let Some(path) = text.strip_prefix('@') {
        return Ok(Hosts::File(path.into()));
    }
    ensure!(!text.contains('/'), "that looks like a file; write @{text}");
    Ok(Hosts::List(expand(text)?.into_iter().collect()))
}

#[derive(Debug, Clone)]
pub(crate) enum Requirement {
    Given(Spec),
    File(PathBuf),
}

impl Requirement {
    pub(crate) fn load(&self) -> Result<Spec> {
        match self {
            Self::Given(spec) => Ok(spec.clone()),
            Self::File(path) => input::read_text(path, 64 << 10)?
                .replace('\u{a0}', " ")
                .parse()
                .with_context(|| path.display().to_string()),
        }
    }
}

pub(crate) fn requirement(text: &str) -> Result<Requirement> {
    text.strip_prefix('@')
        .map_or_else(|| Ok(Requirement::Given(text.parse()?)), |path| Ok(Requirement::File(path.into())))
}

pub(crate) fn window(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(duration >= LEAST_WINDOW, "the least is 10ms");
    Ok(duration)
}

pub(crate) fn timeout(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(duration >= LEAST_TIMEOUT, "the least is 1s");
    Ok(duration)
}

pub(crate) fn size(text: &str) -> Result<u64> {
    let size = parse_size(text)?;
    ensure!(SIZES_BYTES.contains(&size), "a size is from 4 bytes to 4G");
    Ok(size)
}

/// Parses a limit on a bandwidth, and warns if it may be meant as bytes and is read as bits.
pub(crate) fn bandwidth(text: &str) -> Result<f64> {
    // A command line is parsed again with its plan file's flags added.
    static WARNED_OF: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if let Some(warning) = bits_or_bytes(text)
        && WARNED_OF.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone())
    {
        output::note(&format!("warning: {warning}"));
    }
    Ok(parse_bandwidth(text)?)
}

pub(crate) fn positive(text: &str) -> Result<usize> {
    text.trim().parse().ok().filter(|&number| number > 0).context("expected a whole number, 1 or more")
}

pub(crate) fn temperature(text: &str) -> Result<u32> {
    let celsius = text.trim().trim_end_matches(['C', 'c']).trim_end_matches(['°', ' ']).parse().ok();
    celsius
        .filter(|celsius| CEILINGS_C.contains(celsius))
        .context("expected whole degrees Celsius, from 20 to 120")
}

pub(crate) fn clock(text: &str) -> Result<u32> {
    let mhz = text.to_ascii_lowercase().trim().trim_end_matches("mhz").trim().parse().ok();
    mhz.filter(|mhz| CLOCKS_MHZ.contains(mhz)).context("expected a clock in MHz, from 100 to 5000")
}

/// Parses a folder on the nodes, whose working folder is not ours.
pub(crate) fn remote_folder(text: &str) -> Result<PathBuf> {
    ensure!(text.starts_with('/'), "expected an absolute path");
    Ok(text.into())
}

pub(crate) fn flops_limit(text: &str) -> Result<(Precision, f64)> {
    let (precision, flops) = text.split_once('=').context("expected PRECISION=RATE, such as fp32=50G")?;
    Ok((precision.trim().parse()?, parse_flops(flops)?))
}

pub(crate) fn setting(text: &str) -> Result<(Knob, String)> {
    let (knob, value) = text.split_once('=').context("expected KNOB=VALUE, such as env:UCX_TLS=rc")?;
    let knob: Knob = knob.parse()?;
    knob.check_verbs_value(value)?;
    let value = if knob == Knob::GpuClock { clock(value)?.to_string() } else { value.to_owned() };
    Ok((knob, value))
}

/// Parses `HOST:PORT`.
pub(crate) fn address(text: &str) -> Result<String> {
    let is_host =
        |host: &str| host.trim_matches(['[', ']']).parse::<fleetramp_model::name::NodeName>().is_ok();
    let is_whole =
        text.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok());
    ensure!(is_whole, "expected HOST:PORT, such as head:7420");
    Ok(text.to_owned())
}

/// These are a command's words, split as a shell would.
#[derive(Debug, Clone)]
pub(crate) struct Words(pub Vec<String>);

pub(crate) fn words(text: &str) -> Result<Words> {
    let words = shlex::split(text).context("a quote is never closed")?;
    ensure!(!words.is_empty(), "expected a command, such as \"ssh -p 2222\"");
    Ok(Words(words))
}
