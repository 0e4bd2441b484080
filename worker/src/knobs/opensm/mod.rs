//! The subnet manager's congestion control, as one knob.
//!
//! Taking options out of the file resets nothing, in OpenSM or in the hardware. So going back takes
//! three steps: send the values that the hardware had, reload with the site's, and put the file back.

mod apply;
mod daemon;
mod fabric;
mod site_file;
mod tools;

pub(super) use self::apply::apply;
pub(super) use self::daemon::Daemon;
pub(super) use self::fabric::Fabric;
