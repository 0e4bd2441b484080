//! What the timing of a collective needs from the library that runs it.

use std::time::Duration;

use fleetramp_model::outcome::Fault;

use super::data::Layout;

/// A backend owns the buffers of a collective, and moves data between them.
pub trait Backend {
    type Buffers;

    /// Allocates the buffers, and fills in the input.
    fn buffers(&mut self, layout: Layout) -> Result<Self::Buffers, Fault>;

    /// Runs the collective, and returns the time of one run.
    fn time(&mut self, buffers: &mut Self::Buffers) -> Result<Duration, Fault>;

    /// Returns how many runs the last call of `time` made back to back.
    fn last_repeats(&self) -> u32 {
        1
    }

    /// Checks the output, and leaves every word of it wrong, so that a collective that moves
    /// nothing cannot pass on the last one's result.
    fn verify_and_spoil(&mut self, buffers: &mut Self::Buffers) -> Result<(), Fault>;

    /// Returns the greatest of all ranks' values, which makes it a barrier too.
    fn greatest(&mut self, value: u64) -> Result<u64, Fault>;
}
