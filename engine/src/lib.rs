//! Both ends of the protocol as state machines. No I/O and no async.
//!
//! Each is told of events together with the time, and leaves actions for its owner to carry out.
//! That keeps every deadline and every race testable without sleeping.

pub mod scheduler;
pub mod worker;
