//! What stays the same for a real worker while its node is upgraded or loses a part under it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use tokio::sync::watch;

use crate::confinement::Confinement;
use crate::inventory;
use crate::knobs::KnobState;
use crate::mpi::Installation;
use crate::power::Metering;
use crate::ranks::user::RankUser;

pub(crate) struct Site {
    pub name: NodeName,
    pub program: PathBuf,
    pub library_path: Vec<PathBuf>,
    pub scripts: BTreeMap<String, PathBuf>,
    pub confinement: Option<Confinement>,
    pub knobs: watch::Receiver<KnobState>,
    /// This is `None` in a check, which reads no power.
    pub power: Option<Arc<Metering>>,
}

impl Site {
    /// Takes the node's inventory as it is now, as far as the worker may use the node.
    pub(crate) async fn look(&self) -> (Inventory, Option<Installation>) {
        let (mut inventory, mut mpi) =
            inventory::take(self.name.clone(), &self.program, &self.library_path).await;
        if let Some(confinement) = &self.confinement {
            inventory.policy = Some(confinement.policy.clone());
            if !confinement.mpi_relay {
                (mpi, inventory.mpi) = (None, None);
                inventory.mpi_problem = Some("`mpi_relay` is not set in the worker's configuration".into());
            }
        }
        (inventory, mpi)
    }

    /// The error is a wrong choice of sensors.
    pub(crate) async fn wake_sensors(&self) -> Result<(), String> {
        match &self.power {
            Some(power) => power.wake().await,
            None => Ok(()),
        }
    }

    pub(crate) fn rank_user(&self) -> Option<RankUser> {
        self.confinement.as_ref()?.rank_user
    }
}
