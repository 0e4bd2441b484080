//! These collectives run on the site's MPI, which is loaded at run time.
//!
//! A rank is started in one of two ways. `mpirun` and `srun` tell the library about the other ranks themselves,
//! and the rank then calls its worker. A rank that its worker starts has no launcher, so the trial's first rank
//! serves the library's [process manager interface](pmi).

mod abi;
mod library;
mod pmi;
mod rail_check;
mod ring;
mod search;
mod tuning;
mod world;

use std::os::unix::net::UnixStream;
use std::{env, io};

use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::{RankMpi, RankSpec, SOCKET_VARIABLE};
use fleetramp_model::workload::Traffic;

use self::abi::{Abi, Mpich, OpenMpi};
use self::library::Library;
pub use self::library::{NotLoaded, name_of_library};
use self::rail_check::RailCheck;
pub use self::search::{find_library, is_unchosen};
use self::world::World;
use crate::link::{Handshake, Link, Measured};
use crate::{environment, traffic};

/// Launchers put the rank's number into one of these. It is needed before MPI_Init, which can hang.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// Runs a rank that `mpirun` or `srun` has started. Call it before the process has a second thread.
pub fn run_launched_rank() -> io::Result<()> {
    let rank = RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok());
    let (Some(rank), Some(socket)) = (rank, env::var_os(SOCKET_VARIABLE)) else {
        return Err(io::Error::other("this is started by fleetramp; run `fleetramp ramp --backend mpi`"));
    };
    crate::run_rank(UnixStream::connect(socket)?, rank)
}

fn software_error(detail: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Error, detail.into())
}

/// These are left until the rank's report has gone, because they wait for all the other ranks.
#[derive(Default)]
struct Leaving {
    finalize: Option<Box<dyn FnOnce()>>,
    server: Option<pmi::Server>,
}

pub(crate) fn run(handshake: Handshake, traffic: &Traffic) -> io::Result<()> {
    let Some(mpi) = handshake.spec.mpi.clone() else {
        return handshake.run(|_, _| Err(software_error("its worker named no MPI library")));
    };
    let mut variables = tuning::variables(&handshake.spec, traffic, &mpi);
    let mut client = mpi.has_no_launcher.then(pmi::Client::reserve).transpose()?;
    if let Some(client) = &client {
        variables.extend(client.variables(&handshake.spec, &mpi));
    }
    let prepared = environment::set(variables);

    let mut leaving = Leaving::default();
    handshake.run(|spec, link| {
        prepared?;
        let library = Library::open(&mpi.library).map_err(|error| software_error(error.to_string()))?;
        if let Some(client) = &mut client {
            leaving.server = client.connect(spec, &mpi, link)?;
        }
        let rank = Rank { spec, mpi: &mpi, traffic, link };
        if library.is_open_mpi() {
            rank.measure::<OpenMpi>(library, &mut leaving)
        } else {
            rank.measure::<Mpich>(library, &mut leaving)
        }
    })?;
    if let Some(finalize) = leaving.finalize {
        finalize();
        if let Some(server) = leaving.server {
            server.wait_for_the_last_rank();
        }
    }
    // The library closes the descriptor, perhaps only as the process exits.
    std::mem::forget(client);
    Ok(())
}

struct Rank<'a> {
    spec: &'a RankSpec,
    mpi: &'a RankMpi,
    traffic: &'a Traffic,
    link: &'a Link,
}

impl Rank<'_> {
    fn measure<A: Abi>(&self, library: Library, leaving: &mut Leaving) -> Result<Measured, Fault> {
        let Self { spec, mpi, traffic, link } = *self;
        let mut world = link.waiting_for_peers(|| World::<A>::join(library, traffic.algorithm))?;
        link.announce_joined_mpi();
        leaving.finalize = Some(Box::new(world.finalizer()));
        if (world.rank as u32, world.size as u32) != (spec.rank, spec.rank_count) {
            let remedy = if mpi.has_no_launcher {
                "This MPI does not speak PMI-1; inside a Slurm job, set FLEETRAMP_MPI_LAUNCHER=srun"
            } else {
                "The launcher does not suit this MPI; for srun, name a plugin, as in \
                 FLEETRAMP_MPI_LAUNCHER='srun --mpi=pmi2'"
            };
            return Err(software_error(format!(
                "MPI made it rank {} of {}, and not rank {} of {}. {remedy}",
                world.rank, world.size, spec.rank, spec.rank_count
            )));
        }
        let check = link.waiting_for_peers(|| RailCheck::begin(spec.rail.as_ref(), &mut world))?;
        let measured = traffic::measure(spec, traffic, &mut world, link)?;
        check.map_or(Ok(()), |check| check.finish(&measured.end))?;
        Ok(measured)
    }
}
