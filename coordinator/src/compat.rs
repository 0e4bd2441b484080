//! The names of 0.1.0, which keep working.

pub(crate) mod modules {
    #[deprecated(note = "use `in_process`")]
    pub mod alone {
        pub use crate::in_process::*;
    }

    #[deprecated(note = "use `service`")]
    pub mod standing {
        pub use crate::service::*;
    }
}

pub(crate) mod dashboard {
    #[deprecated(note = "use `DashboardListener`")]
    pub type Door = crate::dashboard::DashboardListener;

    // A type alias would break `use DoorError::Unguarded`.
    #[deprecated(note = "use `ListenerError`")]
    pub use crate::dashboard::ListenerError as DoorError;
}
