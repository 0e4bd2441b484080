//! The watchdog ends a check or a hook whose own process is stuck, as on a dead file system.

use std::sync::{Mutex, Once, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::hook::syslog;

const POLL: Duration = Duration::from_millis(20);
/// The last words get this long, since writing may be just what is stuck.
const FOR_LAST_WORDS: Duration = Duration::from_millis(200);

static BEFORE_ENDING: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);
static END: Mutex<Option<(Instant, u8)>> = Mutex::new(None);

/// The process exits with `code` this long from now, unless this is called again.
pub(crate) fn set(after: Duration, code: u8) {
    static WATCH: Once = Once::new();
    *END.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now() + after, code));
    WATCH.call_once(|| _ = thread::Builder::new().spawn(watch));
}

/// Has the watchdog try this before it ends the process, in place of whatever it was given before.
pub(crate) fn before_ending(action: impl FnOnce() + Send + 'static) {
    *BEFORE_ENDING.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(action));
}

fn watch() {
    loop {
        thread::sleep(POLL);
        let end = *END.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, code)) = end.filter(|(at, _)| Instant::now() >= *at) {
            let (done, is_done) = mpsc::channel();
            let _ = thread::Builder::new().spawn(move || {
                let line = "it is stuck, and has run out of time";
                if code == 0 {
                    syslog::send(syslog::ERROR, &format!("{line}; the job may run"));
                }
                crate::output::note(&format!("error: {line}"));
                let action = BEFORE_ENDING.lock().unwrap_or_else(PoisonError::into_inner).take();
                if let Some(action) = action {
                    action();
                }
                let _ = done.send(());
            });
            let _ = is_done.recv_timeout(FOR_LAST_WORDS);
            std::process::exit(code.into());
        }
    }
}
