//! libibverbs, and the devices that it has a driver for.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use crate::abi::{
    CompletionChannel, Context, Device, Gid, IBV_TRANSPORT_IB, MemoryRegion, PortAttributes, QueuePair,
    QueuePairAttributes, QueuePairInitAttributes,
};
use crate::{Result, software_error};

/// Declares the table of functions. Each has its signature in Rust, and the same in C for the test of the
/// header. An optional function is one that older releases lack.
macro_rules! functions {
    (
        required { $($name:ident($($argument:ty),*) -> $returned:ty = $c:literal;)+ }
        optional { $($later:ident($($later_argument:ty),*) -> $later_returned:ty = $later_c:literal;)+ }
    ) => {
        pub struct Library {
            $(pub(crate) $name: unsafe extern "C" fn($($argument),*) -> $returned,)+
            $(pub(crate) $later: Option<unsafe extern "C" fn($($later_argument),*) -> $later_returned>,)+
        }

        impl Library {
            /// # Safety
            ///
            /// The library must be libibverbs, and must never be unloaded.
            unsafe fn look_up(library: &libloading::Library) -> std::result::Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: a test holds each signature against the library's header.
                    $($name: *unsafe { library.get(stringify!($name)) }?,)+
                    // SAFETY: the same test covers these.
                    $($later: unsafe { library.get(stringify!($later)) }.ok().map(|found| *found),)+
                })
            }
        }

        #[cfg(test)]
        pub(crate) const SIGNATURES: &[(&str, &str)] =
            &[$((stringify!($name), $c),)+ $((stringify!($later), $later_c),)+];
    };
}

functions! {
    required {
        ibv_get_device_list(*mut c_int) -> *mut *mut Device = "struct ibv_device **(int *)";
        ibv_free_device_list(*mut *mut Device) -> () = "void(struct ibv_device **)";
        ibv_open_device(*mut Device) -> *mut Context = "struct ibv_context *(struct ibv_device *)";
        ibv_close_device(*mut Context) -> c_int = "int(struct ibv_context *)";
        ibv_query_port(*mut Context, u8, *mut PortAttributes) -> c_int =
            "int(struct ibv_context *, uint8_t, struct _compat_ibv_port_attr *)";
        ibv_query_gid(*mut Context, u8, c_int, *mut Gid) -> c_int =
            "int(struct ibv_context *, uint8_t, int, union ibv_gid *)";
        ibv_query_pkey(*mut Context, u8, c_int, *mut u16) -> c_int =
            "int(struct ibv_context *, uint8_t, int, uint16_t *)";
        ibv_alloc_pd(*mut Context) -> *mut c_void = "struct ibv_pd *(struct ibv_context *)";
        ibv_dealloc_pd(*mut c_void) -> c_int = "int(struct ibv_pd *)";
        ibv_reg_mr(*mut c_void, *mut c_void, usize, c_int) -> *mut MemoryRegion =
            "struct ibv_mr *(struct ibv_pd *, void *, size_t, int)";
        ibv_dereg_mr(*mut MemoryRegion) -> c_int = "int(struct ibv_mr *)";
        ibv_create_comp_channel(*mut Context) -> *mut CompletionChannel =
            "struct ibv_comp_channel *(struct ibv_context *)";
        ibv_destroy_comp_channel(*mut CompletionChannel) -> c_int = "int(struct ibv_comp_channel *)";
        ibv_create_cq(*mut Context, c_int, *mut c_void, *mut CompletionChannel, c_int) -> *mut c_void =
            "struct ibv_cq *(struct ibv_context *, int, void *, struct ibv_comp_channel *, int)";
        ibv_destroy_cq(*mut c_void) -> c_int = "int(struct ibv_cq *)";
        ibv_get_cq_event(*mut CompletionChannel, *mut *mut c_void, *mut *mut c_void) -> c_int =
            "int(struct ibv_comp_channel *, struct ibv_cq **, void **)";
        ibv_ack_cq_events(*mut c_void, c_uint) -> () = "void(struct ibv_cq *, unsigned)";
        ibv_create_qp(*mut c_void, *mut QueuePairInitAttributes) -> *mut QueuePair =
            "struct ibv_qp *(struct ibv_pd *, struct ibv_qp_init_attr *)";
        ibv_modify_qp(*mut QueuePair, *mut QueuePairAttributes, c_int) -> c_int =
            "int(struct ibv_qp *, struct ibv_qp_attr *, int)";
        ibv_destroy_qp(*mut QueuePair) -> c_int = "int(struct ibv_qp *)";
        ibv_wc_status_str(c_uint) -> *const c_char = "const char *(enum ibv_wc_status)";
    }
    optional {
        ibv_reg_mr_iova2(*mut c_void, *mut c_void, usize, u64, c_uint) -> *mut MemoryRegion =
            "struct ibv_mr *(struct ibv_pd *, void *, size_t, uint64_t, unsigned)";
        ibv_reg_dmabuf_mr(*mut c_void, u64, usize, u64, c_int, c_int) -> *mut MemoryRegion =
            "struct ibv_mr *(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int)";
    }
}

