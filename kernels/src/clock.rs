//! The machine's monotonic clock. Unlike `Instant`, its readings mean the same in another process.

use fleetramp_model::time::Moment;
use rustix::time::{ClockId, clock_gettime};

pub fn now() -> Moment {
    let time = clock_gettime(ClockId::Monotonic);
    Moment(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn sleep_until(moment: Moment) {
    std::thread::sleep(moment.since(now()));
}
