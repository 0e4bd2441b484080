//! A round's knobs can fail to be applied in two ways.

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotApplied {
    /// This value could not be set, and another one might.
    #[error("{0}")]
    NotSet(String),
    /// No other value would fare better.
    #[error("{0}")]
    Refused(String),
}
