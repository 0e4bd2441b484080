//! Removing old runs. Open runs, the last of each kind, and all standing verdicts always stay.

use std::collections::HashSet;

use fleetramp_model::name::RunId;
use jiff::{SignedDuration, Timestamp};

use super::{Store, StoreError};

/// This many runs are kept when only `days` is set, so that a wrong clock cannot empty the store.
const LEAST_RUNS: u32 = 10;

/// A finished run is removed once it is past both limits. With neither limit, all runs stay.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    pub runs: Option<u32>,
    pub days: Option<u32>,
}

impl Store {
    /// Returns the runs that it removed. Each goes in a commit of its own, so that open runs wait little.
    pub fn prune(
        &self,
        keep: Retention,
        now: Timestamp,
        spared: &HashSet<RunId>,
    ) -> Result<Vec<RunId>, StoreError> {
        let Some(newest) = keep.runs.or(keep.days.map(|_| LEAST_RUNS)) else { return Ok(Vec::new()) };
        let older: Vec<(String, String)> = {
            let db = self.db();
            let mut select = db.prepare(
                "SELECT id, run_at_utc FROM runs WHERE finished ORDER BY finished DESC LIMIT -1 OFFSET ?1",
            )?;
            select.query_map([newest], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?
        };
        let last_of_a_kind: HashSet<_> =
            self.last_runs()?.into_iter().map(|last| last.summary.ramp_run_id).collect();
        let mut removed = Vec::new();
        for (id, run_at_utc) in older {
            let (Ok(run), Ok(began)) = (id.parse::<RunId>(), run_at_utc.parse()) else { continue };
            let is_young = keep.days.is_some_and(|days| {
                now.duration_since(began) <= SignedDuration::from_hours(24 * i64::from(days))
            });
            if is_young || spared.contains(&run) || last_of_a_kind.contains(&run) {
                continue;
            }
            let mut db = self.db();
            let transaction = db.transaction()?;
            for table in ["node_records", "rounds", "documents"] {
                transaction.execute(&format!("DELETE FROM {table} WHERE run = ?1"), [&id])?;
            }
            transaction.execute("DELETE FROM runs WHERE id = ?1", [&id])?;
            transaction.commit()?;
            removed.push(run);
        }
        Ok(removed)
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::finding::Status;
    use fleetramp_model::plan::{Plan, Profile};
    use fleetramp_model::result::{RunKind, RunResult};
    use fleetramp_model::scorecard::NodeResult;

    use super::*;
    use crate::store::StoredRun;

    /// Runs r1 to r20 on the first 20 days of a year. r2 is still open.
    fn left_after(keep: Retention, now: &str, spared: &[&str]) -> Vec<u32> {
        let folder = tempfile::tempdir().unwrap();
        let (store, node) =
            (Store::open(folder.path()).unwrap(), "n1".parse::<fleetramp_model::name::NodeName>().unwrap());
        store.db().execute_batch("PRAGMA synchronous = OFF").unwrap();
        for day in 1..=20 {
            let (id, run_at_utc): (RunId, _) =
                (format!("r{day}").parse().unwrap(), format!("2026-01-{day:02}T00:00:00Z"));
            let plan = Plan::new(Profile::Quick, vec![node.clone()], 1);
            let mut result = RunResult::new(RunKind::Ramp, id.clone(), run_at_utc.clone(), plan.clone());
            result.nodes.push(NodeResult::new(
                node.clone(),
                if day == 1 { Status::Fail } else { Status::Inconclusive },
            ));
            store
                .add_run(&StoredRun { id, run_at_utc, started_by: None, plan, roster: Default::default() })
                .unwrap();
            store.save_result(&result, day != 2).unwrap();
        }
        store
            .prune(keep, now.parse().unwrap(), &spared.iter().map(|id| id.parse().unwrap()).collect())
            .unwrap();
        let left = store.summaries("", 99).unwrap();
        assert_eq!(store.node_history(&node, 99).unwrap().len(), left.len() - 1);
        assert_eq!(store.verdicts(false).unwrap()[&node].status, Status::Fail);
        left.iter().rev().map(|run| run.ramp_run_id.as_str()[1..].parse().unwrap()).collect()
    }

    #[test]
    fn a_run_goes_once_it_is_past_both_limits() {
        let keep = |runs, days| Retention { runs, days };
        let (today, far_ahead) = ("2026-01-21T00:00:00Z", "2126-01-01T00:00:00Z");
        assert_eq!(left_after(keep(None, None), far_ahead, &[]).len(), 20);
        assert_eq!(left_after(keep(Some(2), None), today, &["r5"]), [2, 5, 19, 20]);
        assert_eq!(left_after(keep(Some(1), Some(3)), today, &[]), [2, 18, 19, 20]);
        assert_eq!(
            left_after(keep(None, Some(3)), far_ahead, &[]),
            [2].into_iter().chain(11..=20).collect::<Vec<_>>()
        );
    }
}
