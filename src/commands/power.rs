use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fleetramp_kernels::clock::now;
use fleetramp_model::power::Scope;
use fleetramp_model::time::Moment;
use fleetramp_model::units::show_duration;
use fleetramp_power::{Found, Pattern, Quantity, Reading, Request, Trace, Window};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Failure::{self, WrongInput};
use crate::exit::INCONCLUSIVE;
use crate::plan::{self, PowerFlags};
use crate::{atomic_file, output, process, values};

const FIRST_READINGS_WITHIN: Duration = Duration::from_secs(10);
/// We wait this long for the reading that closes a counter's last span.
const LAST_READINGS_WITHIN: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetramp power
  fleetramp power --sensor 'rapl/package*/E' -- ./solver input.dat
  fleetramp power --bmc https://gpu07-bmc --bmc-user monitor --bmc-password-file /root/bmc")]
pub(crate) struct Arguments {
    /// Print JSON. The command's own output then goes to standard error
    #[arg(long)]
    json: bool,
    /// Also write the JSON to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Folders to search first for NVML and libhdeem
    #[arg(long, value_name = "DIRS", value_delimiter = ':', value_parser = values::remote_folder)]
    library_path: Vec<PathBuf>,
    #[command(flatten)]
    flags: PowerFlags,
    /// Run this, report its energy, and exit as it did
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(
    Arguments { json, out, library_path, flags, command }: Arguments,
) -> Result<ExitCode, Failure> {
    let mut settings = flags.resolve().map_err(WrongInput)?;
    let quantities: Vec<_> = settings.sensors.iter().map(|text| Pattern::new(text).quantity).collect();
    let wants_only = |quantity| !quantities.is_empty() && quantities.iter().all(|own| *own == Some(quantity));
    let is_plain_listing = command.is_empty() && settings.sensors.is_empty();
    // A listing has every sensor, and not only the usual ones.
    if is_plain_listing {
        settings.sensors.push("*".into());
    }
    let (found, readings) =
        match fleetramp_power::start(Request { node: plan::this_host()?, settings, library_path }) {
            Ok(started) => started,
            Err(none) if is_plain_listing => (none.found, mpsc::channel().1),
            Err(wrong) => return Err(WrongInput(wrong.into())),
        };
    let (mut trace, mut window) = (Trace::new(found.sensors.clone()), Window::new(now(), None));
    let give_up = now() + FIRST_READINGS_WITHIN;
    while !trace.has_begun() && now() < give_up {
        if let Ok(reading) = readings.recv_timeout(POLL) {
            trace.add(reading, [&mut window]);
        }
    }
    let code = if command.is_empty() {
        window.end_by(now());
        None
    } else {
        window = Window::new(now(), None);
        Some(follow(&command, json, &readings, &mut trace, &mut window)?)
    };

    let energies = trace.energies(&window);
    let whole = energies.iter().find(|energy| energy.sensor.scope == Scope::Node);
    let is_short = whole.is_some_and(|whole| whole.joules.is_none());
    let value = json!({
        "exit_code": code,
        "duration_s": window.duration().as_secs_f64(),
        "watts": whole.and_then(|whole| whole.mean_w),
        "joules": whole.and_then(|whole| whole.joules),
        "not_measured": found.problem().or(is_short.then(|| "readings cover too little of the time; see --power-interval".into())),
        "sensors": energies,
    });
    let left_out: &[_] = match code {
        _ if wants_only(Quantity::Energy) => &["Power"],
        None => &["Energy", "Coverage"],
        Some(_) if wants_only(Quantity::Power) => &["Energy"],
        Some(_) => &[],
    };
    let table = if energies.is_empty() {
        String::new()
    } else {
        fleetramp_report::power::sensors(&energies, left_out)
    };
    let printed = match code {
        _ if json => output::text(&output::pretty(&value)?),
        None => output::text(&(table + &absences(&found))),
        Some(_) => {
            output::note(&format!(
                "{table}{}It ran for {}.",
                absences(&found),
                show_duration(window.duration())
            ));
            Ok(())
        }
    };
    let written = printed.and_then(|()| match &out {
        Some(path) => atomic_file::replace(path, &output::pretty(&value)?),
        None => Ok(()),
    });
    match (code, written) {
        (None, written) => Ok(written.map(|()| {
            if energies.iter().any(|own| own.mean_w.is_some()) { 0 } else { INCONCLUSIVE }.into()
        })?),
        (Some(code), written) => {
            if let Err(error) = written {
                output::note(&format!("error: {error:#}"));
            }
            Ok(code.into())
        }
    }
}

fn absences(found: &Found) -> String {
    let each = found
        .absent
        .iter()
        .map(|(source, why)| format!("  {source}: {}\n", fleetramp_model::text::one_line(why)));
    found
        .problem()
        .map(|_| format!("Node power was not measured.\n{}", each.collect::<String>()))
        .unwrap_or_default()
}

/// Returns the command's exit code, as a shell gives it.
fn follow(
    words: &[OsString],
    json: bool,
    readings: &Receiver<Reading>,
    trace: &mut Trace,
    window: &mut Window,
) -> Result<u8, Failure> {
    let mut take_until = |end: Moment, window: &mut Window| {
        thread::sleep(end.since(now()));
        for reading in readings.try_iter() {
            trace.add(reading, [&mut *window]);
        }
    };
    process::on_this_thread(async {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        // A terminal sends these to the command too, whose end is then still reported.
        let (_interrupt, _quit, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::quit())?, listen(SignalKind::terminate())?);
        let mut command = fleetramp_process::command(&words[0]);
        command.args(&words[1..]);
        if json {
            command.stdout(io::stderr());
        }
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                output::note(&format!("error: cannot run {}: {error}", words[0].display()));
                window.end_by(now());
                return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        let pid = child.id().and_then(|pid| Pid::from_raw(pid as i32));
        let status = loop {
            tokio::select! {
                status = child.wait() => break status.map_err(|error| anyhow!("cannot wait for the command: {error}"))?,
                _ = terminate.recv() => {
                    if let Some(pid) = pid {
                        let _ = kill_process(pid, Signal::TERM);
                    }
                }
                () = tokio::time::sleep(20 * POLL) => take_until(now(), window),
            }
        };
        window.end_by(now());
        take_until(now() + LAST_READINGS_WITHIN, window);
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    })
}
