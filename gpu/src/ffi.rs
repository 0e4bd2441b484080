//! Loading a C library's functions, all at once.
//!
//! cudarc gives the types. Its own loader cannot be told a path, never tries `libnccl.so.2`, panics
//! at a missing symbol, and reads a status into an enum that a newer library may outgrow.
//!
//! Neither macro hides an `unsafe` block: each caller writes its own, and says why its call is sound.
//! Like any program that links a library, this crate trusts that the file it is given is that library.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::path::Path;

use libloading::os::unix::Library;

use crate::error::{Error, Result};

/// Loads a library for good. NVIDIA's libraries start threads, and do not survive being unloaded.
pub(crate) fn open(path: &Path) -> Result<&'static Library> {
    // SAFETY: the initialisers of NVIDIA's libraries ask nothing of the caller, and the library is
    // leaked, so it is never unloaded.
    let opened = unsafe { Library::new(path) };
    Ok(Box::leak(Box::new(opened.map_err(loader_error)?)))
}

/// Keeps the dynamic linker's own message, which names the file or the symbol.
pub(crate) fn loader_error(error: libloading::Error) -> Error {
    let source = std::error::Error::source(&error).map(ToString::to_string);
    Error::of_software(source.unwrap_or_else(|| error.to_string()))
}

/// Copies a string that a library owns. Null gives the empty string.
///
/// # Safety
///
/// `message` must be null, or point to a terminated string that lasts until this returns.
pub(crate) unsafe fn text(message: *const c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the pointer is not null, and the caller vouches for the rest.
    unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned()
}

/// Declares a struct with a pointer to each function, and a `load` that looks them all up.
macro_rules! function_table {
    ($name:ident { $($function:ident($($argument:ty),*) -> $returned:ty;)+ }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $name {
            $(pub(crate) $function: unsafe extern "C" fn($($argument),*) -> $returned,)+
        }

        impl $name {
            /// # Safety
            ///
            /// Each signature in the table must be that of the library's function of the same name.
            pub(crate) unsafe fn load(path: &std::path::Path) -> $crate::error::Result<&'static Self> {
                let library = $crate::ffi::open(path)?;
                Ok(Box::leak(Box::new(Self {$(
                    // SAFETY: the caller vouches for the signature, and the library is never unloaded.
                    $function: *unsafe { library.get(stringify!($function)) }
                        .map_err($crate::ffi::loader_error)?,
                )+})))
            }
        }
    };
}

/// Calls a function that returns a status, and has the table's `check` turn that into a result. It
/// compiles only inside the caller's `unsafe` block.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        $api.check(stringify!($function), ($api.$function)($($argument),*))
    };
}

pub(crate) use {call, function_table};
