//! What a standing coordinator keeps of its runs: who started and cancelled each, and its result.

use std::collections::BTreeSet;

use fleetramp_analysis::history;
use fleetramp_model::finding::Status;
use fleetramp_model::fleet_status::{LastRun, NodeRecord, RunState, RunSummary};
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::result::RunResult;
use rusqlite::{Row, params};

use super::{Packed, Store, StoreError, parsed};

impl Store {
    /// Returns the runs whose ids start with `prefix`: an exact match first, and then the newest. A run that
    /// is not finished reads as queued.
    pub fn summaries(&self, prefix: &str, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        let db = self.db();
        let mut select = db.prepare_cached(
            "SELECT * FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id = ?1 DESC, rowid DESC LIMIT ?2",
        )?;
        select.query_and_then(params![prefix, limit], summary)?.collect()
    }

    /// Returns the open runs, the oldest first, and each as queued.
    pub fn open_summaries(&self) -> Result<Vec<RunSummary>, StoreError> {
        let db = self.db();
        let mut select = db.prepare_cached("SELECT * FROM runs WHERE NOT finished ORDER BY rowid")?;
        select.query_and_then([], summary)?.collect()
    }

    /// Returns the last run of each kind, simulated and not. A run that was cancelled does not count.
    pub fn last_runs(&self) -> Result<Vec<LastRun>, StoreError> {
        let db = self.db();
        let mut select = db.prepare_cached(
            "SELECT *, max(finished) FROM runs WHERE finished AND cancelled_by IS NULL GROUP BY kind, simulated",
        )?;
        let rows = select.query_and_then([], |row| {
            let codes = row.get::<_, String>("codes")?.split_whitespace().map(String::from).collect();
            Ok(LastRun { summary: summary(row)?, codes })
        })?;
        rows.collect()
    }

    /// The first to cancel a run is the one on record.
    pub fn note_cancelled(&self, run: &RunId, by: &str, at_utc: &str) -> Result<(), StoreError> {
        let update = "UPDATE runs SET cancelled_by = ?2, cancelled_at_utc = ?3 WHERE id = ?1 AND cancelled_by IS NULL AND NOT finished";
        self.db().execute(update, [run.as_str(), by, at_utc])?;
        Ok(())
    }

    /// Keeps the result so far or, when `finished`, for good.
    pub fn save_result(&self, result: &RunResult, finished: bool) -> Result<(), StoreError> {
        let (id, json) = (result.ramp_run_id.as_str(), Packed::of(result)?);

        let mut db = self.db();
        let transaction = db.transaction()?;
        let insert = "INSERT OR REPLACE INTO documents VALUES (?1, 'result', ?2)";
        json.insert(&transaction, insert, ("documents", "json"), params![id])?;
        drop(json);
        if finished {
            let serious = result.findings.iter().filter(|finding| finding.status > Status::Pass);
            let codes =
                Vec::from_iter(serious.map(|finding| finding.code.word()).collect::<BTreeSet<_>>()).join(" ");
            let update = "UPDATE runs SET finished = (SELECT max(finished) + 1 FROM runs), overall_status = ?2, scalability_score = ?3, codes = ?4 WHERE id = ?1";
            transaction.execute(
                update,
                params![id, result.overall_status.word(), result.scalability_score, codes],
            )?;
            let records = history::records(result);
            let mut insert =
                transaction.prepare("INSERT OR REPLACE INTO node_records VALUES (?1, ?2, ?3)")?;
            for (node, record) in &records {
                insert.execute([node.as_str(), id, &serde_json::to_string(record)?])?;
            }
            super::verdicts::update(&transaction, result, &records)?;
            super::fabric_faults::update(&transaction, result)?;
            super::archive::add(&transaction, result)?;
        }
        transaction.commit()?;
        drop(db);
        // The run is stored whatever comes of this, and the next one that finishes makes up for a failure.
        if finished && let Err(error) = self.summarise_histories() {
            tracing::error!("cannot bring the nodes' histories up to date: {error}");
        }
        Ok(())
    }

    /// Returns a node's records, the newest first.
    pub fn node_history(&self, node: &NodeName, limit: u32) -> Result<Vec<NodeRecord>, StoreError> {
        let db = self.db();
        let mut select =
            db.prepare_cached("SELECT json FROM node_records WHERE node = ?1 ORDER BY rowid DESC LIMIT ?2")?;
        let rows = select.query_and_then(params![node.as_str(), limit], |row| {
            Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
        })?;
        rows.collect()
    }

    pub fn close_without_result(&self, run: &RunId) -> Result<(), StoreError> {
        let update = "UPDATE runs SET finished = (SELECT max(finished) + 1 FROM runs), overall_status = ?2 WHERE id = ?1";
        self.db().execute(update, [run.as_str(), Status::Inconclusive.word()])?;
        Ok(())
    }

    pub fn result(&self, run: &RunId) -> Result<Option<Packed>, StoreError> {
        self.document(run, "result")
    }
}

fn summary(row: &Row) -> Result<RunSummary, StoreError> {
    Ok(RunSummary {
        ramp_run_id: parsed(&row.get::<_, String>("id")?)?,
        kind: parsed(&row.get::<_, String>("kind")?)?,
        state: if row.get("finished")? { RunState::Finished } else { RunState::Queued },
        run_at_utc: row.get("run_at_utc")?,
        nodes: row.get("nodes")?,
        simulated: row.get("simulated")?,
        started_by: row.get::<_, Option<String>>("started_by")?.unwrap_or_default(),
        cancelled_by: row.get("cancelled_by")?,
        cancelled_at_utc: row.get("cancelled_at_utc")?,
        activity: None,
        time_left_s: None,
        progress_pct: None,
        overall_status: row
            .get::<_, Option<String>>("overall_status")?
            .map(|status| parsed(&status))
            .transpose()?,
        scalability_score: row.get("scalability_score")?,
    })
}
