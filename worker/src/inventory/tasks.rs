//! The kernel's processes and threads, as their `stat` files describe them.

use std::time::Duration;

use super::tree::Tree;

/// These two flags are in the kernel's `include/linux/sched.h`.
const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x20_0000;
/// `/proc` counts time in hundredths of a second on every machine that we run on.
const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Task {
    pub id: u32,
    pub name: String,
    /// It is the letter that `ps` shows, such as `R` or `Z`.
    pub state: char,
    flags: u64,
    pub started_since_boot: Duration,
}

impl Task {
    /// No user can start one of these, whatever name a process gives itself.
    pub(crate) fn is_kernel_thread(&self) -> bool {
        self.flags & PF_KTHREAD != 0
    }

    pub(crate) fn is_exiting(&self) -> bool {
        self.flags & PF_EXITING != 0
    }

    /// The name is in brackets, and may itself have spaces and brackets.
    fn parse(stat: &str) -> Option<Self> {
        let (id, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let ticks: u64 = fields.get(19)?.parse().ok()?;
        Some(Self {
            id: id.parse().ok()?,
            name: name.to_owned(),
            state: fields[0].chars().next()?,
            flags: fields[6].parse().ok()?,
            started_since_boot: Duration::from_millis(ticks.saturating_mul(TICK.as_millis() as u64)),
        })
    }
}

/// Lists the tasks in a folder, which is `proc` for processes or `proc/ID/task` for the threads of one.
pub(crate) fn list(tree: &Tree, folder: &str) -> Vec<Task> {
    let ids = tree.list(folder).into_iter().filter(|name| name.parse::<u32>().is_ok());
    ids.filter_map(|id| Task::parse(&tree.read(&format!("{folder}/{id}/stat"))?)).collect()
}

/// Writes a `stat` file as the kernel does, up to the start time.
#[cfg(test)]
pub(crate) fn stat(id: u32, name: &str, state: char, flags: u64, started_s: u64) -> String {
    format!("{id} ({name}) {state} 2 0 0 0 -1 {flags} 0 0 0 0 0 0 0 0 20 0 1 0 {} 0", started_s * 100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_is_listed_as_one_that_a_user_started() {
        let all = list(&Tree::at("/"), "proc");
        let own = all.iter().find(|task| task.id == std::process::id()).unwrap();
        let uptime = Tree::at("/").read("proc/uptime").unwrap();
        let uptime_s: f64 = uptime.split(' ').next().unwrap().parse().unwrap();
        assert!(!own.is_kernel_thread() && !own.is_exiting());
        assert!((0.01..=uptime_s + 1.0).contains(&own.started_since_boot.as_secs_f64()));
    }
}
