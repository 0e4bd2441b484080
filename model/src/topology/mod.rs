//! How the nodes are cabled: the switches of every tier, the cables between them, and their routes.

mod graph;

use serde::{Deserialize, Serialize};

pub use self::graph::{CableId, Hop, Pod, PodId, SwitchGraph, SwitchId};
use crate::name::NodeName;

/// InfiniBand's addresses above this one are for multicast.
pub const GREATEST_LID: u32 = 0xbfff;

/// How the nodes are cabled. Empty when it is not known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub leaves: Vec<Leaf>,
    /// Where the user keeps it, for the commands that a report suggests.
    pub file: Option<String>,
    /// This has the switches of every tier. A leaf is among them under its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<Switch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switch_cables: Vec<SwitchCable>,
    /// These are Slurm's blocks, which are its way to describe NVLink domains.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    /// The user keeps the forwarding tables here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routes_file: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    pub name: String,
    pub nodes: Vec<NodeName>,
    /// Empty where only the nodes are known.
    pub cables: Vec<Cable>,
}

/// From a switch's port to an adapter's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cable {
    pub switch_port: u32,
    /// The adapter port's, as `0x` and 16 digits.
    pub guid: String,
    /// Both are known only where the host has described its adapter.
    pub host: Option<NodeName>,
    pub rail: Option<String>,
    /// The forwarding tables know the adapter's port by this address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lid: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub name: String,
    /// It is written as `0x` and 16 digits.
    pub guid: Option<String>,
    pub lid: Option<u32>,
    /// This is its forwarding table, which has the port that leads to each LID, or 0. It is empty if the routes
    /// are not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub out_ports: Vec<u16>,
}

/// A cable between two switches. Slurm's files give only which switches are joined, and no ports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwitchCable {
    /// These are positions in [`Topology::switches`].
    pub near: u32,
    pub far: u32,
    pub near_port: Option<u32>,
    pub far_port: Option<u32>,
    /// This is the link's width and speed, such as `4xNDR`.
    pub rate: Option<String>,
}

impl SwitchCable {
    /// Returns the nominal rate of all its lanes together.
    pub fn gigabits_per_s(&self) -> Option<f64> {
        let (lanes, speed) = self.rate.as_ref()?.split_once(['x', 'X'])?;
        let of_a_lane = match speed {
            "SDR" => 2.5,
            "DDR" => 5.0,
            "QDR" | "FDR10" => 10.0,
            "FDR" => 14.0,
            "EDR" => 25.0,
            "HDR" => 50.0,
            "NDR" => 100.0,
            "XDR" => 200.0,
            _ => return None,
        };
        Some(f64::from(lanes.parse::<u8>().ok()?) * of_a_lane)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    pub nodes: Vec<NodeName>,
}

impl Topology {
    pub fn has_routes(&self) -> bool {
        self.switches.iter().any(|switch| !switch.out_ports.is_empty())
    }
}

/// Writes a GUID as a topology holds it.
pub fn show_guid(guid: u64) -> String {
    format!("{guid:#018x}")
}
