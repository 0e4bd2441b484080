//! Names that end up in command lines and paths, checked once when they are made.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::shortened;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{given:?} is not a {what}: use at most {limit} letters, digits, `.`, `-` and `_`, starting with a letter or digit"
)]
pub struct BadName {
    given: String,
    what: &'static str,
    limit: usize,
}

fn check(text: &str, what: &'static str, limit: usize) -> Result<(), BadName> {
    let plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b));
    if plain && text.len() <= limit && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Ok(())
    } else {
        Err(BadName { given: shortened(text, 60), what, limit })
    }
}

macro_rules! name_type {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                $check(text).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(
    /// A host name or IP address, as the user wrote it.
    NodeName,
    |text: &str| if text.parse::<Ipv6Addr>().is_ok() { Ok(()) } else { check(text, "host name", 253) }
);

name_type!(
    /// A run's `ramp_run_id`.
    RunId,
    |text| check(text, "run id", 128)
);

name_type!(
    /// As a batch system writes it: `4711`, `4711_3`, `4711+0` or `4711[3].server`.
    JobId,
    |text: &str| check(&text.replace(['+', '[', ']', '@'], "_"), "job id", 255)
);

impl NodeName {
    /// The first label of a fully qualified name; `None` for a short name or an address.
    pub fn short(&self) -> Option<&str> {
        let (short, _) = self.0.split_once('.')?;
        self.0.parse::<IpAddr>().is_err().then_some(short)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_a_shell_or_ssh_would_act_on_are_refused() {
        for text in ["", "-oProxyCommand=x", "a b", "a;b", "$(x)", "../x", ".", "a/b", "é"] {
            assert!(text.parse::<NodeName>().is_err(), "{text}");
            assert!(text.parse::<RunId>().is_err(), "{text}");
        }
    }

    #[test]
    fn addresses_have_no_short_form() {
        let short = |text: &str| text.parse::<NodeName>().unwrap().short().map(str::to_owned);
        assert_eq!(short("gpu1.example.org").as_deref(), Some("gpu1"));
        assert_eq!(short("10.0.0.1"), None);
        assert_eq!(short("fd00::1"), None);
    }
}
