//! Finding a test's processes by a variable that they inherit.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub(crate) const MARK: &str = "FLEETRAMP_TEST";

#[derive(Debug)]
pub(crate) struct Process {
    pub pid: i32,
    pub command: String,
    environment: Vec<String>,
}

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_raw(self.pid).unwrap(), signal);
    }

    pub(crate) fn is_on(&self, host: &str) -> bool {
        self.variable("TEST_HOST") == Some(host)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn is_worker(&self) -> bool {
        self.command.contains("fleetramp embedded-worker")
    }

    /// A rank that has introduced itself, which it does before it starts its heartbeat.
    pub(crate) fn is_live_rank(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok())
            .any(|name| name == "heartbeat\n")
    }

    pub(crate) fn has_thread_count(&self, least: usize) -> bool {
        fs::read_dir(format!("/proc/{}/task", self.pid)).is_ok_and(|threads| threads.count() >= least)
    }
}

/// Finds the processes that have this mark. Zombies have no environment, and so are not among them.
pub(crate) fn marked(mark: &str) -> Vec<Process> {
    let entry = format!("{MARK}={mark}\0");
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let processes = pids.filter_map(|pid: i32| {
        let read =
            |file| Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned());
        let environment = read("environ").filter(|environment| environment.contains(&entry))?;
        let environment = environment.split('\0').map(String::from).collect();
        Some(Process { pid, command: read("cmdline")?.replace('\0', " "), environment })
    });
    processes.collect()
}

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
