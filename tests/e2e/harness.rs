//! Running fleetramp in a scratch folder, and reading what it leaves.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use fleetramp_model::finding::{Code, Finding};
use fleetramp_model::hostlist::fold;
use fleetramp_model::result::RunResult;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::cores::Reservation;
use crate::processes::{MARK, Process, marked, wait_for};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_fleetramp");
/// No CPU figure is suspect, however busy the machine is.
pub(crate) const WIDE_MARGIN: &str = "--cpu-least-effect 100";
/// No CPU figure is suspect and no step is a knee, so that a busy machine cannot add retests to a run.
pub(crate) const TOLERANT: &str = "--cpu-least-effect 100 --knee 0";
/// Hosts that are only names, on loopback.
pub(crate) const BY_RSH: &str = "--rsh 'sh rsh' --listen 127.0.0.1:0 --interface lo --backend tcp --size 1M";

const RSH: &str = r#"export TEST_HOST=$1; shift
case $TEST_HOST in
down*) echo "connect to host $TEST_HOST: No route to host" >&2; exit 255 ;;
mute*) exec sleep 600 ;;
esac
[ ! -e "$TEST_HOST.off" ] || { echo "it is switched off" >&2; exit 255; }
echo "Welcome to $TEST_HOST"
exec sh -c "$*"
"#;

pub(crate) struct Scratch {
    folder: TempDir,
    /// The words before the program, to run it on another host.
    pub prefix: Vec<String>,
    pub program: String,
    started: Cell<usize>,
    _cores: Option<Reservation>,
}

