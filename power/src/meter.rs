//! An open source offers sensors, and reads those that are chosen.

use fleetramp_model::power::Scope;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Watts(f64),
    Counter {
        joules: f64,
        wraps_at: Option<f64>,
        /// The counter has counted for this long, by its own clock.
        clock_s: Option<f64>,
    },
}

pub(crate) trait Meter {
    /// Returns one value for each of these places among its offers.
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>>;
}

pub(crate) struct Offer {
    pub name: String,
    pub scope: Scope,
    pub is_counter: bool,
    /// The sensor is read when the user chooses none.
    pub is_usual: bool,
}

/// The error says why the node has no such source.
pub(crate) type Opened = Result<(Box<dyn Meter>, Vec<Offer>), String>;
impl Offer {
    pub(crate) fn counter(name: String, scope: Scope) -> Self {
        Self { name, scope, is_counter: true, is_usual: scope != Scope::Part }
    }

    pub(crate) fn gauge(name: String, is_of_the_node: bool) -> Self {
        Self {
            name,
            scope: if is_of_the_node { Scope::Node } else { Scope::Part },
            is_counter: false,
            is_usual: is_of_the_node,
        }
    }
}
