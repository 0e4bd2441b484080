//! Ranks run on the node as it was at its latest inventory. A new inventory makes a new [`Node`].

use std::sync::Arc;

use fleetramp_model::inventory::Inventory;
use fleetramp_process::own_program;
use tokio::process::Command;

use crate::mpi;
use crate::site::Site;
use crate::telemetry::Monitor;

pub(crate) struct Node {
    pub inventory: Inventory,
    pub mpi: Option<mpi::Installation>,
    pub site: Arc<Site>,
    pub monitor: Option<Arc<Monitor>>,
}

impl Node {
    /// Makes the node, and starts to watch its GPUs.
    pub(crate) fn new(site: Arc<Site>, inventory: Inventory, mpi: Option<mpi::Installation>) -> Arc<Self> {
        Arc::new(Self { monitor: Monitor::start(&inventory), inventory, mpi, site })
    }

    /// Makes a hidden command that runs as the ranks' user, with the round's variables.
    pub(crate) fn own_command(&self, hidden_command: &str) -> Command {
        let mut command = own_program(hidden_command);
        command.arg0(&self.site.program).envs(&self.site.knobs.borrow().variables);
        if let Some(user) = self.site.rank_user() {
            command.uid(user.uid).gid(user.gid).current_dir("/").env("HOME", "/");
        }
        command
    }

    /// Makes the command of a rank that gives up root by itself. Nothing of the plan is in its environment.
    pub(crate) fn own_command_as_root(&self, hidden_command: &str) -> Command {
        let mut command = own_program(hidden_command);
        command.arg0(&self.site.program).current_dir("/");
        command
    }
}
