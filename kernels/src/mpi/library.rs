//! This module loads an MPI library, and finds out which it is.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

use libloading::os::unix::{self as linker, RTLD_GLOBAL, RTLD_LAZY};

/// This is MPICH's `MPI_MAX_LIBRARY_VERSION_STRING`. Open MPI's is smaller.
const LONGEST_VERSION: usize = 8192;
/// A library with one of these in its name has MPICH's binary interface.
const MPICH_FAMILY: [&str; 3] = ["MPICH", "MVAPICH", "Intel(R) MPI"];

/// This says why there is no MPI library, or why a file cannot serve as one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotLoaded(pub(super) String);

impl From<libloading::Error> for NotLoaded {
    /// Keeps the dynamic linker's own message, which names the file or the symbol.
    fn from(error: libloading::Error) -> Self {
        Self(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Library(&'static linker::Library);

/// Loads the library, and returns its own name for itself, such as "Open MPI v4.1.4".
pub fn name_of_library(path: &Path) -> Result<String, NotLoaded> {
    let library = Library::open(path)?;
    let mut text = [0u8; LONGEST_VERSION];
    // SAFETY: the MPI standard gives the function this type, and allows it before MPI_Init. The buffer is as long
    // as any of these libraries asks for.
    unsafe {
        let get: unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int =
            library.symbol("MPI_Get_library_version")?;
        get(text.as_mut_ptr().cast(), &mut 0);
    }
    let version = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let words = version.split([',', '\n']).next().unwrap_or_default().split_whitespace();
    let name = words.collect::<Vec<_>>().join(" ");
    if library.is_open_mpi() || MPICH_FAMILY.iter().any(|family| name.contains(family)) {
        Ok(name)
    } else {
        Err(NotLoaded(format!("it is {name}, which has neither Open MPI's interface nor MPICH's")))
    }
}

impl Library {
    /// Loads it for good. Its symbols are made global, since Open MPI's plugins look for them there.
    pub(super) fn open(path: &Path) -> Result<Self, NotLoaded> {
        // SAFETY: an MPI library's initialisers ask nothing of the caller, and it is never unloaded.
        let library = unsafe { linker::Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) }?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    pub(super) fn is_open_mpi(self) -> bool {
        self.address_of("ompi_mpi_comm_world").is_ok()
    }

    pub(super) fn address_of(self, name: &str) -> Result<*mut c_void, NotLoaded> {
        // SAFETY: every symbol has an address.
        unsafe { self.symbol(name) }
    }

    /// # Safety
    ///
    /// `T` must be the type of a pointer to the symbol.
    pub(super) unsafe fn symbol<T: Copy>(self, name: &str) -> Result<T, NotLoaded> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        Ok(*unsafe { self.0.get::<T>(name) }?)
    }
}
