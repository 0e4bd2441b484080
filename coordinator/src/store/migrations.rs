//! The store's schema. A released migration is never edited: a change is a new one at the end.

use rusqlite::Connection;

use super::error::StoreError;

/// This spells "frmp", and tells our files from other SQLite databases.
const APPLICATION_ID: u32 = 0x6672_6d70;

/// Documents, rounds and outcomes are the model's JSON in LZ4 frames. A run's documents are `plan`, `roster`,
/// `env_after` and `result`; they are large, and so apart from the row that is listed and updated.
/// `finished` is 0 for an open run, and otherwise its place in the order of finishing.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        run_at_utc TEXT NOT NULL,
        started_by TEXT,
        nodes TEXT NOT NULL,
        simulated INTEGER NOT NULL,
        epoch INTEGER NOT NULL DEFAULT 0,
        finished INTEGER NOT NULL DEFAULT 0,
        cancelled_by TEXT,
        cancelled_at_utc TEXT,
        overall_status TEXT,
        scalability_score REAL,
        codes TEXT NOT NULL DEFAULT ''
    ) STRICT;
    CREATE TABLE documents (
        run TEXT NOT NULL REFERENCES runs (id),
        name TEXT NOT NULL,
        json BLOB NOT NULL,
        PRIMARY KEY (run, name)
    ) STRICT;
    CREATE TABLE rounds (
        run TEXT NOT NULL REFERENCES runs (id),
        position INTEGER NOT NULL,
        round BLOB NOT NULL,
        outcome BLOB NOT NULL,
        PRIMARY KEY (run, position)
    ) STRICT;
    CREATE TABLE node_records (
        node TEXT NOT NULL,
        run TEXT NOT NULL REFERENCES runs (id),
        json TEXT NOT NULL,
        PRIMARY KEY (node, run)
    ) STRICT;
    CREATE INDEX node_records_by_run ON node_records (run);
    CREATE TABLE unrestored (node TEXT PRIMARY KEY) STRICT;
    CREATE TABLE verdicts (
        node TEXT NOT NULL,
        simulated INTEGER NOT NULL,
        json TEXT NOT NULL,
        PRIMARY KEY (simulated, node)
    ) STRICT;
",
    "
    CREATE TABLE fabric_faults (simulated INTEGER NOT NULL, json TEXT NOT NULL) STRICT;
",
    // The history refers to no run, since it outlives them. The runs so far are added to it one by one afterwards.
    "
    CREATE TABLE history_samples (
        simulated INTEGER NOT NULL,
        node TEXT NOT NULL,
        at_s INTEGER NOT NULL,
        run TEXT NOT NULL,
        kind TEXT NOT NULL,
        has_failed INTEGER NOT NULL,
        sample BLOB NOT NULL,
        UNIQUE (simulated, node, at_s, run)
    ) STRICT;
    CREATE TABLE history_nodes (
        simulated INTEGER NOT NULL,
        node TEXT NOT NULL,
        class TEXT,
        is_outdated INTEGER NOT NULL DEFAULT 1,
        has_flags INTEGER NOT NULL DEFAULT 0,
        summary TEXT,
        PRIMARY KEY (simulated, node)
    ) STRICT;
    CREATE TABLE history_serials (
        simulated INTEGER NOT NULL,
        node TEXT NOT NULL,
        serial TEXT NOT NULL,
        PRIMARY KEY (simulated, node, serial)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX history_serials_by_serial ON history_serials (simulated, serial);
    CREATE TABLE history_envs (hash TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE runs_to_archive (run TEXT NOT NULL) STRICT;
    INSERT INTO runs_to_archive SELECT id FROM runs WHERE finished ORDER BY finished;
",
];

/// Checks that the file is ours, before anything writes to it, and returns its version.
pub(super) fn version(db: &Connection) -> Result<usize, StoreError> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let (application, version) = (pragma("application_id")?, pragma("user_version")? as usize);
    let is_blank = application == 0 && pragma("schema_version")? == 0;
    if application != APPLICATION_ID && !is_blank {
        Err(StoreError::Foreign)
    } else if version > MIGRATIONS.len() {
        Err(StoreError::Newer { version })
    } else {
        Ok(version)
    }
}

pub(super) fn migrate(db: &mut Connection, from: usize) -> Result<(), StoreError> {
    for (done, migration) in (1u32..).zip(MIGRATIONS).skip(from) {
        let transaction = db.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", done)?;
        transaction.commit()?;
    }
    Ok(())
}
