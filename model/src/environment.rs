//! What affects a node's results: its hash, and how two of them differ.
//!
//! Identity and observations are left out, so twin nodes hash alike, idle or loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::hostlist::fold;
use crate::name::NodeName;
use crate::text::{one_line, shortened};
use crate::word::word_enum;

/// A probe that found nothing has no key, and one that failed has the value [`UNKNOWN`].
pub type Env = BTreeMap<String, String>;

pub const UNKNOWN: &str = "unknown";
pub const GPU_COUNT: &str = "gpu.count";
pub const LOCKED_CLOCK: &str = "gpu.locked_clock_mhz";
const MOST_SHOWN: usize = 120;

word_enum! {
    Layer {
        Hardware = "hardware",
        Software = "software",
        Tuning = "tuning",
    }
}

impl Layer {
    pub fn of(key: &str) -> Self {
        match key {
            "cpu.model" | "cpu.cores" | "cpu.simd" | "memory_gib" | GPU_COUNT | "gpu.model"
            | "gpu.memory_mib" | "rails" => Self::Hardware,
            "kernel" | "driver" | "cuda" | "cublas_lt" | "nccl" | "mpi" | "gpu.vbios" | "nic.firmware" => {
                Self::Software
            }
            _ => Self::Tuning,
        }
    }
}

pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Each value comes with its length, so that no value can pass for two fields.
pub fn hash<'a>(fields: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let lines: String =
        fields.into_iter().map(|(key, value)| format!("{key}={}:{value}\n", value.len())).collect();
    format!("sha256:{}", sha256(&format!("fleetramp-env-1\n{lines}")))
}

/// The keys whose probes failed. With any, equal hashes prove nothing.
pub fn unknown_keys(env: &Env) -> impl Iterator<Item = &str> {
    env.iter().filter(|(_, value)| value.split(',').any(|part| part == UNKNOWN)).map(|(key, _)| key.as_str())
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hashes {
    pub env_hash: String,
    pub hardware_hash: String,
    pub software_hash: String,
    pub tuning_hash: String,
}

impl Hashes {
    pub fn of(env: &Env) -> Self {
        let [hardware_hash, software_hash, tuning_hash] = [Layer::Hardware, Layer::Software, Layer::Tuning]
            .map(|layer| hash(env.iter().filter(|(key, _)| Layer::of(key) == layer)));
        Self { env_hash: hash(env), hardware_hash, software_hash, tuning_hash }
    }
}

/// The nodes that share one `env_hash`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Environment {
    #[serde(flatten)]
    pub hashes: Hashes,
    /// A folded host list.
    pub nodes: String,
    pub node_count: usize,
    pub env: Env,
}

/// The largest group first.
pub fn groups<'a>(nodes: impl IntoIterator<Item = (&'a NodeName, &'a Env)>) -> Vec<Environment> {
    let mut members: BTreeMap<&Env, Vec<&NodeName>> = BTreeMap::new();
    for (name, env) in nodes {
        members.entry(env).or_default().push(name);
    }
    let group = |(env, names): (&Env, Vec<&NodeName>)| Environment {
        hashes: Hashes::of(env),
        node_count: names.len(),
        nodes: fold(names),
        env: env.clone(),
    };
    let mut groups: Vec<_> = members.into_iter().map(group).collect();
    groups.sort_by(|a, b| b.node_count.cmp(&a.node_count).then(a.nodes.cmp(&b.nodes)));
    groups
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub fn differences(before: &Env, after: &Env) -> Vec<Difference> {
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let of_key = |key: &String| Difference {
        key: key.clone(),
        before: before.get(key).cloned(),
        after: after.get(key).cloned(),
    };
    keys.into_iter().map(of_key).filter(|difference| difference.before != difference.after).collect()
}

fn shown(value: Option<&String>) -> String {
    value.map_or("none".into(), |value| shortened(&one_line(value), MOST_SHOWN))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} → {}", one_line(&self.key), shown(self.before.as_ref()), shown(self.after.as_ref()))
    }
}

pub fn listed<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    differences.into_iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

