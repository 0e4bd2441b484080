//! What every part of the scheduler works with: the workers' links, the timers and the actions.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use fleetramp_model::inventory::Inventory;
use fleetramp_model::name::NodeName;
use fleetramp_model::protocol::{RoundId, ToWorker};
use fleetramp_model::time::Moment;

use super::action::Action;
use super::clock::ClockOffset;
use super::power::PowerReadings;
use super::settings::Settings;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Presence {
    /// Connected, while its clock is being measured.
    Arriving,
    Present,
    /// Not connected, but it may still come back.
    Away,
    Gone {
        reason: String,
    },
}

#[derive(Debug)]
pub(super) struct Link {
    pub inventory: Option<Inventory>,
    pub presence: Presence,
    pub clock: ClockOffset,
    pub heard: Moment,
    pub power: PowerReadings,
    /// Changes with each connection and each loss, which voids the timers set before.
    pub generation: u64,
}

impl Link {
    pub(super) fn is_connected(&self) -> bool {
        matches!(self.presence, Presence::Arriving | Presence::Present)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Time to ping a connected worker, or to give up on one that is away.
    Link { node: NodeName, generation: u64 },
    /// The end of a round's phase, unless the round has moved on.
    Phase { round: RoundId, generation: u64 },
}

#[derive(Debug, Default)]
pub(super) struct Context {
    pub settings: Settings,
    pub now: Moment,
    pub links: HashMap<NodeName, Link>,
    pub timers: BinaryHeap<Reverse<(Moment, Timer)>>,
    pub actions: Vec<Action>,
}

impl Context {
    /// A message to a worker that is not connected is dropped. Its return makes up for that.
    pub(super) fn send(&mut self, node: &NodeName, message: ToWorker) {
        if self.links.get(node).is_some_and(Link::is_connected) {
            self.actions.push(Action::Send { node: node.clone(), message });
        }
    }

    pub(super) fn presence(&self, node: &NodeName) -> &Presence {
        self.links.get(node).map_or(&Presence::Away, |link| &link.presence)
    }

    pub(super) fn set_timer(&mut self, at: Moment, timer: Timer) {
        self.timers.push(Reverse((at, timer)));
    }
}
