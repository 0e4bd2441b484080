//! The worker of a check: one node, other jobs on it, and no coordinator but its own process.

mod cores;
mod device_lock;
mod driver;
mod ports;
mod preparation;
mod share;

use std::path::PathBuf;
use std::sync::Arc;

use fleetramp_model::inventory::Inventory;
use fleetramp_model::protocol::{ToCoordinator, ToWorker};
use fleetramp_proto::channel::CallError;
use fleetramp_proto::{Wire, v1};
use tokio::sync::{mpsc, watch};

pub use self::driver::run_glance;
pub use self::preparation::{Prepared, Request, prepare};
pub use self::share::{GpuNumbers, Share};
use crate::connection::Event;
use crate::node::Node;
use crate::ranks::supervisor::Ranks;
use crate::runtime::{self, Parts};
use crate::site::Site;

/// Works until the other ends of the channels are dropped. It needs a single-threaded runtime.
pub async fn serve(
    inventory: Inventory,
    program: PathBuf,
    (to_coordinator, mut from_coordinator): (mpsc::Sender<ToCoordinator>, mpsc::Receiver<ToWorker>),
) {
    let site = Arc::new(Site {
        name: inventory.name.clone(),
        program,
        library_path: Vec::new(),
        scripts: Default::default(),
        confinement: None,
        power: None,
        knobs: watch::Sender::default().subscribe(),
    });
    let ranks = Ranks::Real(Node::new(site, inventory.clone(), None));
    let link = |events: mpsc::Sender<Event>| async move {
        let (outbox, mut outgoing) = mpsc::channel::<ToCoordinator>(to_coordinator.max_capacity());
        let _ = events.send(Event::Connected(outbox)).await;
        loop {
            tokio::select! {
                Some(message) = outgoing.recv() => {
                    // The conversion refuses a figure that is not finite, as it does for a worker on the network.
                    let wire: v1::ToCoordinator = message.to_wire();
                    if let Ok(message) = ToCoordinator::from_wire(wire) {
                        let _ = to_coordinator.try_send(message);
                    }
                }
                message = from_coordinator.recv() => match message {
                    Some(message) => _ = events.send(Event::Message(Box::new(message))).await,
                    None => return CallError::Failed("the check is over".into()),
                },
            }
        }
    };
    let parts = Parts { inventory, ranks, spool: None, spooled: Vec::new(), knobs: None };
    let _ = runtime::serve(parts, link, std::future::pending()).await;
}
