//! MPI has two binary interfaces. They have the same functions, and differ in their handles.
//!
//! Intel MPI, MVAPICH and Cray's MPI share MPICH's. The interface that MPI 5 standardised is not used, since
//! few sites have it and the libraries do not yet agree on its constants.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::library::{Library, NotLoaded};

/// `MPI_THREAD_FUNNELED` is the same in both interfaces.
pub(super) const THREAD_FUNNELED: c_int = 1;

pub(super) trait Abi: 'static {
    /// This is the C type of a communicator, a datatype, an operation and a request.
    type Handle: Copy + 'static;
    /// This is `MPI_STATUS_IGNORE`.
    const NO_STATUS: *mut c_void;
    /// A setting makes every version of the library run its all-reduce as a ring.
    const HAS_A_RING: bool;

    fn constants(library: Library) -> Result<Constants<Self::Handle>, NotLoaded>;
}

pub(super) struct Constants<H> {
    pub world: H,
    pub uint32: H,
    pub uint64: H,
    pub sum: H,
    pub max: H,
}

/// Its handles are the addresses of objects in the library.
pub(super) struct OpenMpi;

impl Abi for OpenMpi {
    type Handle = *mut c_void;
    const NO_STATUS: *mut c_void = ptr::null_mut();
    const HAS_A_RING: bool = true;

    fn constants(library: Library) -> Result<Constants<Self::Handle>, NotLoaded> {
        Ok(Constants {
            world: library.address_of("ompi_mpi_comm_world")?,
            uint32: library.address_of("ompi_mpi_uint32_t")?,
            uint64: library.address_of("ompi_mpi_uint64_t")?,
            sum: library.address_of("ompi_mpi_op_sum")?,
            max: library.address_of("ompi_mpi_op_max")?,
        })
    }
}

/// Its handles are numbers, which are the same in the `mpi.h` of each library of the family.
pub(super) struct Mpich;

impl Abi for Mpich {
    type Handle = c_int;
    const NO_STATUS: *mut c_void = ptr::without_provenance_mut(1);
    const HAS_A_RING: bool = false;

    fn constants(_: Library) -> Result<Constants<Self::Handle>, NotLoaded> {
        Ok(Constants {
            world: 0x4400_0000,
            uint32: 0x4c00_043d,
            uint64: 0x4c00_083e,
            sum: 0x5800_0003,
            max: 0x5800_0001,
        })
    }
}

type In = *const c_void;
type Out = *mut c_void;

macro_rules! functions {
    ($($field:ident = $name:ident($($argument:ty),*);)+) => {
        /// `H` is the type of the library's handles.
        pub(super) struct Functions<H> {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)+
        }

        impl<H> Functions<H> {
            /// # Safety
            ///
            /// `H` must be the type of this library's handles.
            pub(super) unsafe fn of(library: Library) -> Result<Self, NotLoaded> {
                // SAFETY: each type is the function's in the MPI standard, and the caller vouches for `H`.
                Ok(unsafe { Self { $($field: library.symbol(stringify!($name))?,)+ } })
            }
        }
    };
}

functions! {
    init = MPI_Init_thread(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int);
    finalize = MPI_Finalize();
    rank = MPI_Comm_rank(H, *mut c_int);
    size = MPI_Comm_size(H, *mut c_int);
    all_reduce = MPI_Allreduce(In, Out, c_int, H, H, H);
    all_gather = MPI_Allgather(In, c_int, H, Out, c_int, H, H);
    reduce_scatter = MPI_Reduce_scatter_block(In, Out, c_int, H, H, H);
    alltoall = MPI_Alltoall(In, c_int, H, Out, c_int, H, H);
    broadcast = MPI_Bcast(Out, c_int, H, c_int, H);
    start_all_reduce = MPI_Iallreduce(In, Out, c_int, H, H, H, *mut H);
    start_send = MPI_Isend(In, c_int, H, c_int, c_int, H, *mut H);
    start_receive = MPI_Irecv(Out, c_int, H, c_int, c_int, H, *mut H);
    test = MPI_Test(*mut H, *mut c_int, Out);
}
