//! What the nodes' power sensors say of rounds, steps and runs. A machine counts once, however many workers it has.

mod account;
pub mod cap;
mod forecast;
mod round;
mod step;

pub use self::account::PowerAccount;
pub use self::round::RoundPower;
pub use self::step::{PowerRise, of_step, power_rises};
