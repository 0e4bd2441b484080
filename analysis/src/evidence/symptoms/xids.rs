//! How bad each Xid and SXid is, when it is new and when it is from before the run.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fleetramp_model::condition::{Age, LoggedError};
use fleetramp_model::finding::{Code, Status};

use super::{Examination, Symptom, described};

/// For these, NVIDIA's catalogue says to reset the GPU or to restart the machine, or DCGM fails the GPU.
const FATAL: [u32; 18] = [46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158];
/// These are Blackwell's NVLink errors. Only the line in the kernel's log says whether one is fatal.
const OF_NVLINK: RangeInclusive<u32> = 144..=150;
/// These are usually a program's doing, such as that of a rank that we stopped.
const OF_PROGRAMS: [u32; 6] = [13, 31, 32, 43, 45, 69];
const IF_RESET: &str = "if it has been reset since, clear the kernel's log with `dmesg -C`";

fn is_fatal(error: &LoggedError) -> bool {
    if error.is_of_a_switch {
        error.is_called_fatal
    } else {
        FATAL.contains(&error.number) || (OF_NVLINK.contains(&error.number) && error.is_called_fatal)
    }
}

/// Lists the numbers in order and each once, if there are any.
pub(in crate::evidence) fn listed(numbers: impl Iterator<Item = u32>) -> Option<String> {
    let numbers: Vec<_> = numbers.collect::<BTreeSet<_>>().iter().map(u32::to_string).collect();
    (!numbers.is_empty()).then(|| numbers.join(", "))
}

impl Examination<'_> {
    fn logged(&self, is_of_a_switch: bool, age: Age, fatal: bool) -> impl Iterator<Item = u32> {
        let is_wanted = move |error: &&LoggedError| {
            (error.is_of_a_switch, error.age, is_fatal(error)) == (is_of_a_switch, age, fatal)
        };
        self.condition.logged_errors.iter().filter(is_wanted).map(|error| error.number)
    }

    /// An earlier Xid counts only if it needs a reset. Any other would warn until the next reboot.
    pub(super) fn of_xids(&self) -> Vec<Symptom> {
        let raised = || self.telemetry.xids.iter().copied();
        let fatal = raised().filter(|xid| FATAL.contains(xid)).chain(self.logged(false, Age::New, true));
        let others = raised().filter(|xid| !FATAL.contains(xid) && !OF_PROGRAMS.contains(xid));
        let during = |xids| format!("raised Xid {xids} during {}", self.during);
        let earlier = |age| listed(self.logged(false, age, true));
        described([
            (Status::Fail, Code::Xid, listed(fatal).map(during)),
            (
                Status::Fail,
                Code::Xid,
                earlier(Age::SinceReset)
                    .map(|xids| format!("has raised Xid {xids} since its last reset, and needs another")),
            ),
            (Status::Warn, Code::Xid, listed(others).map(during)),
            (
                Status::Warn,
                Code::Xid,
                earlier(Age::Undated)
                    .map(|xids| format!("raised Xid {xids} earlier, which needs a reset; {IF_RESET}")),
            ),
        ])
    }

    /// Returns the symptoms of the node's NVSwitches. Each completes a sentence that starts with one of those.
    pub(in crate::evidence) fn of_switches(&self) -> Vec<Symptom> {
        let logged = |age, fatal| listed(self.logged(true, age, fatal));
        let during = self.during;
        described([
            (
                Status::Fail,
                Code::Sxid,
                logged(Age::New, true).map(|ids| format!("raised fatal SXid {ids} during {during}")),
            ),
            (
                Status::Fail,
                Code::Sxid,
                logged(Age::SinceReset, true)
                    .map(|ids| format!("has raised fatal SXid {ids} since the GPUs' last reset")),
            ),
            (
                Status::Warn,
                Code::Sxid,
                logged(Age::New, false).map(|ids| format!("raised SXid {ids} during {during}")),
            ),
            (
                Status::Warn,
                Code::Sxid,
                logged(Age::Undated, true).map(|ids| format!("raised fatal SXid {ids} earlier; {IF_RESET}")),
            ),
        ])
    }
}
