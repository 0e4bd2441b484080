//! The user's own workload: run to its end or its time-out, with nothing of it left behind.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fleetramp_formats::script::{Unread, metrics};
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd, ScriptFigures};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::units::{show_duration, show_size};
use fleetramp_model::workload::Script;
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured};

const MOST_OUTPUT_BYTES: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(10);
/// For a script's own trap, which may have a session to end.
const TO_CLEAN_UP: Duration = Duration::from_secs(5);
/// In the environment of all that the script starts, also of what leaves its process group.
const MARK: &str = "FLEETRAMP_SCRIPT";
/// Leads that group, and ends it all when its input closes, as it does however the rank dies.
const KEEPER: &str = r#"end() { kill -$1 $(grep -lszxF "$0" /proc/[0-9]*/environ | cut -d/ -f3) 0; }
trap '' TERM; read -r _; end TERM; sleep 1; end KILL"#;

pub fn measure(spec: &RankSpec, script: &Script, link: &Link) -> Result<Measured, Fault> {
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
        (Some(status), _) if !status.success() => Err(error(format!("the script ended with {status}"))),
        (_, Err(unread)) => Err(error(unread.to_string())),
        (_, Ok(metrics)) => Ok(Measured { end: RankEnd::Scripted(ScriptFigures { metrics }), late_s }),
    }
}

/// Its exit status unless it timed out, and its output. That goes to a file, since scripts leave
/// programs in the background that would hold a pipe open.
fn run(
    path: &Path,
    script: &Script,
    limit: Duration,
    link: &Link,
) -> io::Result<(Option<ExitStatus>, Vec<u8>)> {
    let output = File::from(memfd_create("script", MemfdFlags::CLOEXEC)?);
    fcntl_setfl(&output, OFlags::APPEND)?;
    let (mut keeper, token) =
        (fleetramp_process::command("/bin/sh").into_std(), format!("{:x}", fastrand::u128(..)));
    let mark = format!("{MARK}={token}");
    keeper.args(["-c", KEEPER, &mark]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut keeper = keeper.process_group(0).spawn()?;
    let group = Pid::from_child(&keeper);

    let mut command = command(path)?;
    command
        .env(MARK, token)
        .env("FLEETRAMP_NODES", &script.nodes)
        .process_group(group.as_raw_nonzero().get());
    let mut child =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
    let status = wait(&mut child, limit, &output, link);
    signal_all(group, &mark, Signal::TERM);
    let _ = wait(&mut child, TO_CLEAN_UP, &output, link);
    signal_all(group, &mark, Signal::KILL);
    keeper.wait()?;

    let (status, mut bytes) = (status?, vec![0; output.metadata()?.len().min(MOST_OUTPUT_BYTES) as usize]);
    output.read_exact_at(&mut bytes, 0).map(|()| (status, bytes))
}

fn signal_all(group: Pid, mark: &str, signal: Signal) {
    let _ = kill_process_group(group, signal);
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
        else {
            continue;
        };
        let environment = std::fs::read(process.path().join("environ")).unwrap_or_default();
        if environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes()) {
            let _ = kill_process(pid, signal);
        }
    }
}

/// A file that is not executable, or has no `#!`, is for the shell.
fn command(path: &Path) -> io::Result<Command> {
    let (file, mut head) = (File::open(path)?, [0; 256]);
    let length = file.read_at(&mut head, 0)?;
    let first_line =
        String::from_utf8_lossy(&head[..length]).split('\n').next().unwrap_or_default().to_owned();
    let is_program = head.starts_with(b"\x7fELF");
    if !is_program && (first_line.ends_with('\r') || first_line.starts_with('\u{feff}')) {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            "it was saved with Windows line ends or a byte-order mark; convert it with dos2unix",
        ));
    }
    if is_program || (head.starts_with(b"#!") && file.metadata()?.permissions().mode() & 0o111 != 0) {
        return Ok(fleetramp_process::command(path).into_std());
    }
    let mut interpreter = first_line.strip_prefix("#!").unwrap_or_default().split_whitespace();
    let mut command = fleetramp_process::command(interpreter.next().unwrap_or("/bin/sh")).into_std();
    command.args(interpreter).arg(path);
    Ok(command)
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
