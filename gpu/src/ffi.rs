//! A library's functions, looked up all at once.
//!
//! cudarc gives the types. Its own loader cannot be told a path, never tries `libnccl.so.2`, panics
//! at a missing symbol, and reads a status into an enum that a newer library may outgrow.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::path::Path;

use libloading::os::unix::Library;

use crate::error::{Error, Result};

/// The library stays loaded: these do not survive being unloaded under their own threads.
pub fn open(path: &Path) -> Result<&'static Library> {
    // SAFETY: it is the vendor's library, whose initialisers make no demand of the caller.
    let opened = unsafe { Library::new(path) };
    Ok(Box::leak(Box::new(opened.map_err(cause)?)))
}

pub fn cause(error: libloading::Error) -> Error {
    let source = std::error::Error::source(&error).map(ToString::to_string);
    Error::of_software(source.unwrap_or_else(|| error.to_string()))
}

/// A message that a library owns.
pub fn text(message: *const c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the libraries return terminated strings, which last at least until their next call.
    unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned()
}

macro_rules! table {
    ($name:ident { $($function:ident($($argument:ty),*) -> $returned:ty;)+ }) => {
        #[allow(non_snake_case)]
        struct $name {
            $($function: unsafe extern "C" fn($($argument),*) -> $returned,)+
        }

        impl $name {
            fn load(path: &std::path::Path) -> $crate::Result<&'static Self> {
                let opened = $crate::ffi::open(path)?;
                Ok(Box::leak(Box::new(Self {$(
                    // SAFETY: the signature is that of the vendor's header. The tests call it on a
                    // stand-in that is compiled against that header.
                    $function: *unsafe { opened.get(stringify!($function)) }.map_err($crate::ffi::cause)?,
                )+})))
            }
        }
    };
}

/// Calls a function of a table.
macro_rules! raw {
    ($api:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: the modules that use this pass only handles that the library gave out, pointers to
        // locals that outlive the call, and spans of memory whose bounds they have checked.
        unsafe { ($api.$function)($($argument),*) }
    }};
}

/// Calls a function that returns a status, which the table's `check` turns into a result.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        $api.check(stringify!($function), $crate::ffi::raw!($api, $function($($argument),*)))
    };
}

pub(crate) use {call, raw, table};
