//! The options, checked here because OpenSM does not check them: it takes a value that is too wide for
//! its field, reads `0150` as octal, takes `true` for FALSE, and cuts a line at 1,022 bytes.

use std::collections::BTreeMap;

use fleetramp_model::knob::Knob;
use fleetramp_model::text::shortened;
use serde::{Deserialize, Serialize};

pub const ENABLED: &str = "congestion_control";
pub const SERVICE_LEVELS: &str = "service_levels";
pub(super) const SWITCH: &str = "cc_sw_cong_setting_";
pub(super) const ADAPTER: &str = "cc_ca_cong_setting_";
pub(super) const TABLE: &str = "cc_cct";
pub(super) const NO_TABLE: &str = "(null)";
const USUAL_LEVELS: u64 = 8;
const MOST_LEVELS: u64 = 16;
const LONGEST_LINE: usize = 1021;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The value is written in hex, and may be at most this.
    Hex(u64),
    Decimal(u64),
    /// The value has a decimal for each service level.
    PerLevel(u64),
    /// The value has 256 bits, one for each port.
    Mask,
    /// The value is `shift:multiplier`.
    Delay,
    Table,
}

/// This lists each option's name as a knob, its prefix in the file, its form, and the preset's value.
pub(super) const OPTIONS: [(&str, &str, Form, &str); 14] = [
    ("control_map", SWITCH, Form::Hex(0x1f), "0x1f"),
    ("victim_mask", SWITCH, Form::Mask, "0x1ffffffffe"),
    ("credit_mask", SWITCH, Form::Mask, "0"),
    ("threshold", SWITCH, Form::Hex(15), "0xf"),
    ("packet_size", SWITCH, Form::Decimal(255), "1"),
    ("credit_starvation_threshold", SWITCH, Form::Hex(15), "0"),
    ("credit_starvation_return_delay", SWITCH, Form::Delay, "0:0"),
    ("marking_rate", SWITCH, Form::Hex(0xffff), "0x000f"),
    ("port_control", ADAPTER, Form::Hex(1), "1"),
    ("ccti_timer", ADAPTER, Form::PerLevel(0xffff), "150"),
    ("ccti_increase", ADAPTER, Form::PerLevel(255), "1"),
    ("trigger_threshold", ADAPTER, Form::PerLevel(255), "1"),
    ("ccti_min", ADAPTER, Form::PerLevel(255), "0"),
    ("cct", "cc_", Form::Table, ""),
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadOption {
    #[error("opensm:{0} is not an option; there are {ENABLED}, {SERVICE_LEVELS}, {names}", names = OPTIONS.map(|option| option.0).join(", "))]
    Unknown(String),
    #[error("opensm:{name} takes {expected}, and not {given:?}")]
    Value { name: String, given: String, expected: String },
}

/// These are lines of `opensm.conf` as key and value, in one spelling. A service level is part of its key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(pub Vec<(String, String)>);

pub(super) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        // OpenSM would read a leading zero as octal.
        None if text != "0" && text.starts_with('0') => None,
        None => text.parse().ok(),
    }
}

fn delay(text: &str) -> Option<String> {
    let (shift, multiplier) = text.trim().split_once(':')?;
    Some(format!(
        "{}:{}",
        number(shift).filter(|&shift| shift <= 3)?,
        number(multiplier).filter(|&times| times < 1 << 14)?
    ))
}

impl Form {
    pub(super) fn spelt(self, text: &str) -> Option<String> {
        match self {
            Self::Hex(0xffff) => {
                number(text).filter(|&value| value <= 0xffff).map(|value| format!("{value:#06x}"))
            }
            Self::Hex(most) => number(text).filter(|&value| value <= most).map(|value| format!("{value:#x}")),
            Self::Decimal(most) | Self::PerLevel(most) => {
                number(text).filter(|&value| value <= most).map(|value| value.to_string())
            }
            // OpenSM reads a mask as hex even without its 0x, which would surprise.
            Self::Mask => {
                let digits = text.strip_prefix("0x").or((text == "0").then_some(text))?;
                let is_mask =
                    (1..=64).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
                is_mask.then(|| format!("0x{:0>64}", digits.to_ascii_lowercase()))
            }
            Self::Delay => delay(text),
            Self::Table if text == NO_TABLE => Some(text.into()),
            Self::Table => {
                let entries = text
                    .split(',')
                    .map(delay)
                    .collect::<Option<Vec<_>>>()
                    .filter(|entries| entries.len() <= 128)?;
                Some(entries.join(",")).filter(|line| TABLE.len() + 1 + line.len() <= LONGEST_LINE)
            }
        }
    }

