//! Finding and calling a batch system's commands. A hook has no PATH, and a controller may not answer.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use fleetramp_model::text::last_words;
use fleetramp_model::units::show_duration;
use fleetramp_process::{RunError, command, find_program, path_folders, remove_variables, run_within};

pub const FOLDER_VARIABLE: &str = "FLEETRAMP_BATCH_BIN";
const USUAL_FOLDERS: [&str; 5] =
    ["/usr/bin", "/usr/local/bin", "/opt/slurm/bin", "/cm/shared/apps/slurm/current/bin", "/opt/pbs/bin"];
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// With these, a user's own defaults would change or filter what the commands print.
const PREFERENCES: [&str; 3] = ["SINFO_", "SQUEUE_", "SCONTROL_"];

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct BatchError(pub(crate) String);

/// The commands are taken from this folder, or without one from the PATH and the usual places.
#[derive(Debug, Clone, Default)]
pub struct Programs(pub Option<PathBuf>);

impl Programs {
    pub fn usual() -> Self {
        Self(env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from))
    }

    pub(crate) fn find(&self, name: &str) -> Result<PathBuf, BatchError> {
        let folders = match &self.0 {
            Some(folder) => vec![folder.clone()],
            None => path_folders().into_iter().chain(USUAL_FOLDERS.map(PathBuf::from)).collect(),
        };
        find_program(name, folders).ok_or_else(|| {
            let places = self.0.as_ref().map_or("on the PATH or in the usual folders".into(), |folder| {
                format!("in {}", folder.display())
            });
            BatchError(format!("{name} is not {places}; give its folder with {FOLDER_VARIABLE}"))
        })
    }

    /// Returns what the command printed, if it ended well and in time.
    pub(crate) async fn call(&self, name: &str, arguments: &[&str]) -> Result<String, BatchError> {
        let mut command = command(self.find(name)?);
        // PBS prints its dates in local time, with no zone. Slurm is told of no dates.
        command.args(arguments).env("TZ", "UTC");
        remove_variables(&mut command, &PREFERENCES);
        let output = run_within(command, ANSWER_WITHIN).await.map_err(|error| {
            BatchError(match error {
                RunError::TimedOut(limit) => format!("{name} did not answer within {}", show_duration(limit)),
                RunError::Io(cause) => format!("{name} could not be started: {cause}"),
            })
        })?;
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(BatchError(format!(
                "{name} failed: {}",
                last_words(&String::from_utf8_lossy(&output.stderr))
            )))
        }
    }
}
