//! The names that 0.1.0 gave to items which have since been renamed.

#[deprecated(note = "use `link::Handshake`")]
pub type Greeting = crate::link::Handshake;
