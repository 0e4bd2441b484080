//! `fleetramp-mpi`: one MPI rank. It is a program of its own because it links the site's MPI.
//!
//! `mpirun` starts it. It gets its task from, and reports to, the worker on its own node.

mod communicator;
mod tuning;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::{env, io};

use fleetramp_kernels::link::Handshake;
use fleetramp_kernels::traffic;
use fleetramp_model::outcome::{Fault, FaultKind};
use fleetramp_model::pipe::SOCKET_VARIABLE;
use mpi::Threading;
use mpi::traits::Communicator as _;

use crate::communicator::World;

/// Where launchers put the rank. It is needed before MPI_Init, which can hang.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];

fn main() -> ExitCode {
    if env::args().nth(1).as_deref() == Some("--version") {
        let library = mpi::environment::library_version().unwrap_or_default();
        let library = library.split([',', '\n', '\0']).next().unwrap_or_default();
        println!("fleetramp-mpi {}\n{library}", env!("CARGO_PKG_VERSION"));
        return ExitCode::SUCCESS;
    }
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fleetramp-mpi: {error}");
            ExitCode::from(2)
        }
    }
}

fn run() -> io::Result<()> {
    let rank = RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok());
    let (Some(rank), Some(socket)) = (rank, env::var_os(SOCKET_VARIABLE)) else {
        return Err(io::Error::other(
            "this program is started by fleetramp; run `fleetramp ramp --backend mpi`",
        ));
    };
    let handshake = Handshake::exchange(UnixStream::connect(&socket)?, rank)?;
    let scratch = Path::new(&socket).parent().and_then(Path::to_str).unwrap_or("/dev/shm");
    for (name, value) in tuning::variables(&handshake.spec, scratch) {
        #[allow(unsafe_code)]
        // SAFETY: no other thread exists yet. The C library reads these in MPI_Init.
        unsafe {
            env::set_var(name, value);
        }
    }

    // MPI_Finalize runs when this is dropped, after the report has gone: it waits for all ranks.
    let mut universe = None;
    handshake.run(|spec, link| {
        let error = |detail: &str| Fault::new(FaultKind::Error, detail);
        let traffic = spec.workload.traffic().ok_or_else(|| error("fleetramp-mpi runs only collectives"))?;
        let initialised = link.waiting_for_peers(|| mpi::initialize_with_threading(Threading::Funneled));
        let world = universe.insert(initialised.ok_or_else(|| error("MPI_Init failed"))?.0).world();
        if (world.rank() as u32, world.size() as u32) != (spec.rank, spec.rank_count) {
            return Err(error(
                "the ranks did not join one job: mpirun is not of the MPI that fleetramp-mpi links",
            ));
        }
        traffic::measure(spec, traffic, &mut World(world), link)
    })
}
