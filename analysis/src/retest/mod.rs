//! From suspect to ruling.
//!
//! One bad figure blames nobody. A suspect is confirmed if it is slow, wrong or hung again in most of its
//! retests, or if it has more lapses than chance would give any part. Each pass also runs the same trial on
//! healthy parts, so something that befell the whole fleet since the first figure blames nobody either.
//!
//! Every kind of part has a [`RetestRecord`], and [`decide`] rules on them all. The [`RetestQueue`] runs the
//! retests of parts inside a node. Links need partners, and [`crate::locate`] chooses those.

mod chance;
mod decision;
mod part;
mod queue;
mod record;
mod suspect;

pub(crate) use self::chance::chance_among;
pub(crate) use self::decision::{Decided, Patience, Ruling, decide};
pub(crate) use self::part::Part;
pub(crate) use self::queue::RetestQueue;
pub(crate) use self::record::{Look, RetestRecord};
pub(crate) use self::suspect::{Suspect, Test};
