//! What the nodes' power sensors say of rounds, steps and runs. A machine counts once, however many workers
//! it has.

mod account;
pub(crate) mod cap;
mod forecast;
mod round;
mod step;

pub(crate) use self::account::PowerAccount;
pub(crate) use self::round::RoundPower;
pub(crate) use self::step::{PowerRise, of_step, power_rises};
