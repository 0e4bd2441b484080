//! Exit codes, which users script against.

use std::process::ExitCode;

use fleetramp_model::finding::Status;

use fleetramp_proto::channel::CallError;
use fleetramp_worker::WorkerError;

use crate::output;

const PASS_OR_WARN: u8 = 0;
const FAIL: u8 = 1;
const WRONG_INPUT: u8 = 2;
pub(crate) const INCONCLUSIVE: u8 = 3;

pub(crate) type Ended = Result<Status, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The command line, the plan or an input file is wrong, and nothing was started.
    WrongInput(anyhow::Error),
    /// The trouble is our own, and is no evidence for or against the cluster.
    CouldNotMeasure(anyhow::Error),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::WrongInput(error) | Self::CouldNotMeasure(error)) = self;
        write!(f, "{error:#}")
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::CouldNotMeasure(error)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(_) | CallError::Taken(_) => Self::WrongInput(error.into()),
            CallError::Failed(_) => Self::CouldNotMeasure(error.into()),
        }
    }
}

impl From<WorkerError> for Failure {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::State { .. } | WorkerError::Refused(_) | WorkerError::Sensors(_) => {
                Self::WrongInput(error.into())
            }
            WorkerError::Unreachable(_) | WorkerError::LeftChanged(_) => Self::CouldNotMeasure(error.into()),
        }
    }
}

pub(crate) fn code(ended: Ended) -> ExitCode {
    let complain = |error: anyhow::Error, code| {
        output::note(&format!("error: {error:#}"));
        code
    };
    ExitCode::from(match ended {
        Ok(Status::Pass | Status::Warn) => PASS_OR_WARN,
        Ok(Status::Fail) => FAIL,
        Ok(Status::Inconclusive) => INCONCLUSIVE,
        Err(Failure::WrongInput(error)) => complain(error, WRONG_INPUT),
        Err(Failure::CouldNotMeasure(error)) => complain(error, INCONCLUSIVE),
    })
}
