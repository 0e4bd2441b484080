//! From suspect to verdict.
//!
//! One bad figure blames nobody. A suspect is confirmed only if it is slow, wrong or hung again in two of
//! three fresh trials beside healthy partners, and in more where the fleet is noisy. Each pass also runs the
//! same trial on healthy parts, so something that befell the whole fleet since the first figure blames nobody
//! either.

mod decision;
mod queue;
mod record;
mod suspect;

pub(crate) use self::queue::{Decided, RetestQueue};
pub(crate) use self::record::{BadRetest, RetestRecord};
pub(crate) use self::suspect::{Part, Priority, Suspect, Test, Vote};
