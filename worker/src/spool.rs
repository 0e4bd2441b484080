//! Reports on disk, until the coordinator says that it has committed them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fleetramp_model::protocol::{AttemptId, NodeReport, RoundId};

pub(crate) struct Spool {
    folder: PathBuf,
}

impl Spool {
    /// Opens the spool, and returns it with the reports that an earlier worker left.
    pub(crate) fn open(state: &Path) -> io::Result<(Self, Vec<NodeReport>)> {
        let folder = state.join("spool");
        fs::create_dir_all(&folder)?;
        let mut reports = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            match serde_json::from_slice(&fs::read(&path)?) {
                Ok(report) => reports.push(report),
                // It was cut off as it was written, and so was never sent.
                Err(_) => fs::remove_file(&path)?,
            }
        }
        Ok((Self { folder }, reports))
    }

    pub(crate) fn put(&self, report: &NodeReport) -> io::Result<()> {
        let mut file = File::create(self.path(&report.attempt))?;
        file.write_all(&serde_json::to_vec(report)?)?;
        file.sync_data()
    }

    pub(crate) fn remove(&self, attempt: &AttemptId) -> io::Result<()> {
        fs::remove_file(self.path(attempt))
    }

    fn path(&self, attempt: &AttemptId) -> PathBuf {
        let AttemptId { round: RoundId { run, epoch, index }, trial, number } = attempt;
        self.folder.join(format!("{run}.{epoch}.{index}.{trial}.{number}.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unacknowledged_reports_survive_a_restart() {
        let state = tempfile::tempdir().unwrap();
        let report = |trial| NodeReport {
            attempt: AttemptId {
                round: RoundId { run: "r".parse().unwrap(), epoch: 1, index: 0 },
                trial,
                number: 1,
            },
            ranks: Vec::new(),
            log: "text".into(),
            telemetry: Vec::new(),
            power: None,
        };
        let (spool, _) = Spool::open(state.path()).unwrap();
        spool.put(&report(0)).unwrap();
        spool.put(&report(1)).unwrap();
        spool.remove(&report(0).attempt).unwrap();
        fs::write(spool.path(&report(2).attempt), "{\"attem").unwrap();
        assert_eq!(Spool::open(state.path()).unwrap().1, [report(1)]);
    }
}
