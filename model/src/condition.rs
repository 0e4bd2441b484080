//! What a GPU and its driver say of its state, as against what its sensors measure.

use serde::{Deserialize, Serialize};

use crate::word::word_enum;

/// Whatever the card or the driver cannot tell is absent, or false.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub recovery_action: Option<RecoveryAction>,
    pub nvlinks: Option<Nvlinks>,
    pub fabric_faults: Vec<FabricFault>,
    /// This counts the uncorrected errors in the GPU's caches and registers since the card was made.
    pub sram_errors: Option<u64>,
    /// The card has had so many of them that NVIDIA's field diagnostic would fail it.
    pub is_over_sram_threshold: bool,
    /// Cards before Ampere retire pages of memory, where later ones remap rows.
    pub retired_pages: Option<u64>,
    pub is_retirement_pending: bool,
    pub has_unrepairable_memory: bool,
    pub is_inforom_corrupt: bool,
    /// The GPU came this near to its hardware slowdown. It is read only where the card gives no temperature
    /// for that.
    pub thermal_margin_c: Option<u32>,
    pub logged_errors: Vec<LoggedError>,
}

word_enum! {
    /// What the driver asks for before the GPU is used again.
    RecoveryAction {
        None = "none",
        Reset = "reset",
        Reboot = "reboot",
        DrainPeerTraffic = "drain_p2p",
        DrainAndReset = "drain_and_reset",
        /// A newer driver asks for something that has no name here.
        Other = "other",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nvlinks {
    /// This includes the links that sleep to save power.
    pub up: u32,
    /// These are the numbers of the links that are inactive, by design or not.
    pub inactive: Vec<u32>,
    pub reach_a_switch: bool,
}

word_enum! {
    /// What is wrong with a GPU's place in a fabric of NVSwitches.
    FabricFault {
        NotRegistered = "not_registered",
        Registering = "registering",
        RegistrationFailed = "registration_failed",
        DegradedBandwidth = "degraded_bandwidth",
        UnhealthyRoute = "unhealthy_route",
        Misconfigured = "misconfigured",
        Recovering = "recovering",
    }
}

/// An Xid or an SXid in the kernel's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LoggedError {
    /// It is an SXid, which comes from one of the node's NVSwitches.
    pub is_of_a_switch: bool,
    pub number: u32,
    /// The line itself calls the error fatal, as those of NVLink can.
    pub is_called_fatal: bool,
    pub age: Age,
}

word_enum! {
    /// When an error was logged.
    Age {
        /// It came while the GPU was being watched, since its last report.
        New = "new",
        SinceReset = "since_reset",
        /// It is not known whether the GPU has been reset since.
        Undated = "undated",
        BeforeReset = "before_reset",
    }
}