impl Library {
    /// Loads the library from wherever the dynamic linker finds it.
    pub fn load() -> Result<&'static Self> {
        Self::load_from("libibverbs.so.1".as_ref())
    }

    pub fn load_from(path: &Path) -> Result<&'static Self> {
        // SAFETY: libibverbs asks nothing of whoever loads it, and it is leaked, so it is never unloaded.
        let loaded = unsafe {
            libloading::Library::new(path).and_then(|library| Self::look_up(Box::leak(Box::new(library))))
        };
        loaded.map(|table| &*Box::leak(Box::new(table))).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            software_error(format!("{cause}; install libibverbs (rdma-core)"))
        })
    }

    /// Returns the names of the devices that have reliable connections of InfiniBand's kind. That includes
    /// RoCE, and leaves out EFA and iWARP. No device is opened.
    pub fn device_names(&self) -> Result<Vec<String>> {
        self.with_devices(|devices| devices.map(|(_, device)| text(&device.name)).collect())
    }

    /// Opens a device, and returns it with its folder in sysfs.
    pub(crate) fn open(&self, name: &str) -> Result<(NonNull<Context>, PathBuf)> {
        self.with_devices(|mut devices| {
            let (pointer, device) = Iterator::find(&mut devices, |(_, device)| text(&device.name) == name)
                .ok_or_else(|| software_error(format!("libibverbs does not show {name}")))?;
            // SAFETY: the device is in the list, which is not freed yet.
            let context = created(unsafe { (self.ibv_open_device)(pointer) }).map_err(|cause| {
                software_error(format!("cannot open {name}: {cause}; see who may use /dev/infiniband"))
            })?;
            Ok((context, text(&device.ibdev_path).into()))
        })?
    }

    fn with_devices<T>(
        &self,
        work: impl FnOnce(&mut dyn Iterator<Item = (*mut Device, Device)>) -> T,
    ) -> Result<T> {
        let mut count = 0;
        // SAFETY: the library writes one number to a local.
        let list = created(unsafe { (self.ibv_get_device_list)(&mut count) })
            .map_err(|cause| software_error(format!("libibverbs cannot list the devices: {cause}")))?;
        // SAFETY: the list has this many pointers, each to a device, until it is freed.
        let devices = (0..count as usize)
            .map(|index| unsafe { (*list.as_ptr().add(index), **list.as_ptr().add(index)) });
        let result = work(&mut devices.filter(|(_, device)| device.transport_type == IBV_TRANSPORT_IB));
        // SAFETY: the list is the library's own, and a device that has been opened outlives it.
        unsafe { (self.ibv_free_device_list)(list.as_ptr()) };
        Ok(result)
    }

    pub(crate) fn status_text(&self, status: c_uint) -> String {
        // SAFETY: the library takes any status, and returns a static string.
        unsafe { CStr::from_ptr((self.ibv_wc_status_str)(status)) }.to_string_lossy().into_owned()
    }
}

/// A call that makes an object returns null and sets `errno` when it fails.
pub(crate) fn created<T>(pointer: *mut T) -> io::Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(io::Error::last_os_error)
}

/// Most other calls return the number of the error.
pub(crate) fn succeeded(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(status.abs())),
    }
}

fn text(characters: &[c_char]) -> String {
    let bytes: Vec<_> =
        characters.iter().map(|&character| character as u8).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
