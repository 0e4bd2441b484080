//! Where each node stands after the runs so far. Simulated nodes are kept apart, whatever their names.

use std::collections::{BTreeMap, BTreeSet};

use fleetramp_analysis::verdict::{self, NodeHealth};
use fleetramp_model::finding::{Code, Status};
use fleetramp_model::fleet_status::NodeRecord;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use rusqlite::{Connection, params};

use super::{Store, StoreError, parsed};

impl Store {
    /// Returns each node's last verdict.
    pub fn verdicts(&self, simulated: bool) -> Result<BTreeMap<NodeName, NodeRecord>, StoreError> {
        Ok(health_of_nodes(&self.db(), simulated)?
            .into_iter()
            .map(|(node, health)| (node, health.record))
            .collect())
    }

    /// Also forgets each fault of the fabric whose nodes are all among these. Returns those of the nodes that had
    /// a failure, or were behind such a fault.
    pub fn forget_failures(&self, nodes: &[NodeName]) -> Result<Vec<NodeName>, StoreError> {
        let (mut db, mut forgotten) = (self.db(), Vec::new());
        let transaction = db.transaction()?;
        let delete = "DELETE FROM verdicts WHERE simulated IN (0, 1) AND node = ?1 AND json ->> '$.record.status' = ?2";
        let behind_a_fault = super::fabric_faults::forget(&transaction, nodes)?;
        for node in nodes {
            let had_failed =
                transaction.prepare_cached(delete)?.execute([node.as_str(), Status::Fail.word()])? > 0;
            if had_failed || behind_a_fault.contains(node) {
                forgotten.push(node.clone());
            }
        }
        transaction.commit()?;
        Ok(forgotten)
    }

    pub fn unrestored(&self) -> Result<BTreeSet<NodeName>, StoreError> {
        let db = self.db();
        let mut select = db.prepare_cached("SELECT node FROM unrestored")?;
        select.query_and_then([], |row| parsed(&row.get::<_, String>(0)?))?.collect()
    }
}

fn health_of_nodes(db: &Connection, simulated: bool) -> Result<BTreeMap<NodeName, NodeHealth>, StoreError> {
    let mut select = db.prepare_cached("SELECT node, json FROM verdicts WHERE simulated = ?1")?;
    let rows = select.query_and_then([simulated], |row| {
        Ok((parsed(&row.get::<_, String>(0)?)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
    })?;
    rows.collect()
}

/// This runs inside the commit of the run's result.
pub(super) fn update(
    db: &Connection,
    result: &RunResult,
    records: &BTreeMap<&NodeName, NodeRecord>,
) -> Result<(), StoreError> {
    let mut judge = db.prepare("INSERT OR REPLACE INTO verdicts VALUES (?1, ?2, ?3)")?;
    for (node, health) in verdict::after(result, records, &health_of_nodes(db, result.simulated)?) {
        judge.execute(params![node.as_str(), result.simulated, serde_json::to_string(&health)?])?;
    }
    if result.simulated {
        return Ok(());
    }
    let mut doubt = db.prepare("INSERT OR IGNORE INTO unrestored VALUES (?1)")?;
    let mut trust = db.prepare("DELETE FROM unrestored WHERE node = ?1")?;
    for (node, record) in records {
        if record.codes.iter().any(|code| code == Code::KnobNotRestored.word()) {
            doubt.execute([node.as_str()])?;
        // A worker runs no trial until its old values are back.
        } else if record.status <= Status::Warn && result.complete {
            trust.execute([node.as_str()])?;
        }
    }
    Ok(())
}
