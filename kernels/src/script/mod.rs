//! The user's own workload: run to its end or its time-out, with nothing of it left behind.

mod interpreter;
mod watchdog;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fleetramp_formats::script::{Unread, metrics};
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::units::{show_duration, show_size};
use fleetramp_model::workload::Script;
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};

use self::interpreter::command_for;
use self::watchdog::Watchdog;
use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured};

const MOST_OUTPUT_BYTES: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(10);
/// A script's own trap gets this long, since it may have a session to end.
const TO_CLEAN_UP: Duration = Duration::from_secs(5);
/// A shell ends with one of these if it cannot run or cannot find a command, which says nothing of the hardware.
const NOT_RUN: [i32; 2] = [126, 127];

pub(crate) fn measure(spec: &RankSpec, script: &Script, link: &Link) -> Result<Measured, Fault> {
    let error = |detail: String| Fault::new(FaultKind::Error, detail);
    let path =
        spec.script.as_deref().ok_or_else(|| error(format!("the worker has no script {}", script.name)))?;
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let late_s = now().since(start).as_secs_f64();

    let (status, output) = run(path, script, spec.timing.window, link)
        .map_err(|cause| error(format!("cannot run {}: {cause}", path.display())))?;
    let _ = io::stderr().write_all(&output);
    let text = String::from_utf8_lossy(&output).replace('\r', "\n");
    match (status, metrics(script, &text)) {
        (_, Err(Unread::Wrong)) => Err(Fault::new(FaultKind::Wrong, Unread::Wrong.to_string())),
        (None, _) => Err(Fault::new(
            FaultKind::Hung,
            format!("the script did not end within {}", show_duration(spec.timing.window)),
        )),
        (Some(status), _) if !status.success() => {
            let is_the_nodes =
                script.tests_its_node && !status.code().is_some_and(|code| NOT_RUN.contains(&code));
            let kind = if is_the_nodes { FaultKind::Crashed } else { FaultKind::Error };
            Err(Fault::new(kind, format!("the script ended with {status}")))
        }
        (_, Err(unread)) => Err(error(unread.to_string())),
        (_, Ok(metrics)) => Ok(Measured { end: RankEnd::of_metrics(metrics), late_s }),
    }
}

/// Returns the script's exit status unless it timed out, and its output. The output goes to a file, since
/// scripts leave programs in the background that would hold a pipe open.
fn run(
    path: &Path,
    script: &Script,
    limit: Duration,
    link: &Link,
) -> io::Result<(Option<ExitStatus>, Vec<u8>)> {
    let output = File::from(memfd_create("script", MemfdFlags::CLOEXEC)?);
    fcntl_setfl(&output, OFlags::APPEND)?;
    let mut command = command_for(path)?;
    command.env("FLEETRAMP_NODES", &script.nodes);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);

    let watchdog = Watchdog::start()?;
    let mut child = watchdog.spawn(&mut command)?;
    let status = wait(&mut child, limit, &output, link);
    watchdog.terminate_all();
    let _ = wait(&mut child, TO_CLEAN_UP, &output, link);
    watchdog.kill_all()?;

    let (status, mut bytes) = (status?, vec![0; output.metadata()?.len().min(MOST_OUTPUT_BYTES) as usize]);
    output.read_exact_at(&mut bytes, 0).map(|()| (status, bytes))
}

fn wait(child: &mut Child, limit: Duration, output: &File, link: &Link) -> io::Result<Option<ExitStatus>> {
    let began = Instant::now();
    loop {
        let status = child.try_wait()?;
        if output.metadata()?.len() > MOST_OUTPUT_BYTES {
            return Err(io::Error::other(format!("it printed more than {}", show_size(MOST_OUTPUT_BYTES))));
        }
        if status.is_some() || began.elapsed() > limit {
            return Ok(status);
        }
        link.made_progress();
        sleep(POLL);
    }
}
