//! OpenPBS and PBS Professional, through `qstat` and `pbsnodes`.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::{JobId, NodeName};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::clock_time::clock_time;
use crate::{BatchError, NodeState, Programs};

/// `pbsnodes` cuts a node's comment to this many bytes.
pub(crate) const LONGEST_COMMENT: usize = 79;
/// A node tells the server how long its job has run only this often.
const USAGE_IS_UPDATED_EVERY: Duration = Duration::from_secs(120);

#[derive(Debug, Clone)]
pub struct Pbs(pub Programs);

type Attributes = BTreeMap<String, String>;

impl Pbs {
    /// A node comes once for each of its ranks.
    pub(crate) fn nodes_of_this_job() -> Option<Result<Vec<NodeName>, BatchError>> {
        let path = env::var("PBS_NODEFILE").ok().filter(|path| !path.is_empty())?;
        let names = |text: String| {
            text.split_whitespace().map(|name| name.parse().map_err(|error| format!("{error}"))).collect()
        };
        let read = fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(names);
        Some(read.map_err(|why| BatchError(format!("PBS_NODEFILE, {path}: {why}"))))
    }

    async fn job(&self, id: &JobId) -> Result<Attributes, BatchError> {
        Ok(records(&self.0.call("qstat", &["-f", id.as_str()]).await?).pop().unwrap_or_default().1)
    }

    pub(crate) async fn nodes_of(&self, id: &JobId) -> Result<HostSet, BatchError> {
        Ok(hosts(&self.job(id).await?))
    }

    pub(crate) async fn time_left(&self, id: &JobId) -> Result<Option<Duration>, BatchError> {
        Ok(time_left(&self.job(id).await?, Timestamp::now()))
    }

    /// `option` is `-o` to take the node offline, or `-r` to bring it back.
    pub(crate) async fn change(
        &self,
        node: &NodeName,
        option: &str,
        comment: &str,
    ) -> Result<(), BatchError> {
        match self.0.call("pbsnodes", &[option, "-C", comment, node.as_str()]).await {
            Err(BatchError(why)) if why.contains("Unauthorized") => Err(BatchError(format!(
                "{why}; root on a node needs `qmgr -c 'set server operators += root@*.DOMAIN'`"
            ))),
            ended => ended.map(drop),
        }
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeState>, BatchError> {
        Ok(records(&self.0.call("pbsnodes", &["-a"]).await?).into_iter().filter_map(state).collect())
    }
}

/// Parses records, each of which is a heading and indented `key = value` lines. A line that starts with a tab
/// continues the one before.
fn records(text: &str) -> Vec<(String, Attributes)> {
    let mut records: Vec<(String, Attributes)> = Vec::new();
    for line in text.replace("\n\t", "").lines().filter(|line| !line.trim().is_empty()) {
        match records.last_mut() {
            Some((_, attributes)) if line.starts_with(' ') => {
                if let Some((key, value)) = line.split_once(" = ") {
                    attributes.insert(key.trim().into(), value.trim().into());
                }
            }
            _ => records.push((line.trim().into(), Attributes::new())),
        }
    }
    records
}

/// The time used may be up to two minutes old. The time since the start is exact, unless the job was suspended or
/// the clocks differ, so it is trusted only within those two minutes.
fn time_left(job: &Attributes, now: Timestamp) -> Option<Duration> {
    let [limit, used] =
        ["Resource_List.walltime", "resources_used.walltime"].map(|key| clock_time(job.get(key)?));
    let since_the_start = || {
        let start = DateTime::strptime("%a %b %e %H:%M:%S %Y", job.get("stime")?).ok()?;
        Duration::try_from(now.duration_since(Offset::UTC.to_timestamp(start).ok()?)).ok()
    };
    let reported = used.unwrap_or_default();
    let used = since_the_start()
        .unwrap_or_default()
        .clamp(reported, reported.saturating_add(USAGE_IS_UPDATED_EVERY));
    Some(limit?.saturating_sub(used))
}

/// Returns a running job's hosts, from a list such as `a/0*4+b/0*4`.
fn hosts(job: &Attributes) -> HostSet {
    let is_running = job.get("job_state").is_some_and(|state| state == "R");
    match job.get("exec_host") {
        Some(list) if is_running => {
            list.split('+').filter_map(|chunk| chunk.split('/').next()?.parse().ok()).collect()
        }
        _ => HostSet::default(),
    }
}

fn state((name, mut attributes): (String, Attributes)) -> Option<NodeState> {
    let states = attributes.remove("state")?;
    let has = |wanted: &[&str]| states.split(',').any(|state| wanted.contains(&state.trim()));
    Some(NodeState {
        name: name.parse().ok()?,
        is_drained: has(&["offline"]),
        is_otherwise_out: has(&["down", "state-unknown", "maintenance"]),
        reason: attributes.remove("comment").unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_hosts_are_read_across_a_folded_line() {
        let job = records("Job Id: 7.head\n    job_state = R\n    exec_host = n1/0*4+n1/1*4+n\n\t2/0*4\n")
            .remove(0)
            .1;
        assert_eq!(fleetramp_model::hostlist::fold(hosts(&job).names()), "n[1-2]");
    }

    #[test]
    fn the_time_left_counts_from_the_start_when_the_time_used_is_stale() {
        let text = "Job Id: 7\n    Resource_List.walltime = 00:30:00\n    resources_used.walltime = 00:08:10\n    stime = Fri Jan  2 10:00:00 2026\n";
        let left_at = |now: &str| time_left(&records(text)[0].1, now.parse().unwrap()).unwrap().as_secs();
        assert_eq!(
            ["2026-01-02T10:10:00Z", "2026-01-02T15:00:00Z", "2026-01-02T09:00:00Z"].map(left_at),
            [1200, 1190, 1310]
        );
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "Job Id: 7.head\n    exec_host = n1/0*8+n2/0\n\t*8\n    Resource_List.walltime = 01:00:00\n\nn1\n     state = free,offline\n",
            ],
            2000,
            |text| drop(records(text)),
        );
    }
}
