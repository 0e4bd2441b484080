//! A run's plan: everything that the user decided, with the profile's defaults filled in.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::name::NodeName;
use crate::time::seconds;
use crate::word::word_enum;
use crate::workload::{Algorithm, Backend, Collective, Precision};

word_enum! {
    Profile {
        Quick = "quick",
        Standard = "standard",
        BurnIn = "burn-in",
        Prolog = "prolog",
    }
}

word_enum! {
    Only {
        Compute = "compute",
        Collective = "collective",
    }
}

word_enum! {
    Launcher {
        Local = "local",
        Ssh = "ssh",
    }
}

/// Stored with the run, and never changed afterwards.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub profile: Profile,
    /// Below 2^53, so that every JSON reader keeps it exact.
    pub seed: u64,
    pub nodes: Vec<NodeName>,
    pub launch: Launch,
    pub phases: Phases,
    pub only: Option<Only>,
    pub precisions: Vec<Precision>,
    /// `None` chooses from the inventories.
    pub backend: Option<Backend>,
    pub collective: Collective,
    pub algorithm: Algorithm,
    /// `None` chooses from the number of ranks.
    pub size_bytes: Option<u64>,
    pub interfaces: Vec<String>,
    pub hcas: Vec<String>,
    /// Empty for 2, 4, … and all.
    pub node_counts: Vec<usize>,
    pub max_parallel: Option<usize>,
    pub keep_failed: bool,
    pub allow_missing: usize,
    pub strict: bool,
    pub deadline_s: Option<f64>,
    pub limits: Limits,
    pub thresholds: Thresholds,
}

/// How an embedded run starts its workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub launcher: Launcher,
    /// The command that stands in for ssh. Empty for ssh itself.
    pub rsh: Vec<String>,
    /// A path, not the text: set-up files can hold secrets, and plans go into results.
    pub worker_setup: Option<PathBuf>,
    pub worker_binary: Option<String>,
    /// `None` for a free port.
    pub listen: Option<SocketAddr>,
    #[serde(rename = "timeout_s", with = "seconds")]
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Phases {
    /// The rest before each step.
    #[serde(rename = "idle_s", with = "seconds")]
    pub idle: Duration,
    #[serde(rename = "warm_up_s", with = "seconds")]
    pub warm_up: Duration,
    #[serde(rename = "steady_s", with = "seconds")]
    pub steady: Duration,
    /// The window of a device alone, of the pair screen and of a retest.
    #[serde(rename = "solo_s", with = "seconds")]
    pub solo: Duration,
    /// Compute and traffic together on all nodes, at the end. Zero for none.
    #[serde(rename = "soak_s", with = "seconds")]
    pub soak: Duration,
    /// `None` chooses from the number of nodes.
    pub stagger_s: Option<f64>,
    #[serde(rename = "setup_timeout_s", with = "seconds")]
    pub setup_timeout: Duration,
    #[serde(rename = "progress_timeout_s", with = "seconds")]
    pub progress_timeout: Duration,
}

/// The user's own limits. Missing one fails the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub min_score_pct: Option<f64>,
    pub min_busbw_bytes_per_s: Option<f64>,
    pub min_flops_per_s: BTreeMap<Precision, f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    /// A step under this efficiency is the knee.
    pub knee_pct: f64,
    /// The least shortfall that makes a suspect of a figure between nodes.
    pub least_effect_pct: f64,
    /// The same for a figure that a CPU limits. CPUs are often shared, so it is wider.
    pub cpu_least_effect_pct: f64,
    /// A figure under this share of its link's rate is a warning.
    pub ceiling_pct: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { knee_pct: 90.0, least_effect_pct: 8.0, cpu_least_effect_pct: 25.0, ceiling_pct: 50.0 }
    }
}

impl Profile {
    pub fn phases(self) -> Phases {
        let (idle, warm_up, steady, solo, soak, progress_timeout) = match self {
            Self::Prolog => (0.0, 0.2, 1.0, 1.0, 0.0, 10.0),
            Self::Quick => (0.2, 0.3, 2.0, 2.0, 0.0, 10.0),
            Self::Standard => (5.0, 5.0, 60.0, 10.0, 0.0, 45.0),
            Self::BurnIn => (15.0, 15.0, 300.0, 30.0, 3600.0, 45.0),
        };
        let seconds = Duration::from_secs_f64;
        Phases {
            idle: seconds(idle),
            warm_up: seconds(warm_up),
            steady: seconds(steady),
            solo: seconds(solo),
            soak: seconds(soak),
            stagger_s: None,
            setup_timeout: seconds(60.0),
            progress_timeout: seconds(progress_timeout),
        }
    }

    /// Whether it runs every precision and ends by loading the spines.
    pub fn is_thorough(self) -> bool {
        matches!(self, Self::Standard | Self::BurnIn)
    }
}

impl Plan {
    /// The profile's plan, with nothing overridden.
    pub fn new(profile: Profile, nodes: Vec<NodeName>, seed: u64) -> Self {
        let precisions = if profile.is_thorough() { &Precision::ON_CPU[..] } else { &Precision::ON_CPU[..1] };
        Self {
            profile,
            seed,
            nodes,
            launch: Launch {
                launcher: Launcher::Local,
                rsh: Vec::new(),
                worker_setup: None,
                worker_binary: None,
                listen: None,
                timeout: Duration::from_secs(60),
            },
            phases: profile.phases(),
            only: None,
            precisions: precisions.to_vec(),
            backend: None,
            collective: Collective::AllReduce,
            algorithm: Algorithm::Ring,
            size_bytes: None,
            interfaces: Vec::new(),
            hcas: Vec::new(),
            node_counts: Vec::new(),
            max_parallel: None,
            keep_failed: false,
            allow_missing: 0,
            strict: false,
            deadline_s: None,
            limits: Limits::default(),
            thresholds: Thresholds::default(),
        }
    }

    pub fn runs_compute(&self) -> bool {
        self.only != Some(Only::Collective)
    }

    pub fn runs_collectives(&self) -> bool {
        self.only != Some(Only::Compute)
    }
}
