//! Finding `fleetramp-mpi` and the site's `mpirun`, and checking that they can run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fleetramp_model::text::last_words;
use fleetramp_process::{command, find_program, path_folders, run_within};

pub(super) const RANK_PROGRAM: &str = "fleetramp-mpi";
/// Loading an MPI from a busy shared file system can be slow.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub struct Installation {
    /// This is the library's own name for itself, such as "Open MPI v4.1.4".
    pub library: String,
    pub(super) rank_program: PathBuf,
    pub(super) mpirun: PathBuf,
}

/// Looks for a program in the folder of `neighbour`, and then on the PATH.
pub(super) fn find_beside(neighbour: &Path, name: &str) -> Option<PathBuf> {
    let beside = neighbour.parent().filter(|folder| folder.is_absolute()).map(Path::to_path_buf);
    find_program(name, beside.into_iter().chain(path_folders()))
}

impl Installation {
    /// Looks for the rank program without loading it, which would take time.
    pub fn may_exist(program: &Path) -> bool {
        find_beside(program, RANK_PROGRAM).is_some()
    }

    /// `program` is `fleetramp` itself. The error says why MPI cannot run.
    pub async fn find(program: &Path) -> Result<Self, String> {
        let rank_program = find_beside(program, RANK_PROGRAM).ok_or_else(|| {
            format!("{RANK_PROGRAM} is neither beside {} nor on the PATH", program.display())
        })?;
        let mut probe = command(&rank_program);
        probe.arg("--version");
        let broken = |why: String| format!("{} does not start: {why}", rank_program.display());
        let output = run_within(probe, PROBE_TIMEOUT).await.map_err(|error| broken(error.to_string()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (version, library) = text
            .trim()
            .split_once('\n')
            .ok_or_else(|| broken(last_words(&String::from_utf8_lossy(&output.stderr))))?;
        if version != concat!("fleetramp-mpi ", env!("CARGO_PKG_VERSION")) {
            return Err(format!(
                "{} is {version}, and fleetramp is {}",
                rank_program.display(),
                env!("CARGO_PKG_VERSION")
            ));
        }
        if !library.starts_with("Open MPI") {
            return Err(format!("{RANK_PROGRAM} links {library}, and only Open MPI can be launched"));
        }
        let mpirun = find_program("mpirun", path_folders()).ok_or("mpirun is not on the PATH")?;
        Ok(Self { library: library.to_owned(), rank_program, mpirun })
    }

    /// Open MPI 5 launches through PRRTE, whose options and settings have other names.
    pub(super) fn uses_prrte(&self) -> bool {
        let major = self.library.split(['v', '.']).nth(1).and_then(|major| major.parse::<u32>().ok());
        major.is_some_and(|major| major >= 5)
    }
}