    fn expected(self) -> String {
        match self {
            Self::Hex(most) | Self::Decimal(most) | Self::PerLevel(most) => {
                format!("a number from 0 to {most} with no leading zero, or in hex with 0x")
            }
            Self::Mask => "0x and up to 64 hex digits".into(),
            Self::Delay => "SHIFT:MULTIPLIER, up to 3:16383".into(),
            Self::Table => {
                "up to 128 entries of SHIFT:MULTIPLIER, each up to 3:16383, within 1,014 bytes".into()
            }
        }
    }
}

/// Returns the table of LLNL's ib-cc-tester.
fn usual_table() -> String {
    let entry =
        |index: u32| format!("3:{}", (7.0 * f64::from(index * index) / (106.0 * 106.0) / 0.408).floor());
    (0..128).map(entry).collect::<Vec<_>>().join(",")
}

/// Returns the value as it goes into the file. A knob's name may have its prefix.
pub fn check(name: &str, value: &str) -> Result<(&'static str, String), BadOption> {
    let bad =
        |expected: String| BadOption::Value { name: name.into(), given: shortened(value, 60), expected };
    if name == ENABLED {
        let word = ["TRUE", "FALSE"].into_iter().find(|word| word.eq_ignore_ascii_case(value));
        return word.map(|word| (ENABLED, word.into())).ok_or_else(|| bad("TRUE or FALSE".into()));
    }
    if name == SERVICE_LEVELS {
        let levels = number(value).filter(|levels| (1..=MOST_LEVELS).contains(levels));
        return levels
            .map(|levels| (SERVICE_LEVELS, levels.to_string()))
            .ok_or_else(|| bad("1 to 16".into()));
    }
    let found = OPTIONS.iter().find(|(own, prefix, ..)| name.strip_prefix(prefix).unwrap_or(name) == *own);
    let &(own, _, form, _) = found.ok_or_else(|| BadOption::Unknown(name.into()))?;
    form.spelt(value).map(|spelt| (own, spelt)).ok_or_else(|| bad(form.expected()))
}

