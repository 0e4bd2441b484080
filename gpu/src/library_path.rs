//! Where sites keep the libraries.

use std::env;
use std::path::{Path, PathBuf};

use glob::Pattern;

/// Folders that are searched before all others.
pub const PATH_VARIABLE: &str = "FLEETRAMP_LIBRARY_PATH";

/// Modules and environments set these to the root of an installation.
const ROOT_VARIABLES: [&str; 10] = [
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDATOOLKIT_HOME",
    "NCCL_HOME",
    "NCCL_ROOT",
    "EBROOTCUDA",
    "EBROOTNCCL",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
];
const DRIVER_FOLDERS: [&str; 3] = ["/usr/local/nvidia/lib64", "/run/opengl-driver/lib", "/usr/lib/wsl/lib"];
const TOOLKIT_FOLDERS: [&str; 6] = [
    "/usr/local/cuda/lib64",
    "/usr/local/cuda*/lib64",
    "/usr/local/cuda*/lib",
    "/opt/cuda/lib64",
    "/opt/nvidia/hpc_sdk/*/*/math_libs/lib64",
    "/opt/nvidia/hpc_sdk/*/*/comm_libs/nccl/lib",
];

#[derive(Debug, Clone, PartialEq, Eq)]
enum Place {
    /// A glob pattern.
    Folders(String),
    /// The dynamic linker's cache and default folders.
    System,
}

/// The places to look for a library, in order.
#[derive(Debug, Clone)]
pub struct LibraryPath(Vec<Place>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("no usable {names} was found.{rejected} Looked in: {places}. Add its folder with --library-path")]
pub struct NotFound {
    names: String,
    rejected: String,
    places: String,
}

impl NotFound {
    /// Whether there is no such file anywhere, not even an unusable one.
    pub fn is_absent(&self) -> bool {
        self.rejected.is_empty()
    }
}

/// Returns the absolute folders that a variable lists. An empty entry means the working folder,
/// where anyone may have left a file.
fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

fn under(folder: &Path, pattern: &str) -> Place {
    let folder = Pattern::escape(folder.to_string_lossy().trim_end_matches('/'));
    Place::Folders(format!("{folder}{pattern}"))
}

impl LibraryPath {
    /// Lists the places for the libraries that come with the driver.
    pub fn for_driver(first: &[PathBuf]) -> Self {
        let mut library_path = Self::as_configured(first);
        library_path.add(DRIVER_FOLDERS.map(|folder| Place::Folders(folder.into())));
        library_path
    }

    /// Lists the places for the libraries that come with a toolkit, a module or a Python package.
    pub fn for_toolkit(first: &[PathBuf]) -> Self {
        const WHEELS: &str = "/lib/python3*/*-packages/nvidia/*/lib";
        let mut library_path = Self::as_configured(first);
        for root in ROOT_VARIABLES.into_iter().flat_map(listed_in) {
            library_path.add(["/lib64", "/lib", WHEELS].map(|pattern| under(&root, pattern)));
        }
        library_path.add(TOOLKIT_FOLDERS.map(|folders| Place::Folders(folders.into())));
        library_path.add(listed_in("PYTHONPATH").iter().map(|folder| under(folder, "/nvidia/*/lib")));
        let with_python = listed_in("PATH").into_iter().filter(|folder| folder.join("python3").exists());
        let prefixes = with_python.filter_map(|folder| Some(folder.parent()?.to_owned()));
        let of_user = listed_in("HOME").into_iter().map(|home| home.join(".local"));
        let prefixes = prefixes.chain(of_user).chain(["/usr/local".into()]);
        library_path.add(prefixes.map(|prefix| under(&prefix, WHEELS)));
        library_path
    }

    /// Lists the places for a library of one of the installations under `roots`, which come before the system's.
    pub fn for_installations(first: &[PathBuf], roots: &[PathBuf]) -> Self {
        let mut library_path = Self::as_configured(first);
        library_path.0.retain(|place| *place != Place::System);
        for root in roots.iter().filter(|root| root.is_absolute()) {
            library_path.add(["/lib64", "/lib", "/lib/release"].map(|folder| under(root, folder)));
        }
        library_path.add([Place::System]);
        library_path
    }

