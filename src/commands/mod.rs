//! One file for each command.

pub mod baseline;
pub mod cancel;
pub mod certs;
pub mod check;
pub mod compare;
pub mod coordinator;
pub mod import;
pub mod internal;
pub mod inventory;
pub mod locate;
pub mod manual;
pub mod nodes;
pub mod parse;
pub mod power;
pub mod ramp;
pub mod report;
pub mod restore;
pub mod resume;
pub mod runs;
pub mod schema;
pub mod simulate;
pub mod sweep;
pub mod watch;
pub mod worker;
