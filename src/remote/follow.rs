//! Following a coordinator's run, and bringing its folder here.

use std::time::{Duration, Instant};

use fleetramp_model::name::RunId;
use fleetramp_model::standing::RunState;
use fleetramp_model::text::one_line;
use fleetramp_proto::channel::CallError;

use super::Client;
use crate::exit::Ended;
use crate::folder::{Folder, parse_result};
use crate::progress::Progress;

/// How long a coordinator may be away, as for a restart, before we stop following its run.
const PATIENCE: Duration = Duration::from_secs(300);
const REDIAL_EVERY: Duration = Duration::from_millis(500);

pub async fn to_the_end(client: &Client, run: &RunId) -> Result<(), CallError> {
    let (mut progress, mut away_since) = (Progress::new(), None);
    loop {
        let watched = client.watch(run.as_str(), |summary| {
            away_since = None;
            let left = summary.time_left_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            match (summary.activity.as_deref().map(one_line), left) {
                (Some(activity), Some(left)) => progress.update(&activity, left),
                (Some(activity), None) => progress.note(&activity),
                (None, _) => {}
            }
            summary.state == RunState::Finished
        });
        match watched.await {
            Err(CallError::Failed(cause)) => {
                let since = away_since.get_or_insert_with(|| {
                    progress.note(&format!("{cause}; waiting for it to come back"));
                    Instant::now()
                });
                if since.elapsed() > PATIENCE {
                    return Err(CallError::Failed(format!(
                        "{cause}; go on later with `fleetramp watch {run}`"
                    )));
                }
                tokio::time::sleep(REDIAL_EVERY).await;
            }
            ended => return ended.map(drop),
        }
    }
}

pub async fn fetch_into(client: &Client, run: &RunId, folder: &Folder, json: bool) -> Ended {
    let mut files = client.fetch(run.as_str()).await?;
    let result = parse_result(
        &String::from_utf8_lossy(&files.remove(&None).unwrap_or_default()),
        "the coordinator's answer",
    )?;
    for (round, log) in files {
        // The result matters more, and a folder that cannot be written is reported with it.
        let _ = folder.write_log(round.unwrap_or_default(), &String::from_utf8_lossy(&log));
    }
    folder.deliver(&result, json)
}