/// For each value that is not the usual one, its nodes and a sentence such as "gpu[17,40]: driver
/// 550.54.15, the other 510 have 575.57.08".
pub fn odd_ones(nodes: &[(&NodeName, &Env)]) -> Vec<(Vec<NodeName>, String)> {
    let keys: BTreeSet<_> = nodes.iter().flat_map(|(_, env)| env.keys()).collect();
    let mut odd: BTreeMap<Vec<&NodeName>, Vec<String>> = BTreeMap::new();
    for key in keys {
        let mut by_value: BTreeMap<_, Vec<&NodeName>> = BTreeMap::new();
        for (name, env) in nodes.iter() {
            by_value.entry(env.get(key)).or_default().push(name);
        }
        let mut values: Vec<_> = by_value.into_iter().collect();
        values.sort_by_key(|(_, names)| (std::cmp::Reverse(names.len()), names[0]));
        let [(usual, most), others @ ..] = &values[..] else { continue };
        let who = match (most.len(), others.len()) {
            (1, _) => format!("{} has", most[0]),
            (count, 1) => format!("the other {count} have"),
            (count, _) => format!("{count} others have"),
        };
        for (value, names) in others {
            odd.entry(names.clone()).or_default().push(format!(
                "{} {}, {who} {}",
                one_line(key),
                shown(*value),
                shown(*usual)
            ));
        }
    }
    let sentence = |(names, parts): (Vec<&NodeName>, Vec<String>)| {
        let text = format!("{}: {}", fold(names.iter().copied()), parts.join("; "));
        (names.into_iter().cloned().collect(), text)
    };
    odd.into_iter().map(sentence).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(fields: &[(&str, &str)]) -> Env {
        fields.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn the_encoding_is_pinned() {
        // printf 'fleetramp-env-1\na=1:x\nb=2:yz\n' | sha256sum
        assert_eq!(
            hash(&env(&[("b", "yz"), ("a", "x")])),
            "sha256:175c831f7b8ce51fadbef4a4a2a6cd12ea4d3e3d8025d5e3927630829a09ee05"
        );
        // The same over `driver=9:575.57.08`, over `gpu.count=1:8`, and over nothing.
        let hashes = Hashes::of(&env(&[("driver", "575.57.08"), ("gpu.count", "8")]));
        assert_eq!(
            hashes.software_hash,
            "sha256:b24022b1675c3fe5d95f0656720aa24fdd3b03790238c7d220c6b8b3d7f3f4d3"
        );
        assert_eq!(
            hashes.hardware_hash,
            "sha256:193b9f36d96c12f8552d6d3d1af022609642200283d054c526bfc0459bbdc20d"
        );
        assert_eq!(
            hashes.tuning_hash,
            "sha256:8d0379ceb0ef7e6fc06015876b06365e580e90f2d52a94547a91c2eed188dd56"
        );
    }

    #[test]
    fn absent_empty_and_failed_probes_all_differ() {
        let hashes: BTreeSet<_> =
            [env(&[]), env(&[("a", "")]), env(&[("a", UNKNOWN)])].iter().map(hash).collect();
        assert_eq!(hashes.len(), 3);
        assert_eq!(unknown_keys(&env(&[("a", "1,unknown"), ("b", "1")])).collect::<Vec<_>>(), ["a"]);
    }

    #[test]
    fn the_odd_nodes_are_held_against_the_rest() {
        let (old, new) = (
            env(&[("driver", "550.54.15"), ("kernel", "6")]),
            env(&[("driver", "575.57.08"), ("kernel", "6")]),
        );
        let names = crate::hostlist::expand("gpu[1-512]").unwrap();
        let nodes: Vec<_> =
            (1..).zip(&names).map(|(n, name)| (name, if n == 17 || n == 40 { &old } else { &new })).collect();
        let odd: Vec<_> = odd_ones(&nodes).into_iter().map(|(_, sentence)| sentence).collect();
        assert_eq!(odd, ["gpu[17,40]: driver 550.54.15, the other 510 have 575.57.08"]);
        assert_eq!(groups(nodes).iter().map(|group| group.node_count).collect::<Vec<_>>(), [510, 2]);
    }
}
