//! The OpenSM process: the site's, or one of our own.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use fleetramp_formats::opensm::conf::value;
use fleetramp_model::text::last_words;
use fleetramp_model::units::show_duration;
use fleetramp_process::own_program;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::tools;
use crate::{child, commands};

/// Builds of OpenSM look for these files when they are given no `-F`.
pub(super) const USUAL_FILES: [&str; 2] = ["/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"];
const USUAL_LOG: &str = "/var/log/opensm.log";
const UP_WITHIN: Duration = Duration::from_secs(120);
const EXIT_WITHIN: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);
/// If the log does not show a sweep's end, the sweep counts as over once the manager has been silent this
/// long.
const QUIET_FOR: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_secs(1);
/// An idle manager's count still grows this much, since answering `sminfo` is activity too.
const IDLE_ACTIVITY: u64 = 3;

pub(crate) struct Daemon {
    pid: Pid,
    /// A reload reads this file.
    pub conf: PathBuf,
    log: Option<PathBuf>,
    /// OpenSM manages the subnet from the port with this GUID.
    guid: Option<u64>,
    own: Option<(Child, TempDir)>,
}

impl Daemon {
    /// Finds the running OpenSM that reads this file.
    pub(crate) async fn find(conf: &Path) -> io::Result<Self> {
        let mut readers =
            fs::read_dir("/proc")?.flatten().filter_map(|process| reader_of(conf, &process.path()));
        let (Some((pid, log)), None) = (readers.next(), readers.next()) else {
            return Err(io::Error::other(format!(
                "exactly one running opensm has to read {}; see its -F, or start one of our own with --opensm PATH",
                conf.display()
            )));
        };
        test_kill_process(pid).map_err(|error| io::Error::other(format!("cannot signal opensm: {error}")))?;
        // A log that is not flushed may show an earlier sweep's end after our signal.
        let site = fs::read(conf)?;
        let log = log.or(value(&site, "log_file").map(PathBuf::from)).unwrap_or(USUAL_LOG.into());
        let is_flushed = value(&site, "force_log_flush").as_deref() == Some("TRUE");
        let log = is_flushed.then_some(log);
        Ok(Self { pid, conf: conf.into(), log, guid: None, own: None })
    }

    /// Sees that the subnet's master is on this node. From then on, another one is a failover.
    pub(crate) async fn confirm_master(&mut self) -> io::Result<()> {
        let master = tools::manager().await?.filter(|manager| manager.is_master);
        let guid = master.ok_or_else(|| io::Error::other("no master subnet manager answers sminfo"))?.guid;
        if !tools::is_a_local_port(guid).await? {
            return Err(io::Error::other(format!(
                "the master subnet manager is on port {guid:#018x}, which is not this node's"
            )));
        }
        self.guid = Some(guid);
        Ok(())
    }

