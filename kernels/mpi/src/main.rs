//! `fleetramp` loads the site's MPI itself, so this program runs no ranks. Sites that installed it for release
//! 0.1.0 chose MPI by that, and it still has that meaning: beside it, `--backend auto` takes the system's own MPI.

use std::process::ExitCode;

use fleetramp_kernels::mpi::{find_library, name_of_library};

fn main() -> ExitCode {
    let is_asked_for_its_version = std::env::args().nth(1).as_deref() == Some("--version");
    let name = find_library(&[]).and_then(|path| name_of_library(&path));
    match name {
        Ok(name) if is_asked_for_its_version => {
            println!("fleetramp-mpi {}\n{name}", env!("CARGO_PKG_VERSION"));
            return ExitCode::SUCCESS;
        }
        Ok(_) => eprintln!("fleetramp-mpi: run `fleetramp ramp --backend mpi`"),
        Err(error) => eprintln!("fleetramp-mpi: {error}"),
    }
    ExitCode::from(2)
}
