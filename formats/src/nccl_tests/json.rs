//! The file of `-J`. It is read piece by piece, so that one that was cut off keeps its whole rows, and
//! its `env`, which has the job's secrets, is skipped.

use std::fmt;
use std::io::{self, BufRead};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::run::{Draft, Row, Run};

/// Each key of a report starts with one of these. Another program's JSON in a log is read as text.
const KEY_PREFIXES: [&str; 11] = [
    "version\"",
    "start_time\"",
    "args\"",
    "env\"",
    "nccl_version\"",
    "config\"",
    "results\"",
    "out_of_bounds\"",
    "average_bus_band",
    "errors\"",
    "end_time\"",
];

#[derive(Default)]
struct Report {
    draft: Draft,
    /// The list has only the first rank of each process.
    ranks_per_entry: Option<usize>,
}

#[derive(Deserialize)]
struct Config {
    nthreads: u16,
    ngpus: u16,
    #[serde(default)]
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    rank: usize,
    #[serde(default)]
    group: usize,
    hostname: String,
    #[serde(default)]
    device_info: String,
}

#[derive(Deserialize)]
struct Line {
    size: u64,
    #[serde(default, rename = "type")]
    data_type: Value,
    #[serde(default)]
    redop: Value,
    #[serde(default)]
    root: Value,
    out_of_place: Option<Value>,
    in_place: Option<Value>,
}

/// Says whether the text starts with a report. Any of its keys may come first, as after `jq`.
pub(super) fn starts(text: &[u8]) -> bool {
    let first_key = text.strip_prefix(b"{").and_then(|rest| rest.trim_ascii_start().strip_prefix(b"\""));
    first_key.is_some_and(|first| KEY_PREFIXES.iter().any(|key| first.starts_with(key.as_bytes())))
}

/// Reads one document, or as much of it as is sound.
pub(super) fn read(input: &mut impl BufRead) -> io::Result<Option<Run>> {
    let mut report = Report::default();
    match serde_json::Deserializer::from_reader(input).deserialize_map(&mut report) {
        Err(error) if error.is_io() => Err(error.into()),
        _ => Ok(report.ranks_per_entry.map(|ranks| report.draft.into_run(Some(ranks)))),
    }
}

impl<'de> Visitor<'de> for &mut Report {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a report of nccl-tests")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "args" => {
                    let words: Vec<String> = fields.next_value()?;
                    self.draft.run.name =
                        words.first().and_then(|path| path.rsplit('/').next()).map(String::from);
                }
                "nccl_version" => self.draft.set_version(fields.next_value()?),
                "config" => {
                    let Config { nthreads, ngpus, devices } = fields.next_value()?;
                    self.ranks_per_entry = Some(usize::from(nthreads) * usize::from(ngpus));
                    for own in devices {
                        self.draft.add_rank(own.rank, own.group, &own.hostname, own.device_info.trim());
                    }
                }
                "results" => fields.next_value_seed(&mut *self)?,
                "out_of_bounds" => {
                    self.draft.run.wrong |=
                        fields.next_value::<Value>()?["count"].as_f64().is_some_and(|count| count != 0.0);
                    self.draft.has_ended = true;
                }
                "errors" => {
                    self.draft.run.failed |=
                        fields.next_value::<Vec<Value>>()?.iter().any(|error| !error.is_null() && error != "")
                }
                key if key.starts_with("average_bus_band") => {
                    self.draft.run.failed |= fields.next_value::<Value>()?["okay"] == "false"
                }
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut lines: A) -> Result<(), A::Error> {
        while let Some(Line { size, data_type, redop, root, out_of_place, in_place }) =
            lines.next_element()?
        {
            for wrong in out_of_place.iter().chain(&in_place).filter_map(|own| own["nwrong"].as_f64()) {
                self.draft.has_checked_data = true;
                self.draft.run.wrong |= wrong > 0.0;
            }
            let figure = |key: &str| {
                out_of_place.as_ref()?[key].as_f64().filter(|figure| (0.0..1e100).contains(figure))
            };
            if let (Some(time), Some(algbw), Some(busbw)) =
                (figure("time").or(figure("cpu_time")), figure("alg_bw"), figure("bus_bw"))
            {
                self.draft
                    .add_row(Row::new(size, [time, algbw, busbw]), &format!("{data_type} {redop} {root}"));
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Report {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}