    /// Starts an OpenSM on a private copy of the site's file. It dies with the worker.
    pub(crate) async fn start(program: &Path, site: &[u8]) -> io::Result<Self> {
        if let Some(other) = tools::manager().await? {
            let message = format!(
                "a subnet manager answers from port {:#018x}, and ours would compete with it; stop it, or drop --opensm",
                other.guid
            );
            return Err(io::Error::other(message));
        }
        let folder = tempfile::Builder::new()
            .prefix("fleetramp-opensm-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let [conf, log, printed] =
            ["opensm.conf", "opensm.log", "printed"].map(|name| folder.path().join(name));
        let settings =
            format!("\ndaemon FALSE\nforce_log_flush TRUE\nlog_flags 0x03\nlog_file {}\n", log.display());
        fs::write(&conf, [site, settings.as_bytes()].concat())?;
        let output = File::create(&printed)?;
        let mut command = own_program(commands::EXEC_CHILD);
        command.arg(program).arg("-F").arg(&conf).process_group(0).kill_on_drop(true);
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
        let pid = child
            .id()
            .and_then(|pid| Pid::from_raw(pid as i32))
            .ok_or_else(|| io::Error::other("opensm ended at once"))?;
        let mut daemon = Self { pid, conf, log: Some(log), guid: None, own: Some((child, folder)) };
        match daemon.become_master().await {
            Ok(()) => Ok(daemon),
            Err(error) => {
                let complaint = last_words(&fs::read_to_string(printed).unwrap_or_default());
                daemon.stop().await;
                Err(io::Error::other(format!("{error}; it printed: {complaint}")))
            }
        }
    }

    async fn become_master(&mut self) -> io::Result<()> {
        self.wait_until_up(0).await?;
        self.confirm_master().await
    }

    /// Has it read its file again, and waits for the sweep that follows.
    pub(crate) async fn reload(&mut self) -> io::Result<()> {
        let logged = self.log.as_ref().and_then(|log| fs::metadata(log).ok()).map_or(0, |log| log.len());
        kill_process(self.pid, Signal::HUP)?;
        self.wait_until_up(logged).await?;
        self.activity().await.map(drop)
    }

    /// Says whether this is NVIDIA's OpenSM, judging by the options that it writes out.
    pub(crate) async fn is_nvidias(&self) -> bool {
        let Ok(folder) = tempfile::tempdir() else { return false };
        let (empty, written) = (folder.path().join("in"), folder.path().join("out"));
        let _ = fs::write(&empty, "\n");
        let program = PathBuf::from(format!("/proc/{}/exe", self.pid.as_raw_nonzero()));
        let _ = child::call(&[program, "-F".into(), empty, "-c".into(), written.clone()], EXIT_WITHIN).await;
        fs::read_to_string(written).is_ok_and(|options| options.contains("mlnx_congestion_control"))
    }

    /// Stops an OpenSM that we started, and leaves the site's alone. SIGTERM lets it give up the port's IsSM
    /// bit.
    pub(crate) async fn stop(self) {
        let Some((mut child, _folder)) = self.own else { return };
        if child.id().is_some() {
            let _ = kill_process(self.pid, Signal::TERM);
        }
        if timeout(EXIT_WITHIN, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
    }

    /// Returns the manager's activity count, or `None` if it is too busy to answer. A failover is an error.
    async fn activity(&self) -> io::Result<Option<u64>> {
        match tools::manager().await? {
            Some(master) if Some(master.guid) != self.guid || !master.is_master => Err(io::Error::other(
                format!("there was a failover: the subnet manager is now on port {:#018x}", master.guid),
            )),
            master => Ok(master.map(|master| master.activity)),
        }
    }

    async fn wait_until_up(&mut self, logged: u64) -> io::Result<()> {
        let (began, mut asked, mut busy_until, mut activity) =
            (Instant::now(), Instant::now(), Instant::now(), None);
        while began.elapsed() < UP_WITHIN {
            let has_ended = match &mut self.own {
                Some((child, _)) => child.try_wait()?.is_some(),
                None => test_kill_process(self.pid).is_err(),
            };
            if has_ended {
                return Err(io::Error::other("opensm has ended"));
            }
            if self.log.as_ref().is_some_and(|log| shows_subnet_up(log, logged).unwrap_or(false)) {
                return Ok(());
            }
            if self.own.is_none() && asked.elapsed() >= ASK_EVERY {
                let (before, now) = (activity, self.activity().await?);
                (asked, activity) = (Instant::now(), now);
                if before.zip(now).is_none_or(|(before, now)| now.abs_diff(before) > IDLE_ACTIVITY) {
                    busy_until = asked;
                } else if busy_until.elapsed() >= QUIET_FOR {
                    return Ok(());
                }
            }
            sleep(POLL).await;
        }
        Err(io::Error::other(format!(
            "opensm did not bring the subnet up within {}",
            show_duration(UP_WITHIN)
        )))
    }
}

fn shows_subnet_up(log: &Path, from: u64) -> io::Result<bool> {
    let (mut log, mut bytes) = (File::open(log)?, Vec::new());
    log.seek(SeekFrom::Start(from))?;
    log.take(64 << 20).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).contains("SUBNET UP"))
}

/// Returns the process's id and its `-f`, if it is an OpenSM that reads this file.
fn reader_of(conf: &Path, process: &Path) -> Option<(Pid, Option<PathBuf>)> {
    fs::read_to_string(process.join("comm")).ok().filter(|name| name == "opensm\n")?;
    let line = String::from_utf8_lossy(&fs::read(process.join("cmdline")).ok()?).into_owned();
    let words: Vec<_> = line.split('\0').filter(|word| !word.is_empty()).collect();
    let option = |short: &str, long: &str| {
        let given = words.iter().enumerate().rev().find_map(|(at, word)| {
            match word.strip_prefix(long).or(word.strip_prefix(short))? {
                "" => words.get(at + 1).copied(),
                joined => Some(joined.trim_start_matches('=')),
            }
        });
        given.map(|path| process.join("cwd").join(path))
    };
    let files = option("-F", "--config").map_or(USUAL_FILES.map(PathBuf::from).into(), |file| vec![file]);
    let is_reader =
        !words.is_empty() && files.iter().any(|file| file.canonicalize().is_ok_and(|file| file == conf));
    let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
    is_reader.then(|| (pid, option("-f", "--log_file")))
}
