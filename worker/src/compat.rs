//! The names of 0.1.0, which keep working.

pub(crate) mod modules {
    #[deprecated(note = "use `node_check`")]
    pub mod alone {
        pub use crate::node_check::*;
    }
}

pub(crate) mod commands {
    #[deprecated(note = "use `EXEC_CHILD`")]
    pub const TETHER: &str = crate::commands::EXEC_CHILD;
}
