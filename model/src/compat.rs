//! The names that release 0.1.0 had for items that have been renamed since.

#[deprecated(note = "use `fleet_status`")]
pub mod standing {
    // A type alias would break `use Party::Admin`.
    pub use crate::fleet_status::CertRole as Party;
    pub use crate::fleet_status::*;
}
