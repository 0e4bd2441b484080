//! The site's MPI: its library, whether that loads, and what starts its ranks.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fleetramp_kernels::mpi::{find_library, is_unchosen};
use fleetramp_process::{find_program, own_program, path_folders};

use crate::{child, commands};

/// This is `srun`, perhaps with options, if that is to start the ranks.
const LAUNCHER_VARIABLE: &str = "FLEETRAMP_MPI_LAUNCHER";
/// Loading an MPI from a busy shared file system can be slow.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub struct Installation {
    /// This is the library's own name for itself, such as "Open MPI v4.1.4".
    pub library: String,
    pub(crate) file: PathBuf,
    pub(super) launcher: Launcher,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Launcher {
    Worker,
    Mpirun(PathBuf),
    Srun { program: PathBuf, options: Vec<String> },
}

/// Says whether the library is one that the system merely has. A site chooses an MPI by a module or a variable,
/// or by installing `fleetramp-mpi` beside `program` or on the PATH.
pub(crate) fn is_only_the_systems(program: &Path, first: &[PathBuf]) -> bool {
    let folders = program.parent().map(Path::to_path_buf).into_iter().chain(path_folders());
    find_program("fleetramp-mpi", folders).is_none()
        && find_library(first).is_ok_and(|file| is_unchosen(&file))
}

impl Installation {
    /// Looks for a library without loading it, which would take time.
    pub fn may_exist(_program: &Path) -> bool {
        find_library(&[]).is_ok()
    }

    /// The error says why MPI cannot run.
    pub async fn find(_program: &Path) -> Result<Self, String> {
        Self::search(&[]).await
    }

    /// `first` are folders to search before the usual ones. A child loads the library, since it may crash or hang.
    pub(crate) async fn search(first: &[PathBuf]) -> Result<Self, String> {
        let file = find_library(first).map_err(|error| error.to_string())?;
        let mut probe = own_program(commands::MPI_PROBE);
        probe.arg(&file);
        let printed = child::output(probe, PROBE_TIMEOUT).await;
        let printed = printed.map_err(|error| format!("{} does not load: {error}", file.display()))?;
        let library = printed.lines().next_back().unwrap_or_default().to_owned();
        let launcher = Launcher::choose(&library, &file)?;
        Ok(Self { library, file, launcher })
    }

    pub(crate) fn needs_a_launcher(&self) -> bool {
        self.launcher != Launcher::Worker
    }

    /// Open MPI 5 launches through PRRTE, whose options and settings have other names.
    pub(super) fn uses_prrte(&self) -> bool {
        let major = self.library.split(['v', '.']).nth(1).and_then(|major| major.parse::<u32>().ok());
        major.is_some_and(|major| major >= 5)
    }
}

impl Launcher {
    fn choose(library: &str, file: &Path) -> Result<Self, String> {
        let given = env::var(LAUNCHER_VARIABLE).unwrap_or_default();
        let words: Vec<_> = given.split_whitespace().collect();
        match words[..] {
            ["srun", ref options @ ..] => Self::srun(options),
            [_, ..] => {
                Err(format!("{LAUNCHER_VARIABLE} is {given:?}; it takes srun and its options, or nothing"))
            }
            [] if library.contains("CRAY MPICH") => Self::srun(&[]),
            [] if library.starts_with("Open MPI") => Self::mpirun(file),
            [] => Ok(Self::Worker),
        }
    }

    fn srun(options: &[&str]) -> Result<Self, String> {
        if env::var_os("SLURMD_NODENAME").is_none() {
            return Err("its ranks are started by srun, which needs a run inside a Slurm job".into());
        }
        if env::var_os("SLURM_HET_SIZE").is_some() {
            return Err("srun cannot start its ranks across the components of a heterogeneous job".into());
        }
        let program = find_program("srun", path_folders()).ok_or("srun is not on the PATH")?;
        Ok(Self::Srun { program, options: options.iter().map(ToString::to_string).collect() })
    }

    /// Prefers the library's own `mpirun`. On Debian the plain name may be another MPI's.
    fn mpirun(library: &Path) -> Result<Self, String> {
        let own_folder = library.ancestors().nth(2).map(|root| root.join("bin"));
        let mut folders = own_folder.into_iter().chain(path_folders());
        let in_folder =
            |folder| ["mpirun.openmpi", "mpirun"].into_iter().find_map(|name| find_program(name, [&folder]));
        folders.find_map(in_folder).map(Self::Mpirun).ok_or_else(|| "mpirun is not on the PATH".into())
    }
}
