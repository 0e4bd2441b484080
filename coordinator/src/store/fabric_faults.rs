//! The faults of switches and uplinks that no later run has cleared. Simulated ones are kept apart.

use std::collections::BTreeSet;

use fleetramp_analysis::verdict::fabric::{OpenFault, open_after};
use fleetramp_model::fleet_status::FabricFault;
use fleetramp_model::name::NodeName;
use fleetramp_model::result::RunResult;
use rusqlite::{Connection, params};

use super::{Store, StoreError};

impl Store {
    /// Returns the real faults and then the simulated ones, each with the oldest first.
    pub fn fabric_faults(&self) -> Result<Vec<FabricFault>, StoreError> {
        let db = self.db();
        Ok(read(&db, false)?.into_iter().chain(read(&db, true)?).map(|open| open.fault).collect())
    }
}

fn read(db: &Connection, simulated: bool) -> Result<Vec<OpenFault>, StoreError> {
    let mut select =
        db.prepare_cached("SELECT json FROM fabric_faults WHERE simulated = ?1 ORDER BY rowid")?;
    let rows =
        select.query_and_then([simulated], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
    rows.collect()
}

fn write(db: &Connection, simulated: bool, faults: &[OpenFault]) -> Result<(), StoreError> {
    db.execute("DELETE FROM fabric_faults WHERE simulated = ?1", [simulated])?;
    for open in faults {
        db.execute(
            "INSERT INTO fabric_faults VALUES (?1, ?2)",
            params![simulated, serde_json::to_string(open)?],
        )?;
    }
    Ok(())
}

/// This runs inside the commit of the run's result.
pub(super) fn update(db: &Connection, result: &RunResult) -> Result<(), StoreError> {
    write(db, result.simulated, &open_after(result, &read(db, result.simulated)?))
}

/// Drops each fault whose nodes are all among these, and returns the nodes of those faults.
pub(super) fn forget(db: &Connection, nodes: &[NodeName]) -> Result<BTreeSet<NodeName>, StoreError> {
    let (chosen, mut forgotten) = (BTreeSet::from_iter(nodes), BTreeSet::new());
    for simulated in [false, true] {
        let is_chosen = |open: &OpenFault| open.fault.nodes.iter().all(|node| chosen.contains(node));
        let (dropped, kept): (Vec<_>, Vec<_>) = read(db, simulated)?.into_iter().partition(is_chosen);
        forgotten.extend(dropped.into_iter().flat_map(|open| open.fault.nodes));
        write(db, simulated, &kept)?;
    }
    Ok(forgotten)
}
