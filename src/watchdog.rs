//! The watchdog ends a check or a hook whose own process is stuck, as on a dead file system.

use std::sync::{Mutex, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::hook::syslog;

const POLL: Duration = Duration::from_millis(20);

static END: Mutex<Option<(Instant, u8)>> = Mutex::new(None);

/// The process exits with `code` this long from now, unless this is called again.
pub(crate) fn set(after: Duration, code: u8) {
    static WATCH: Once = Once::new();
    *END.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now() + after, code));
    WATCH.call_once(|| _ = thread::Builder::new().spawn(watch));
}

fn watch() {
    loop {
        thread::sleep(POLL);
        let end = *END.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, code)) = end.filter(|(at, _)| Instant::now() >= *at) {
            // Writing may be just what is stuck.
            let _ = thread::Builder::new().spawn(move || {
                let line = "it is stuck, and has run out of time";
                if code == 0 {
                    syslog::send(syslog::ERROR, &format!("{line}; the job may run"));
                }
                crate::output::note(&format!("error: {line}"));
            });
            thread::sleep(POLL);
            std::process::exit(code.into());
        }
    }
}