    fn as_configured(first: &[PathBuf]) -> Self {
        let folders = [first.to_vec(), listed_in(PATH_VARIABLE), listed_in("LD_LIBRARY_PATH")].concat();
        // The toolkit's stubs are for linking, and fail every call.
        let real = folders.iter().filter(|folder| !folder.ends_with("stubs"));
        let mut library_path = Self(Vec::new());
        library_path.add(real.map(|folder| under(folder, "")).chain([Place::System]));
        library_path
    }

    fn add(&mut self, places: impl IntoIterator<Item = Place>) {
        for place in places {
            if !self.0.contains(&place) {
                self.0.push(place);
            }
        }
    }

    /// Finds the first file of one of these names that `load` accepts.
    pub fn find<T>(
        &self,
        names: &[&str],
        mut load: impl FnMut(&Path) -> Result<T, String>,
    ) -> Result<(String, T), NotFound> {
        let (mut tried, mut rejected) = (Vec::new(), String::new());
        for path in self.0.iter().flat_map(|place| names.iter().flat_map(|name| place.files(name))) {
            let Ok(file) = path.canonicalize() else { continue };
            if tried.contains(&file) {
                continue;
            }
            match load(&path) {
                Ok(loaded) => return Ok((path.to_string_lossy().into_owned(), loaded)),
                Err(why) => rejected += &format!(" {}: {why}.", path.display()),
            }
            tried.push(file);
        }
        let places = self.0.iter().map(|place| match place {
            Place::Folders(pattern) => pattern.as_str(),
            Place::System => "the system's library path",
        });
        Err(NotFound { names: names.join(" or "), rejected, places: places.collect::<Vec<_>>().join(", ") })
    }
}

impl Place {
    fn files(&self, name: &str) -> Vec<PathBuf> {
        match self {
            Self::Folders(pattern) => {
                let mut files: Vec<_> =
                    glob::glob(&format!("{pattern}/{name}")).into_iter().flatten().flatten().collect();
                files.sort_by_key(|file| std::cmp::Reverse(numbers_in(file)));
                files
            }
            Self::System => in_the_cache(name),
        }
    }
}

/// Paths are sorted by their numbers, so that cuda-12.10 is newer than cuda-12.9.
fn numbers_in(path: &Path) -> Vec<u64> {
    path.to_string_lossy()
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// The cache ends in a table of terminated paths. Asking the linker for the bare name instead would
/// give back a file that was already loaded and rejected, or a stub on `LD_LIBRARY_PATH`.
fn in_the_cache(name: &str) -> Vec<PathBuf> {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = cache.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok()).map(Path::new);
    let cached = paths.filter(|path| path.is_absolute() && path.ends_with(name)).map(Path::to_owned);
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    cached.chain([&multiarch, "/usr/lib64", "/usr/lib"].map(|folder| Path::new(folder).join(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_usable_file_is_taken_and_the_others_are_accounted_for() {
        let root = tempfile::Builder::new().prefix("site[1]").tempdir().unwrap();
        for version in ["11.8", "12.9", "12.10"] {
            std::fs::create_dir(root.path().join(version)).unwrap();
            std::fs::write(root.path().join(version).join("libx.so"), version).unwrap();
        }
        let library_path = LibraryPath(vec![under(root.path(), "/*"), Place::System]);
        let read = |path: &Path| Ok(std::fs::read_to_string(path).unwrap());
        assert_eq!(library_path.find(&["libx.so"], read).unwrap().1, "12.10");

        let refused = library_path.find(&["libx.so"], |_| Err::<(), _>("too old".into())).unwrap_err();
        assert!(refused.to_string().contains("11.8/libx.so: too old. Looked in: /") && !refused.is_absent());
        assert!(library_path.find(&["liby.so"], read).unwrap_err().is_absent());
    }

    #[test]
    fn the_system_path_has_the_c_library() {
        assert!(LibraryPath(vec![Place::System]).find(&["libc.so.6"], |_| Ok(())).is_ok());
    }
}
