//! Each node's samples, which outlive their runs, and the summaries that are worked out from them.
//!
//! Adding a run's samples marks the summaries that they outdate, in the same commit. The summaries are then made again
//! a few nodes at a time, so that open runs wait little for the store, and a restart goes on where that had got to.

use std::collections::BTreeMap;

use fleetramp_analysis::history::{self, MOST_SAMPLES, NodeParts, NodeSample, Noise, SampleMark, Samples};
use fleetramp_model::environment::Env;
use fleetramp_model::finding::Status;
use fleetramp_model::history::NodeHistory;
use fleetramp_model::name::{NodeName, RunId};
use fleetramp_model::result::RunResult;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Packed, Store, StoreError, parsed};

/// The summaries of this many nodes go into one commit.
const NODES_PER_COMMIT: u32 = 64;

impl Store {
    /// Adds a run that the store does not have to the history. Call [`Self::summarise_histories`] after the last.
    pub fn add_to_history(&self, result: &RunResult) -> Result<(), StoreError> {
        let mut db = self.db();
        let transaction = db.transaction()?;
        add(&transaction, result)?;
        Ok(transaction.commit()?)
    }

    /// Adds the runs that were finished before the store had a history, each in a commit of its own.
    pub(super) fn add_earlier_runs_to_history(&self) -> Result<(), StoreError> {
        let next = "SELECT run FROM runs_to_archive LIMIT 1";
        while let Some(id) = { self.db().query_row(next, [], |row| row.get::<_, String>(0)).optional()? } {
            let result = self.result(&parsed::<RunId>(&id)?)?.map(|json| json.unpack::<RunResult>());
            let mut db = self.db();
            let transaction = db.transaction()?;
            match result {
                Some(Ok(result)) => add(&transaction, &result)?,
                Some(Err(damage)) => tracing::warn!("the history will lack the run {id}: {damage}"),
                None => {}
            }
            transaction.execute("DELETE FROM runs_to_archive WHERE run = ?1", [&id])?;
            transaction.commit()?;
        }
        self.summarise_histories()
    }

    /// Makes each summary again that a new sample has outdated.
    pub fn summarise_histories(&self) -> Result<(), StoreError> {
        for simulated in [false, true] {
            let mut noise = None;
            loop {
                let select = "SELECT node FROM history_nodes WHERE simulated = ?1 AND is_outdated LIMIT ?2";
                let outdated = names(&self.db(), select, params![simulated, NODES_PER_COMMIT])?;
                if outdated.is_empty() {
                    break;
                }
                let noise = match &mut noise {
                    Some(noise) => noise,
                    None => noise.insert(self.noise(simulated)?),
                };
                let mut db = self.db();
                let transaction = db.transaction()?;
                for node in &outdated {
                    summarise(&transaction, simulated, node, noise)?;
                }
                transaction.commit()?;
            }
        }
        Ok(())
    }

    /// It goes by the nodes of the latest run first, and by some of every class, since they have different figures.
    fn noise(&self, simulated: bool) -> Result<Noise, StoreError> {
        let select = "SELECT node FROM (
                SELECT node, row_number() OVER (PARTITION BY class ORDER BY is_outdated DESC, node) AS place
                FROM history_nodes WHERE simulated = ?1
            ) WHERE place <= ?2";
        let (nodes, mut samples) =
            (names(&self.db(), select, params![simulated, Noise::ENOUGH_NODES as u32])?, Samples::new());
        for node in nodes {
            let own = samples_of(&self.db(), simulated, &node)?;
            samples.insert(node, own);
        }
        Ok(Noise::of(&samples))
    }

    /// Returns the summary of every node, or only of those with a flag. Real nodes come first.
    pub(crate) fn history_summaries(&self, only_flagged: bool) -> Result<Vec<NodeHistory>, StoreError> {
        let db = self.db();
        let mut select = db.prepare_cached(
            "SELECT summary FROM history_nodes WHERE summary NOT NULL AND has_flags >= ?1
             ORDER BY simulated, length(node), node",
        )?;
        select
            .query_and_then([only_flagged], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?
            .collect()
    }

    /// Returns the whole history of each of these nodes that has one or, without any nodes, the summaries of all.
    pub fn histories(&self, nodes: &[NodeName]) -> Result<Vec<NodeHistory>, StoreError> {
        if nodes.is_empty() {
            return self.history_summaries(false);
        }
        nodes.iter().filter_map(|node| self.history_of(node).transpose()).collect()
    }

    /// Returns a node's whole history: the real node's, or else that of a simulated node of its name.
    pub(crate) fn history_of(&self, node: &NodeName) -> Result<Option<NodeHistory>, StoreError> {
        let db = self.db();
        let select =
            "SELECT summary FROM history_nodes WHERE simulated IN (0, 1) AND node = ?1 AND summary NOT NULL
                      ORDER BY simulated";
        let Some(json) = db.query_row(select, [node.as_str()], |row| row.get::<_, String>(0)).optional()?
        else {
            return Ok(None);
        };
        let summary: NodeHistory = serde_json::from_str(&json)?;
        let samples = samples_around(&db, summary.simulated, node)?;
        Ok(NodeParts::of(node, &samples).map(|parts| parts.with_details(summary)))
    }
}