pub(crate) struct Running<'a> {
    scratch: &'a Scratch,
    child: Child,
    /// Tells its output files from those of the test's other commands.
    number: usize,
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let scratch = Self {
            folder: tempfile::tempdir().unwrap(),
            prefix: Vec::new(),
            program: PROGRAM.into(),
            started: Cell::new(0),
            _cores: None,
        };
        scratch.write("rsh", RSH);
        scratch
    }

    /// Makes the folder of a test that loads the machine, and pins the test to two cores.
    pub(crate) fn for_load() -> Self {
        let mut scratch = Self::new();
        scratch._cores = Some(Reservation::take());
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn write_script(&self, name: &str, text: &str) {
        // A file that this process had open while another thread forked could not be run: "Text file busy".
        self.write("script.new", format!("#!/bin/sh\n{text}\n"));
        assert!(
            Command::new("install")
                .arg("-D")
                .args([self.path("script.new"), self.path(name)])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Any command, as a shell would run it.
    pub(crate) fn shell(&self, text: &str) -> Ended {
        let sh = ["sh", "-c", text].map(String::from);
        self.start_after(&[&self.prefix[..], &sh].concat(), "").wait()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Builds a file of `tests/faults`.
    pub(crate) fn compile(&self, name: &str, flags: &str) -> PathBuf {
        let (source, built) =
            (format!("{}/tests/faults/{name}.c", env!("CARGO_MANIFEST_DIR")), self.path(name));
        assert!(
            Command::new("cc")
                .arg(source)
                .args(flags.split_whitespace())
                .arg("-o")
                .arg(&built)
                .status()
                .unwrap()
                .success()
        );
        built
    }

    /// Makes `corrupt.sh`, a set-up file under which one host's ranks send wrong data.
    pub(crate) fn corrupt(&self, host: &str, variables: &str) {
        let library = self.compile("corrupt", "-shared -fPIC -ldl");
        self.write(
            "corrupt.sh",
            format!("[ $TEST_HOST = {host} ] && export LD_PRELOAD={} {variables}\r\n", library.display()),
        );
    }

    pub(crate) fn start(&self, arguments: &str) -> Running<'_> {
        self.start_after(&self.prefix, arguments)
    }

    pub(crate) fn start_after(&self, prefix: &[String], arguments: &str) -> Running<'_> {
        let words: Vec<_> =
            prefix.iter().chain([&self.program]).cloned().chain(shlex::split(arguments).unwrap()).collect();
        let number = self.started.replace(self.started.get() + 1);
        let file = |name| File::create(self.path(&format!("{name}.{number}"))).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env(MARK, self.folder.path()).process_group(0);

        command.env("FLEETRAMP_JOURNAL", self.path("journal")).env("CUDA_VISIBLE_DEVICES", "");
        // The developer's own coordinator, batch system, journal and GPUs are no part of a test.
        command.env("FLEETRAMP_BATCH_BIN", self.path("bin")).env("FLEETRAMP_SYSLOG", self.path("syslog"));
        command.env("FLEETRAMP_CHECK_STATE", self.path("state"));
        for (name, _) in std::env::vars().filter(|(name, _)| {
            ["SLURM", "PBS_", "KUBERNETES_", "FLEETRAMP_MPI_"].iter().any(|start| name.starts_with(start))
                && name != "SLURM_SUITE"
        }) {
            command.env_remove(name);
        }
        command.env_remove("FLEETRAMP_COORDINATOR").env_remove("FLEETRAMP_TLS").env_remove("FLEETRAMP_LOG");
        let child =
            command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Running { scratch: self, child, number }
    }

    pub(crate) fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).wait()
    }

    pub(crate) fn processes(&self) -> Vec<Process> {
        marked(self.folder.path().to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_no_process_is_left(&self) {
        // One that has been sent SIGKILL may take a moment to be gone.
        let began = Instant::now();
        let left = wait_for("processes to end", || {
            Some(self.processes()).filter(|left| left.is_empty() || began.elapsed().as_secs() >= 2)
        });
        assert!(left.is_empty(), "{:?}", left.iter().map(|process| &process.command).collect::<Vec<_>>());
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for process in self.processes() {
            process.signal(Signal::KILL);
        }
    }
}

impl Running<'_> {
    /// Waits for a line of standard error with `text` in it, and returns the rest of that line.
    pub(crate) fn wait_for_line(&mut self, text: &str) -> String {
        wait_for(text, || {
            let (ended, stderr) = (self.child.try_wait().unwrap().is_some(), self.output("stderr"));
            assert!(
                !ended || stderr.contains(text),
                "it ended before {text}: {stderr}{}",
                self.output("stdout")
            );
            Some(stderr.split_once(text)?.1.split_once('\n')?.0.to_owned())
        })
    }

    pub(crate) fn output(&self, name: &str) -> String {
        self.scratch.read(&format!("{name}.{}", self.number))
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn find(&self, chosen: impl Fn(&Process) -> bool) -> Process {
        wait_for("a process", || self.scratch.processes().into_iter().find(&chosen))
    }

    /// To the whole foreground group, as a terminal sends it.
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn wait(mut self) -> Ended {
        let code = wait_for("fleetramp to end", || self.child.try_wait().unwrap()).code();
        Ended { code, stdout: self.output("stdout"), stderr: self.output("stderr") }
    }
}

impl Ended {
    /// The JSON of a command that went well.
    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        assert_eq!(self.code, Some(0), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, message: &str) {
        assert!(
            self.code == Some(2) && self.stderr.contains(message) && self.stdout.is_empty(),
            "{message}: {self:?}"
        );
    }

    /// The JSON result of a run that ended with this exit code.
    #[track_caller]
    pub(crate) fn result(&self, code: i32) -> RunResult {
        let result: RunResult =
            serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        assert_eq!(self.code, Some(code), "{:#?}", result.findings);
        result
    }
}

#[track_caller]
pub(crate) fn finding(result: &RunResult, code: Code) -> &Finding {
    let found = result.findings.iter().find(|finding| finding.code == code);
    found.unwrap_or_else(|| panic!("no {code} in {:#?}", result.findings))
}

#[track_caller]
pub(crate) fn named(result: &RunResult, code: Code) -> String {
    fold(&finding(result, code).nodes)
}

pub(crate) fn culprits(result: &RunResult) -> Vec<&str> {
    result.culprits.iter().map(|culprit| culprit.name.as_str()).collect()
}
