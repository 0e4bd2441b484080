//! This module finds the site's MPI library where its jobs would.

use std::env;
use std::path::{Path, PathBuf};

use fleetramp_gpu::library_path::LibraryPath;
use fleetramp_process::{find_program, path_folders};

use super::library::NotLoaded;

/// This gives the library's file, and ends the search.
const LIBRARY_VARIABLE: &str = "FLEETRAMP_MPI_LIBRARY";
/// These are Open MPI's name, then those of MPICH and Intel MPI, Debian's MPICH, MVAPICH 4 and Cray's MPI.
const NAMES: [&str; 6] =
    ["libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.so.0", "libmpi_cray.so.12", "libmpich.so"];

/// Returns the library's file without loading it. `first` are folders to search before the usual ones.
pub fn find_library(first: &[PathBuf]) -> Result<PathBuf, NotLoaded> {
    if let Some(given) = env::var_os(LIBRARY_VARIABLE).filter(|given| !given.is_empty()).map(PathBuf::from) {
        if !given.is_absolute() || !given.is_file() {
            return Err(NotLoaded(format!(
                "{LIBRARY_VARIABLE} is not the absolute path of a file: {}",
                given.display()
            )));
        }
        return Ok(given);
    }
    // A module may put only the programs on the PATH, which find their library by themselves. Cray's has none.
    let launcher = ["mpirun", "mpiexec"].into_iter().find_map(|name| find_program(name, path_folders()));
    let of_the_launcher = launcher.and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let roots: Vec<_> =
        env::var_os("CRAY_MPICH_DIR").map(PathBuf::from).into_iter().chain(of_the_launcher).collect();
    match LibraryPath::for_installations(first, &roots).find(&NAMES, |_| Ok(())) {
        Ok((path, ())) => Ok(path.into()),
        Err(_) => Err(NotLoaded(format!(
            "no MPI library was found; load its module with --worker-setup, or give its file in {LIBRARY_VARIABLE}"
        ))),
    }
}

/// Says whether the library was found only because it lies in one of the system's own folders.
pub fn is_unchosen(library: &Path) -> bool {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let is_in = |root: &str, folder: &str| library.parent() == Some(&Path::new(root).join(folder));
    env::var_os(LIBRARY_VARIABLE).is_none()
        && ["lib", "lib64", &multiarch].iter().any(|folder| is_in("/", folder) || is_in("/usr", folder))
}