/// This runs inside the commit of the run's result.
pub(super) fn add(db: &Connection, result: &RunResult) -> Result<(), StoreError> {
    for group in &result.environments {
        let values = params![group.hashes.env_hash, serde_json::to_string(&group.env)?];
        db.execute("INSERT OR IGNORE INTO history_envs VALUES (?1, ?2)", values)?;
    }
    let simulated = result.simulated;
    let classes: BTreeMap<_, _> = result.nodes.iter().map(|node| (&node.name, &node.class)).collect();
    for (node, sample) in history::samples(result) {
        let (name, has_failed) = (node.as_str(), sample.status == Status::Fail);
        db.prepare_cached("INSERT OR REPLACE INTO history_samples VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
            .execute(params![
                simulated,
                name,
                sample.unix_time_s(),
                sample.ramp_run_id.as_str(),
                sample.kind,
                has_failed,
                Packed::of(&sample)?.0
            ])?;
        db.prepare_cached(
            "INSERT INTO history_nodes (simulated, node, class) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET is_outdated = 1, class = coalesce(?3, class)",
        )?
        .execute(params![simulated, name, classes[&node]])?;
        for serial in sample.serials() {
            db.prepare_cached("INSERT OR IGNORE INTO history_serials VALUES (?1, ?2, ?3)")?
                .execute(params![simulated, name, serial])?;
            // The node that the part has left loses its flags.
            db.prepare_cached(
                "UPDATE history_nodes SET is_outdated = 1 WHERE simulated = ?1 AND NOT is_outdated
                 AND node IN (SELECT node FROM history_serials WHERE simulated = ?1 AND serial = ?2)",
            )?
            .execute(params![simulated, serial])?;
        }
        thin_out(db, simulated, name)?;
    }
    Ok(())
}

fn thin_out(db: &Connection, simulated: bool, node: &str) -> Result<(), StoreError> {
    let mut select = db.prepare_cached(
        "SELECT rowid, at_s, kind, has_failed FROM history_samples WHERE simulated = ?1 AND node = ?2 ORDER BY at_s, rowid",
    )?;
    let rows = select.query_map(params![simulated, node], |row| {
        Ok((
            row.get::<_, i64>(0)?,
            SampleMark { unix_time_s: row.get(1)?, kind: row.get(2)?, has_failed: row.get(3)? },
        ))
    })?;
    let (ids, marks): (Vec<_>, Vec<_>) = rows.collect::<Result<_, _>>()?;
    if marks.len() > MOST_SAMPLES {
        db.prepare_cached("DELETE FROM history_samples WHERE rowid = ?1")?
            .execute([ids[history::least_telling(&marks)]])?;
    }
    Ok(())
}

fn summarise(db: &Connection, simulated: bool, node: &NodeName, noise: &Noise) -> Result<(), StoreError> {
    let env_of = |hash: &str| -> Option<Env> {
        let json: String =
            db.query_row("SELECT json FROM history_envs WHERE hash = ?1", [hash], |row| row.get(0)).ok()?;
        serde_json::from_str(&json).ok()
    };
    let samples = samples_around(db, simulated, node)?;
    let summary = NodeParts::of(node, &samples).map(|parts| parts.summary(simulated, noise, &env_of));
    let has_flags = summary.as_ref().is_some_and(|summary| !summary.flags.is_empty());
    let json = summary.as_ref().map(serde_json::to_string).transpose()?;
    db.prepare_cached("UPDATE history_nodes SET is_outdated = 0, has_flags = ?3, summary = ?4 WHERE simulated = ?1 AND node = ?2")?
        .execute(params![simulated, node.as_str(), has_flags, json])?;
    Ok(())
}

/// Returns the samples of the node, and of every node that one of its parts has been in.
fn samples_around(db: &Connection, simulated: bool, node: &NodeName) -> Result<Samples, StoreError> {
    let select = "SELECT ?2 UNION SELECT other.node FROM history_serials own CROSS JOIN history_serials other
                  ON other.simulated = ?1 AND other.serial = own.serial WHERE own.simulated = ?1 AND own.node = ?2";
    let nodes = names(db, select, params![simulated, node.as_str()])?;
    nodes.into_iter().map(|node| Ok((node.clone(), samples_of(db, simulated, &node)?))).collect()
}

/// A damaged sample is left out, since it must not keep the coordinator from finishing later runs.
fn samples_of(db: &Connection, simulated: bool, node: &NodeName) -> Result<Vec<NodeSample>, StoreError> {
    let mut select = db.prepare_cached(
        "SELECT sample FROM history_samples WHERE simulated = ?1 AND node = ?2 ORDER BY at_s, rowid",
    )?;
    let mut samples = Vec::new();
    for packed in select.query_map(params![simulated, node.as_str()], |row| row.get(0).map(Packed))? {
        match packed?.unpack_small() {
            Ok(sample) => samples.push(sample),
            Err(damage) => tracing::warn!("the history of {node} lacks a run: {damage}"),
        }
    }
    Ok(samples)
}

fn names(
    db: &Connection,
    select: &str,
    values: &[&dyn rusqlite::ToSql],
) -> Result<Vec<NodeName>, StoreError> {
    db.prepare_cached(select)?.query_and_then(values, |row| parsed(&row.get::<_, String>(0)?))?.collect()
}
