//! The short form of a spec: `model=H100,vram>=80000,count>=8`.

use super::rule::{EQUAL, Field, NOT_EQUAL, Rule, Test, pattern, split_operator, version};
use crate::text::shortened;
use crate::units::{parse_bandwidth, parse_size};

const KEYS: &str = "model, vendor, arch, vram, cuda, driver, vbios, nvlinks, count, rails and rail_rate";

pub(super) fn rules(text: &str) -> Result<Vec<Rule>, String> {
    let parts = text.split([',', '\n']).map(str::trim).filter(|part| !part.is_empty());
    let rules: Vec<_> = parts
        .map(|part| {
            Ok(Rule {
                test: test(part).map_err(|why| format!("{:?}: {why}", shortened(part, 60)))?,
                text: part.into(),
            })
        })
        .collect::<Result<_, String>>()?;
    if rules.is_empty() { Err("expected a spec, such as model=H100,count>=8".into()) } else { Ok(rules) }
}

fn test(part: &str) -> Result<Test, String> {
    let (key, rest) = part.split_at(part.find(['=', '!', '<', '>']).unwrap_or(part.len()));
    let (operator, value) = split_operator(rest).ok_or(
        "expected a key, an operator and a value, such as model=H100 (quote a spec that has > or <)",
    )?;
    if value.is_empty() {
        return Err("it has no value".into());
    }
    let count = || value.parse::<usize>().map_err(|_| "expected a whole number");
    let named = |field, around: &str| {
        let names: Vec<_> = value.split('|').map(|name| fancy_regex::escape(name.trim())).collect();
        let pattern = pattern(&format!("{around}(?:{}){around}$", names.join("|")))?;
        match operator {
            _ if names.iter().any(|name| name.is_empty() || name.contains(['=', '<', '>', '*'])) => {
                Err("expected names, with | between them and a comma after the last".to_owned())
            }
            EQUAL => Ok(Test::AnyMatches(field, pattern)),
            NOT_EQUAL => Ok(Test::NoneMatches(field, pattern)),
            _ => Err("a name takes = or !=".into()),
        }
    };
    Ok(match key.trim().to_ascii_lowercase().as_str() {
        "model" => named(Field::Model, ".*")?,
        "vendor" => named(Field::Vendor, ".*")?,
        "arch" => named(Field::Architecture, "")?,
        "vram" if value.ends_with(|c: char| c.is_ascii_digit()) => {
            Test::Every(Field::Vram, operator, version(value)?)
        }
        "vram" => Test::Every(
            Field::Vram,
            operator,
            version(&(parse_size(value).map_err(|error| error.to_string())? >> 20).to_string())?,
        ),
        "cuda" => Test::Every(Field::Framework, operator, version(value)?),
        "driver" => Test::Every(Field::Driver, operator, version(value)?),
        // One GPU with another VBIOS is what the user is looking for, so all have to match.
        "vbios" => match named(Field::Vbios, "")? {
            Test::AnyMatches(field, pattern) => Test::EveryMatches(field, pattern),
            excluding => excluding,
        },
        "nvlinks" => Test::Every(Field::Nvlinks, operator, version(&count()?.to_string())?),
        "count" => Test::GpuCount(operator, count()?),
        "rails" => Test::RailCount(operator, count()?),
        "rail_rate" => {
            let with_unit = if value.ends_with(['M', 'G', 'T', 'm', 'g', 't']) && !value.ends_with("bit") {
                format!("{value}bit/s")
            } else {
                value.into()
            };
            let bytes_per_s =
                parse_bandwidth(&with_unit).map_err(|_| "expected a rate in bits, such as 400G")?;
            Test::RailRate(operator, (bytes_per_s * 8.0).round() as u64)
        }
        _ => return Err(format!("unknown key; the keys are {KEYS}")),
    })
}
