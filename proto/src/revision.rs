//! Which releases can work together. Protobuf drops a field that it does not know, and a limit that is
//! dropped would be a false pass, so the newer side must be the coordinator.

/// It grows when a worker or a plan gains something that must not be ignored.
pub const REVISION: u32 = 2;
/// It grows when ranks change how they talk to each other or how fast they are, since older workers
/// could then be blamed.
const OLDEST_WORKER: u32 = 1;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The error says why the two cannot work together, and what to do.
pub fn check_worker(revision: u32, version: &str) -> Result<(), String> {
    let remedy = match revision {
        OLDEST_WORKER..=REVISION => return Ok(()),
        ..OLDEST_WORKER => "upgrade the worker",
        _ => "upgrade the coordinator first",
    };
    let version = fleetramp_model::text::shortened(&fleetramp_model::text::one_line(version), 40);
    Err(format!(
        "the worker is fleetramp {version}, of protocol {revision}, and the coordinator {VERSION}, of protocol {REVISION}; {remedy}"
    ))
}

/// A stock client gives none, which reads as 0.
pub fn check_submitter(revision: u32) -> Result<(), String> {
    match revision {
        ..=REVISION => Ok(()),
        _ => Err(format!(
            "this fleetramp is newer than the coordinator's {VERSION}, which might ignore part of the plan; upgrade the coordinator first"
        )),
    }
}
