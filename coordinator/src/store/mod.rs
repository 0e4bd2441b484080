//! Runs and their rounds in SQLite. A round is one commit, with full sync.
//!
//! It has to work on NFS and Lustre, where home folders are. So there is no write-ahead log, which
//! needs shared memory, and SQLite's byte-range locks give way to one lock on a file of our own.

mod archive;
mod error;
mod fabric_faults;
mod file_names;
mod history;
mod migrations;
mod packed;
mod retention;
mod verdicts;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fleetramp_model::environment::Env;
use fleetramp_model::hostlist::fold;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::plan::Plan;
use fleetramp_model::roster::Roster;
use fleetramp_model::round::Round;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

pub use self::error::StoreError;
pub use self::file_names::{FILE_NAME, LOCK_NAME};
pub use self::packed::Packed;
pub use self::retention::Retention;

#[derive(Debug, Clone, PartialEq)]
pub struct StoredRun {
    pub id: RunId,
    pub run_at_utc: String,
    /// This is `None` in an embedded run.
    pub started_by: Option<String>,
    pub plan: Plan,
    pub roster: Roster,
}

pub struct Store {
    db: Mutex<Connection>,
    /// A temporary store has none.
    _lock: Option<File>,
}

impl Store {
    /// Opens the store in the folder, or makes one, and owns it until dropped.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let (store, version) = Self::open_as_it_is(folder)?;
        migrations::migrate(&mut store.db(), version)?;
        store.add_earlier_runs_to_history()?;
        Ok(store)
    }

    /// Makes a store that is gone once it is dropped. SQLite keeps what does not fit its cache in a temporary file.
    pub fn temporary() -> Result<Self, StoreError> {
        let mut db = Connection::open("")?;
        migrations::migrate(&mut db, 0)?;
        Ok(Self { db: Mutex::new(db), _lock: None })
    }

    /// Opens the store of an embedded run's folder, but leaves an earlier release's store in its format, so that
    /// the release that began the run can still resume it. Such a run uses only the first format's tables.
    pub fn open_for_one_run(folder: &Path) -> Result<Self, StoreError> {
        let (store, version) = Self::open_as_it_is(folder)?;
        if version == 0 {
            migrations::migrate(&mut store.db(), version)?;
        }
        Ok(store)
    }

    /// Returns the store and its format, which is 0 for a new one.
    fn open_as_it_is(folder: &Path) -> Result<(Self, usize), StoreError> {
        let lock = File::options()
            .create(true)
            .append(true)
            .open(folder.join(LOCK_NAME))
            .map_err(StoreError::Lock)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::InUse),
            // Lustre without the flock option. A run's folder has one user, so go on.
            Err(TryLockError::Error(error)) => {
                tracing::warn!(
                    "cannot lock {}: {error}. Do not start a second fleetramp on it.",
                    folder.display()
                );
            }
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // An absolute path, since SQLite may read one that starts with `file:` as a URI.
        let path = std::path::absolute(folder.join(FILE_NAME)).map_err(StoreError::Lock)?;
        let db = Connection::open_with_flags_and_vfs(path, flags, "unix-none")?;
        let version = migrations::version(&db)?;
        // The first two take effect only in a new file. With them, a run that is removed gives its space back.
        db.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;
             PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON;",
        )?;
        Ok((Self { db: Mutex::new(db), _lock: Some(lock) }, version))
    }

    pub fn add_run(&self, run: &StoredRun) -> Result<(), StoreError> {
        let (id, simulated) = (run.id.as_str(), run.roster.nodes.iter().any(|node| node.simulated));
        let documents = [("plan", Packed::of(&run.plan)?), ("roster", Packed::of(&run.roster)?)];
        let mut db = self.db();
        let transaction = db.transaction()?;
        let insert = "INSERT OR IGNORE INTO runs (id, run_at_utc, started_by, nodes, simulated, kind) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        if transaction.execute(
            insert,
            params![
                id,
                run.run_at_utc,
                run.started_by,
                fold(&run.plan.nodes),
                simulated,
                run.plan.kind().word()
            ],
        )? == 0
        {
            return Err(StoreError::IdInUse(run.id.clone()));
        }
        for (name, json) in documents {
            transaction.execute("INSERT INTO documents VALUES (?1, ?2, ?3)", params![id, name, json.0])?;
        }
        Ok(transaction.commit()?)
    }

    /// Returns the runs that no standing coordinator has finished, the oldest first.
    pub fn open_runs(&self) -> Result<Vec<StoredRun>, StoreError> {
        self.open_summaries()?.iter().map(|run| self.run(&run.ramp_run_id)).collect()
    }

    pub fn run(&self, id: &RunId) -> Result<StoredRun, StoreError> {
        let select = "SELECT run_at_utc, started_by FROM runs WHERE id = ?1";
        let (run_at_utc, started_by) =
            self.db().query_row(select, [id.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let document =
            |name| self.document(id, name)?.ok_or_else(|| StoreError::Damaged(format!("{id} has no {name}")));
        Ok(StoredRun {
            id: id.clone(),
            run_at_utc,
            started_by,
            plan: document("plan")?.unpack()?,
            roster: document("roster")?.unpack()?,
        })
    }

    /// Returns a number that no earlier coordinator has used in this run's attempts.
    pub fn next_epoch(&self, run: &RunId) -> Result<u32, StoreError> {
        let db = self.db();
        db.execute("UPDATE runs SET epoch = epoch + 1 WHERE id = ?1", [run.as_str()])?;
        Ok(db.query_row("SELECT epoch FROM runs WHERE id = ?1", [run.as_str()], |row| row.get(0))?)
    }

    pub fn commit_round(
        &self,
        run: &RunId,
        index: u32,
        round: &Round,
        outcome: &RoundOutcome,
    ) -> Result<(), StoreError> {
        let (round, outcome) = Packed::of_both(round, outcome)?;
        let mut db = self.db();
        let transaction = db.transaction()?;
        let insert = "INSERT INTO rounds VALUES (?1, ?2, ?3, ?4)";
        outcome.insert(&transaction, insert, ("rounds", "outcome"), params![run.as_str(), index, round.0])?;
        Ok(transaction.commit()?)
    }

    pub fn save_env_after(&self, run: &RunId, envs: &BTreeMap<NodeName, Env>) -> Result<(), StoreError> {
        let json = Packed::of(envs)?;
        self.db().execute(
            "INSERT OR REPLACE INTO documents VALUES (?1, 'env_after', ?2)",
            params![run.as_str(), json.0],
        )?;
        Ok(())
    }

    pub fn env_after(&self, run: &RunId) -> Result<BTreeMap<NodeName, Env>, StoreError> {
        Ok(self.document(run, "env_after")?.map(|json| json.unpack()).transpose()?.unwrap_or_default())
    }

    fn document(&self, run: &RunId, name: &str) -> Result<Option<Packed>, StoreError> {
        let select = "SELECT json FROM documents WHERE run = ?1 AND name = ?2";
        Ok(self.db().query_row(select, [run.as_str(), name], |row| row.get(0).map(Packed)).optional()?)
    }

    /// Yields the run's rounds in order. Each is read only when it is asked for, and the store is free in
    /// between.
    pub fn rounds(&self, run: &RunId) -> impl Iterator<Item = Result<(Round, RoundOutcome), StoreError>> {
        let read = move |index: u32| -> Result<_, StoreError> {
            let select = "SELECT round, outcome FROM rounds WHERE run = ?1 AND position = ?2";
            let texts = self
                .db()
                .query_row(select, params![run.as_str(), index], |row| Ok((row.get(0)?, row.get(1)?)));
            let Some((round, outcome)): Option<(Vec<u8>, Vec<u8>)> = texts.optional()? else {
                return Ok(None);
            };
            Ok(Some((Packed(round).unpack()?, Packed(outcome).unpack()?)))
        };
        (0..).map_while(move |index| read(index).transpose())
    }

    fn db(&self) -> MutexGuard<'_, Connection> {
        self.db.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn parsed<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, StoreError> {
    text.parse().map_err(|error: T::Err| StoreError::Damaged(error.to_string()))
}

#[cfg(test)]
mod tests {
    use fleetramp_model::plan::Profile;

    use super::*;

    #[test]
    fn a_run_is_read_back_whole_and_epochs_never_repeat() {
        let folder = tempfile::tempdir().unwrap();
        let plan = Plan::new(Profile::Quick, vec!["n1".parse().unwrap()], 5);
        let run = StoredRun {
            id: "r".parse().unwrap(),
            run_at_utc: "now".into(),
            started_by: None,
            plan,
            roster: Roster::default(),
        };
        let store = Store::open(folder.path()).unwrap();
        store.add_run(&run).unwrap();
        assert_eq!(store.next_epoch(&run.id).unwrap(), 1);
        drop(store);
        let store = Store::open(folder.path()).unwrap();
        assert_eq!(store.next_epoch(&run.id).unwrap(), 2);
        assert_eq!(store.open_runs().unwrap(), [run]);
    }

    #[test]
    fn a_store_has_one_owner() {
        let folder = tempfile::tempdir().unwrap();
        let _owner = Store::open(folder.path()).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(StoreError::InUse)));
    }

    #[test]
    fn newer_and_foreign_files_are_refused_untouched() {
        for (change, refusal) in [
            ("PRAGMA user_version = 99", "format 99"),
            ("PRAGMA application_id = 0", "not a fleetramp store"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            Store::open(folder.path()).unwrap().db().execute_batch(change).unwrap();
            let before = std::fs::read(folder.path().join(FILE_NAME)).unwrap();
            assert!(Store::open(folder.path()).err().unwrap().to_string().contains(refusal));
            assert_eq!(std::fs::read(folder.path().join(FILE_NAME)).unwrap(), before);
        }
    }
}