impl Options {
    /// Returns every option, since one that is left out keeps its earlier value on a reload. The preset's
    /// values stand for those that the arm does not set.
    pub fn of_arm<'a>(settings: impl IntoIterator<Item = (&'a Knob, &'a String)>) -> Result<Self, BadOption> {
        let own = settings.into_iter().filter_map(|(knob, value)| match knob {
            Knob::Opensm(name) => Some(check(name, value)),
            _ => None,
        });
        let set: BTreeMap<_, _> = own.collect::<Result<_, _>>()?;
        // FALSE would only stop OpenSM from sending the settings, and leave the hardware as it is.
        if set.get(ENABLED).is_some_and(|word| word == "FALSE") {
            return Ok(Self::off());
        }
        let levels = set.get(SERVICE_LEVELS).and_then(|levels| number(levels)).unwrap_or(USUAL_LEVELS);
        Ok(Self::build(levels, |name, form, usual| match set.get(name) {
            Some(value) => value.clone(),
            None if form == Form::Table => usual_table(),
            None => usual.into(),
        }))
    }

    /// Returns what turns congestion control off in the hardware.
    pub fn off() -> Self {
        Self::build(MOST_LEVELS, |name, form, usual| match form {
            _ if name == "control_map" => usual.into(),
            Form::Table => NO_TABLE.into(),
            Form::Delay => "0:0".into(),
            _ => "0".into(),
        })
    }

    /// Returns what OpenSM has before it reads a file.
    pub fn unset() -> Self {
        let mut options = Self::off();
        options.set(ENABLED, "FALSE");
        for prefix in [SWITCH, ADAPTER] {
            options.set(&format!("{prefix}control_map"), "0x0");
        }
        options
    }

    fn build(levels: u64, value: impl Fn(&str, Form, &str) -> String) -> Self {
        let mut lines = vec![(ENABLED.to_owned(), "TRUE".to_owned())];
        for (name, prefix, form, usual) in OPTIONS {
            let spelt = form.spelt(&value(name, form, usual)).unwrap_or_default();
            match form {
                Form::PerLevel(_) => {
                    lines.extend((0..levels).map(|level| (format!("{prefix}{name} {level}"), spelt.clone())))
                }
                _ => lines.push((format!("{prefix}{name}"), spelt)),
            }
            if name == "port_control" {
                lines.push((format!("{ADAPTER}control_map"), format!("{:#06x}", (1u64 << levels) - 1)));
            }
        }
        Self(lines)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// Changes the value of a key that is there already, and never adds one.
    pub fn set(&mut self, key: &str, value: &str) {
        for (own_key, own_value) in &mut self.0 {
            if own_key == key {
                *own_value = value.into();
            }
        }
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(key, value)| format!("{key} {value}\n")).collect()
    }

    /// Describes the first value that a device shows otherwise. What the control map does not send is passed
    /// over. So are the masks beyond port 7, since a switch need not keep the bits of ports that it lacks.
    pub fn difference(&self, shown: &Self) -> Option<String> {
        let map = self.get(&format!("{SWITCH}control_map")).and_then(number).unwrap_or(0);
        let is_sent = |key: &str| match key.strip_prefix(SWITCH) {
            Some("threshold" | "packet_size") => map & 4 != 0,
            Some("credit_starvation_threshold" | "credit_starvation_return_delay") => map & 8 != 0,
            Some("victim_mask") => map & 1 != 0,
            Some("credit_mask") => map & 2 != 0,
            Some("marking_rate") => map & 16 != 0,
            Some(_) => false,
            None => true,
        };
        shown.0.iter().filter(|(key, _)| is_sent(key)).find_map(|(key, found)| {
            let first_ports = |mask: &str| {
                u8::from_str_radix(mask.get(mask.len().saturating_sub(2)..)?, 16).ok().map(|bits| bits >> 1)
            };
            let differs = |wanted: &&str| {
                if key.ends_with("_mask") {
                    first_ports(wanted) != first_ports(found)
                } else {
                    wanted != found
                }
            };
            let wanted = self.get(key).filter(differs)?;
            let [found, wanted] = [found, wanted].map(|value| {
                if key.ends_with("_mask") {
                    format!("0x{:0>1}", value.trim_start_matches(['0', 'x']))
                } else {
                    value.to_owned()
                }
            });
            Some(format!("{key} reads back as {}, and not {}", shortened(&found, 30), shortened(&wanted, 30)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_opensm_would_misread_is_refused() {
        let widest = ["3:16383"; 128].join(",");
        for (name, value) in [
            ("threshold", "16"),
            ("ccti_timer", "0150"),
            ("ccti_timer", "65536"),
            ("victim_mask", "10"),
            ("cct", "4:1"),
            ("cct", &widest),
            ("service_levels", "17"),
            ("packet_size", "1\nsm_priority 15"),
            ("sm_priority", "1"),
        ] {
            assert!(check(name, value).is_err(), "{name} {value}");
        }
        assert_eq!(check("congestion_control", "true"), Ok((ENABLED, "TRUE".into())));
        assert_eq!(check("cc_sw_cong_setting_threshold", "9"), Ok(("threshold", "0x9".into())));
    }

    #[test]
    fn an_arm_with_congestion_control_off_resets_the_hardware() {
        let off = Options::of_arm([(&Knob::opensm(ENABLED), &"FALSE".to_owned())]).unwrap();
        let values = [
            ENABLED,
            "cc_sw_cong_setting_control_map",
            "cc_ca_cong_setting_control_map",
            "cc_ca_cong_setting_ccti_timer 15",
            TABLE,
        ];
        assert_eq!(values.map(|key| off.get(key).unwrap()), ["TRUE", "0x1f", "0xffff", "0", NO_TABLE]);
    }
}
