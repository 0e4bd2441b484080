//! The settings of our own RDMA traffic. Each is a knob named `verbs:NAME`, and a rank finds those that are unset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::parse_size;
use crate::word::word_enum;

word_enum! {
    VerbsSetting {
        QueuePairs = "queue_pairs",
        Depth = "depth",
        WriteSize = "write_size",
        ServiceLevel = "service_level",
        TrafficClass = "traffic_class",
        GidIndex = "gid_index",
        Mtu = "mtu",
        Pkey = "pkey",
        Timeout = "timeout",
        Memlock = "memlock",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("verbs:{setting} takes {allowed}, and not {given:?}")]
pub struct BadVerbsValue {
    setting: VerbsSetting,
    allowed: &'static str,
    given: String,
}

impl VerbsSetting {
    /// Reads a value, which may be in hexadecimal. A size may have a unit.
    pub fn parse_value(self, text: &str) -> Result<u64, BadVerbsValue> {
        let (allowed, is_allowed): (_, fn(u64) -> bool) = match self {
            Self::QueuePairs => ("a number from 1 to 64", |count| (1..=64).contains(&count)),
            Self::Depth => ("a number from 1 to 1024", |count| (1..=1024).contains(&count)),
            Self::WriteSize => ("a power of two from 4K to 8M", |bytes| {
                bytes.is_power_of_two() && (4 << 10..=8 << 20).contains(&bytes)
            }),
            Self::ServiceLevel => ("a number from 0 to 15", |level| level <= 15),
            Self::TrafficClass | Self::GidIndex => ("a number from 0 to 255", |number| number <= 255),
            Self::Mtu => ("256, 512, 1024, 2048 or 4096", |bytes| {
                bytes.is_power_of_two() && (256..=4096).contains(&bytes)
            }),
            Self::Pkey => ("a key from 0x0001 to 0xffff", |key| key <= 0xffff && key & 0x7fff != 0),
            // A timeout of 0 would wait for a dead peer for ever.
            Self::Timeout => ("an exponent from 8 to 22", |exponent| (8..=22).contains(&exponent)),
            Self::Memlock => ("a size, such as 4G", |bytes| bytes > 0),
        };
        let value = match text.trim().to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None if [Self::WriteSize, Self::Memlock].contains(&self) => parse_size(text).ok(),
            None => text.trim().parse().ok(),
        };
        let given = crate::text::shortened(text, 40);
        value.filter(|&value| is_allowed(value)).ok_or(BadVerbsValue { setting: self, allowed, given })
    }
}

/// The settings that a round has given a value. Each value is in its setting's range.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerbsSettings(BTreeMap<VerbsSetting, u64>);

impl VerbsSettings {
    pub fn set(&mut self, setting: VerbsSetting, value: &str) -> Result<(), BadVerbsValue> {
        self.0.insert(setting, setting.parse_value(value)?);
        Ok(())
    }

    /// Gives the setting a default of the caller's own. One that is out of range, such as NCCL's -1, is none.
    pub fn set_unless_given(&mut self, setting: VerbsSetting, value: &str) {
        if let Ok(value) = setting.parse_value(value) {
            self.0.entry(setting).or_insert(value);
        }
    }

    pub fn get(&self, setting: VerbsSetting) -> Option<u64> {
        self.0.get(&setting).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_people_write_it_and_is_held_to_its_range() {
        use VerbsSetting::{Depth, Mtu, Pkey, Timeout, TrafficClass, WriteSize};
        let good = [(Pkey, "0X8001"), (WriteSize, "64KiB"), (TrafficClass, " 106"), (Mtu, "1024")];
        assert_eq!(good.map(|(setting, text)| setting.parse_value(text)), [0x8001, 65536, 106, 1024].map(Ok));
        for (setting, text) in [(Pkey, "0x8000"), (Mtu, "1500"), (Depth, "0"), (Depth, "1K"), (Timeout, "0")]
        {
            let error = setting.parse_value(text).unwrap_err().to_string();
            assert!(error.starts_with(&format!("verbs:{setting} takes")) && error.contains(text), "{error}");
        }
    }
}
