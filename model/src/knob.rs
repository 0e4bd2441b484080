//! The settings of a node that a plan can change for the length of a round.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::verbs::{BadVerbsValue, VerbsSetting};
use crate::word::word_enum;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Knob {
    /// `env:NAME`, in the environment of the ranks.
    Variable(String),
    /// `file:/PATH`, such as a sysctl.
    File(String),
    /// `program:NAME`, a pair of commands in the worker's own list.
    Program(String),
    /// `gpu:clock_mhz`, the lock on the SM clock of all the node's GPUs.
    GpuClock,
    /// `tcp:congestion_control`, on the sockets of the TCP backend.
    TcpAlgorithm,
    /// `dcqcn:NAME`, on every mlx5 NIC.
    Dcqcn(Dcqcn),
    /// `opensm:NAME`, an option of the subnet manager.
    Opensm(String),
    /// `template:NAME`, a place in the policy template of NVIDIA's OpenSM.
    Template(String),
    /// `verbs:NAME`, on the queue pairs of our own RDMA traffic.
    Verbs(VerbsSetting),
}

word_enum! {
    /// The parameters of DCQCN's reaction point.
    Dcqcn {
        AiRate = "ai_rate",
        HaiRate = "hai_rate",
        TimeReset = "time_reset",
        ByteReset = "byte_reset",
        Gd = "gd",
        MinDecFac = "min_dec_fac",
        MinRate = "min_rate",
        DceTcpG = "dce_tcp_g",
        RateReduceMonitorPeriod = "rate_reduce_monitor_period",
        Enable = "enable",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadKnob {
    #[error(
        "{0:?} is not a knob; write env:NAME, file:/PATH, program:NAME, tcp:congestion_control, verbs:NAME, \
         dcqcn:NAME, opensm:NAME, template:NAME or gpu:clock_mhz"
    )]
    Form(String),
    #[error(transparent)]
    Name(#[from] crate::word::UnknownWord),
}

pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

impl Dcqcn {
    /// Beyond this a value means nothing. The firmware may take less, which the read-back shows.
    pub fn range(self) -> std::ops::RangeInclusive<u32> {
        match self {
            Self::Enable => 0..=1,
            Self::Gd => 0..=15,
            Self::MinDecFac => 0..=100,
            _ => 0..=u32::MAX,
        }
    }

    /// Its files under the vendor's driver and under the mainline one, as glob patterns.
    pub fn patterns(self) -> Vec<String> {
        let vendor = |file: &str| format!("/sys/class/net/*/ecn/roce_rp/{file}");
        let mainline = format!("/sys/kernel/debug/mlx5/*/cc_params/rp_{self}");
        match self {
            Self::Enable => vec![vendor("enable/[0-7]")],
            Self::DceTcpG | Self::RateReduceMonitorPeriod => vec![vendor(self.word()), mainline],
            _ => vec![vendor(&format!("rpg_{self}")), mainline],
        }
    }
}

impl Knob {
    /// Its value is the text of a policy file.
    pub const OPENSM_POLICY: &str = "policy";
    /// It changes nothing, and has the subnet manager held and watched through the control's round.
    pub const OPENSM_AS_FOUND: &str = "as_found";

    pub fn opensm(name: &str) -> Self {
        Self::Opensm(name.into())
    }

    /// Sees that the value is in range, if this is one of the settings of verbs.
    pub fn check_verbs_value(&self, value: &str) -> Result<(), BadVerbsValue> {
        if let Self::Verbs(setting) = self { setting.parse_value(value).map(drop) } else { Ok(()) }
    }

    pub fn is_of_verbs(&self) -> bool {
        matches!(self, Self::Verbs(_))
    }

    pub fn is_of_opensm(&self) -> bool {
        matches!(self, Self::Opensm(_) | Self::Template(_))
    }

    /// Whether it changes the node for other processes too, and so needs a journal.
    pub fn affects_others(&self) -> bool {
        !matches!(self, Self::Variable(_) | Self::TcpAlgorithm | Self::Verbs(_))
    }

    /// Whether it needs `--allow-fabric-changes`. Clocks are locked only on GPUs that nobody is using.
    pub fn needs_consent(&self) -> bool {
        self.affects_others() && *self != Self::GpuClock
    }
}

impl FromStr for Knob {
    type Err = BadKnob;

    fn from_str(text: &str) -> Result<Self, BadKnob> {
        Ok(match text.split_once(':') {
            Some(("env", name)) if is_plain_name(name) => Self::Variable(name.into()),
            Some(("file", path)) if path.starts_with('/') && !path.contains(char::is_control) => {
                Self::File(path.into())
            }
            Some(("program", name)) if is_plain_name(name) => Self::Program(name.into()),
            Some(("gpu", "clock_mhz")) => Self::GpuClock,
            Some(("tcp", "congestion_control")) => Self::TcpAlgorithm,
            Some(("dcqcn", name)) if is_plain_name(name) => {
                Self::Dcqcn(name.trim_start_matches("rpg_").trim_start_matches("rp_").parse()?)
            }
            Some(("opensm", name)) if is_plain_name(name) => Self::opensm(name),
            Some(("template", name)) if is_plain_name(name) => Self::Template(name.into()),
            Some(("verbs", name)) if is_plain_name(name) => Self::Verbs(name.parse()?),
            _ => return Err(BadKnob::Form(crate::text::shortened(text, 60))),
        })
    }
}

impl TryFrom<String> for Knob {
    type Error = BadKnob;

    fn try_from(text: String) -> Result<Self, BadKnob> {
        text.parse()
    }
}

impl From<Knob> for String {
    fn from(knob: Knob) -> Self {
        knob.to_string()
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{path}"),
            Self::Program(name) => write!(f, "program:{name}"),
            Self::GpuClock => f.write_str("gpu:clock_mhz"),
            Self::TcpAlgorithm => f.write_str("tcp:congestion_control"),
            Self::Dcqcn(name) => write!(f, "dcqcn:{name}"),
            Self::Opensm(name) => write!(f, "opensm:{name}"),
            Self::Template(name) => write!(f, "template:{name}"),
            Self::Verbs(name) => write!(f, "verbs:{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "env:NCCL_IB_TC",
                "file:/proc/sys/net/a*",
                "opensm:threshold",
                "dcqcn:rpg_ai_rate",
                "program:roce",
            ],
            2000,
            |text| drop(text.parse::<Knob>()),
        );
    }
}
