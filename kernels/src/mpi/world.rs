//! This module runs the six collectives over all of a trial's ranks.
//!
//! The library's error handler stays as it is, so an MPI error ends the process, and its worker reports that.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::{from_mut, from_ref, null_mut};

use fleetramp_model::outcome::Fault;
use fleetramp_model::workload::{Algorithm, Collective};

use super::abi::{Abi, Constants, Functions, THREAD_FUNNELED};
use super::library::{Library, NotLoaded};
use super::{ring, software_error};
use crate::traffic::Communicator;

const TAG: c_int = 0;
const ROOT: c_int = 0;

pub(super) struct World<A: Abi> {
    functions: Functions<A::Handle>,
    constants: Constants<A::Handle>,
    algorithm: Algorithm,
    pub rank: usize,
    pub size: usize,
}

fn succeeded(code: c_int) -> Result<(), Fault> {
    if code == 0 { Ok(()) } else { Err(software_error(format!("MPI gave the error {code}"))) }
}

fn count(words: usize) -> Result<c_int, Fault> {
    c_int::try_from(words).map_err(|_| software_error("MPI takes under 8 GiB at a time; lower --size"))
}

impl<A: Abi> World<A> {
    /// Initialises MPI, which a process can do only once. `A` must be the library's interface.
    pub(super) fn join(library: Library, algorithm: Algorithm) -> Result<Self, Fault> {
        let lacking = |error: NotLoaded| software_error(error.to_string());
        let constants = A::constants(library).map_err(lacking)?;
        // SAFETY: the library has the interface `A`.
        let functions = unsafe { Functions::of(library) }.map_err(lacking)?;
        let (mut provided, mut rank, mut size) = (0, 0, 0);
        // SAFETY: MPI allows null for the program's arguments, and the other pointers are to live numbers.
        unsafe {
            succeeded((functions.init)(null_mut(), null_mut(), THREAD_FUNNELED, &mut provided))?;
            succeeded((functions.rank)(constants.world, &mut rank))?;
            succeeded((functions.size)(constants.world, &mut size))?;
        }
        Ok(Self { functions, constants, algorithm, rank: rank as usize, size: size as usize })
    }

    /// Returns the call that ends MPI, which has to be this thread's last use of it.
    pub(super) fn finalizer(&self) -> impl FnOnce() + use<A> {
        let finalize = self.functions.finalize;
        // SAFETY: MPI is initialised, and the function takes no arguments.
        move || _ = unsafe { finalize() }
    }

    /// Sends to the next rank while it receives from the one before.
    pub(super) fn pass_on(&self, outgoing: &[u32], incoming: &mut [u32]) -> Result<(), Fault> {
        let Constants { world, uint32, .. } = self.constants;
        let [next, previous] = [1, self.size - 1].map(|step| ((self.rank + step) % self.size) as c_int);
        let (sent, received) = (count(outgoing.len())?, count(incoming.len())?);
        let (source, target) = (outgoing.as_ptr().cast(), incoming.as_mut_ptr().cast());
        let (mut receiving, mut sending) = (world, world);
        let Functions { start_send, start_receive, .. } = self.functions;
        // SAFETY: each count is its buffer's length, and both requests end before the buffers are given back.
        unsafe {
            succeeded(start_receive(target, received, uint32, previous, TAG, world, &mut receiving))?;
            succeeded(start_send(source, sent, uint32, next, TAG, world, &mut sending))?;
        }
        self.wait_for(receiving)?;
        self.wait_for(sending)
    }

    /// MPICH's own wait spins, so ranks that share a core would starve each other. This one gives way.
    fn wait_for(&self, mut request: A::Handle) -> Result<(), Fault> {
        loop {
            let mut is_done = 0;
            // SAFETY: the request is one that the library has started and not yet completed.
            succeeded(unsafe { (self.functions.test)(&mut request, &mut is_done, A::NO_STATUS) })?;
            if is_done != 0 {
                return Ok(());
            }
            std::thread::yield_now();
        }
    }

    /// Returns the lengths that the collective's input and output must have, given the longer of the two.
    fn lengths(&self, collective: Collective, words: usize) -> (usize, usize) {
        match collective {
            Collective::AllReduce | Collective::Alltoall | Collective::Sendrecv => (words, words),
            Collective::AllGather => (words / self.size, words),
            Collective::ReduceScatter => (words, words / self.size),
            Collective::Broadcast if self.rank == 0 => (words, 0),
            Collective::Broadcast => (0, words),
        }
    }
}

impl<A: Abi> Communicator for World<A> {
    fn run(&mut self, collective: Collective, input: &mut [u32], output: &mut [u32]) -> Result<(), Fault> {
        let words = input.len().max(output.len());
        assert_eq!((input.len(), output.len()), self.lengths(collective, words));
        let (all, share) = (count(words)?, count(words / self.size)?);
        let (functions, Constants { world, uint32, sum, .. }) = (&self.functions, &self.constants);
        let (world, uint32, sum) = (*world, *uint32, *sum);
        let (source, target) = (input.as_mut_ptr().cast(), output.as_mut_ptr().cast());
        // SAFETY: the buffers have the lengths that the standard asks for with these counts, as asserted above.
        succeeded(unsafe {
            match collective {
                Collective::Sendrecv => return self.pass_on(input, output),
                Collective::AllReduce if self.algorithm == Algorithm::Ring && !A::HAS_A_RING => {
                    let pass_on = |outgoing: &[u32], incoming: &mut [u32]| self.pass_on(outgoing, incoming);
                    return ring::all_reduce((self.rank, self.size), input, output, pass_on);
                }
                Collective::AllReduce => (functions.all_reduce)(source, target, all, uint32, sum, world),
                Collective::AllGather => {
                    (functions.all_gather)(source, share, uint32, target, share, uint32, world)
                }
                Collective::ReduceScatter => {
                    (functions.reduce_scatter)(source, target, share, uint32, sum, world)
                }
                Collective::Alltoall => {
                    (functions.alltoall)(source, share, uint32, target, share, uint32, world)
                }
                Collective::Broadcast => {
                    let buffer = if self.rank == 0 { source } else { target };
                    (functions.broadcast)(buffer, all, uint32, ROOT, world)
                }
            }
        })
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        let Constants { world, uint64, max, .. } = self.constants;
        let (mut greatest, mut request) = (0, world);
        let (source, target) = (from_ref(&value).cast(), from_mut(&mut greatest).cast());
        // SAFETY: each buffer is one number of the given type, and both outlive the request.
        succeeded(unsafe {
            (self.functions.start_all_reduce)(source, target, 1, uint64, max, world, &mut request)
        })?;
        self.wait_for(request)?;
        Ok(greatest)
    }
}
