//! What to do about a run, the most pressing thing first.

use std::collections::HashSet;

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::hostlist::fold;
use fleetramp_model::result::{Culprit, RunKind, RunResult};
use fleetramp_model::text::{count, one_line, shortened};

/// Of a host list in a sentence.
const MOST_SHOWN: usize = 120;

pub(crate) struct Advice {
    pub text: String,
    pub command: Option<String>,
}

fn say(text: impl Into<String>) -> Advice {
    Advice { text: text.into(), command: None }
}

fn run(text: impl Into<String>, command: String) -> Advice {
    Advice { text: text.into(), command: Some(command) }
}

/// Never empty.
pub(crate) fn of_run(result: &RunResult) -> Vec<Advice> {
    let mut steps: Vec<_> =
        [restore, keep_away, missed_limits, congest, finish, bring_back, retest, follow_the_knee]
            .into_iter()
            .filter_map(|step| step(result))
            .collect();
    let serious = result.findings.iter().filter(|finding| finding.status > Status::Pass).count();
    match crate::sweep::View::of(result).map(|sweep| sweep.snippets()).unwrap_or_default().first() {
        Some((name, _)) => steps
            .push(say(format!("To keep the winner, apply {name} from the run's folder. It is shown below."))),
        None if result.sweep.is_some() && result.overall_status <= Status::Warn && steps.is_empty() => {
            steps.push(say("Keep the current settings."))
        }
        None if serious == 0 => steps.push(all_is_well(result)),
        None => {}
    }
    if steps.is_empty() {
        steps.push(say(format!("Read the {} below.", count(serious, "finding"))));
    }
    steps
}

fn all_is_well(result: &RunResult) -> Advice {
    if result.kind == RunKind::Ramp && result.imported.is_empty() {
        run(
            "Nothing needs doing. To hold later runs against this one:",
            "fleetramp baseline RUN --out baseline.toml".into(),
        )
    } else if result.plan.is_passive() {
        say("Nothing stood out. No load was run, so this says nothing of speed.")
    } else {
        say("Nothing needs doing.")
    }
}

fn restore(result: &RunResult) -> Option<Advice> {
    let findings = || result.findings.iter().filter(|finding| finding.code == Code::KnobNotRestored);
    let is_in_doubt =
        findings().next().is_some() || result.sweep.as_ref().is_some_and(|sweep| !sweep.restored);
    let nodes = Some(fold(findings().flat_map(|finding| &finding.nodes))).filter(|nodes| !nodes.is_empty());
    is_in_doubt.then(|| {
        let nodes =
            nodes.map_or("each node, once the run is over".into(), |nodes| shortened(&nodes, MOST_SHOWN));
        run(format!("A setting may still be changed. Put it back on {nodes}:"), "fleetramp restore".into())
    })
}

fn keep_away(result: &RunResult) -> Option<Advice> {
    let names = match &result.culprits[..] {
        [] => return None,
        few @ ([_] | [_, _] | [_, _, _]) => few.iter().map(Culprit::in_words).collect::<Vec<_>>().join(", "),
        many => format!("the {} culprits", many.len()),
    };
    let nodes = one_line(&result.exclude_nodes);
    let text = format!("Have {names} repaired: the evidence and the parts are below.");
    if nodes.is_empty() {
        return Some(say(text));
    }
    Some(run(
        text + " Until then, keep jobs away:",
        format!("sbatch --exclude {} job.sh", shlex::try_quote(&nodes).ok()?),
    ))
}

/// Nodes that failed and are no culprits.
fn missed_limits(result: &RunResult) -> Option<Advice> {
    let blamed: HashSet<_> = result.culprits.iter().flat_map(|culprit| &culprit.nodes).collect();
    let failed =
        result.nodes.iter().filter(|node| node.status == Status::Fail && !blamed.contains(&node.name));
    let nodes = shortened(&fold(failed.map(|node| &node.name)), MOST_SHOWN);
    (!nodes.is_empty()).then(|| {
        say(format!("{nodes} failed, though no part was singled out. See which limit was missed, below."))
    })
}

fn congest(result: &RunResult) -> Option<Advice> {
    let was_quiet = result.findings.iter().any(|finding| finding.code == Code::NotCongested);
    was_quiet.then(|| say("The fabric was never congested, so the settings were not put to the test. Sweep again with more nodes or another --pattern."))
}

fn finish(result: &RunResult) -> Option<Advice> {
    (!result.complete).then(|| match result.plan.launch {
        Some(_) if result.kind != RunKind::Check => run(
            "The run is not finished. If it has stopped, go on with it:",
            "fleetramp resume FOLDER".into(),
        ),
        _ => say("The run is not finished, so it clears no node. If it has stopped, run it again."),
    })
}

fn bring_back(result: &RunResult) -> Option<Advice> {
    let skipped = &result.coverage.skipped;
    let nodes = shortened(&fold(skipped.iter().map(|node| &node.name)), MOST_SHOWN);
    (!skipped.is_empty())
        .then(|| say(format!("Nothing is known of {nodes}. See why under “Not tested”, and run again.")))
}

fn retest(result: &RunResult) -> Option<Advice> {
    let names: Vec<_> = result.unresolved.iter().map(|set| set.name.as_str()).collect();
    (!names.is_empty()).then(|| {
        say(format!(
            "Drain nothing yet for {}: the evidence is not enough. Search again beside more healthy nodes, or with a longer --duration.",
            shortened(&names.join("; "), MOST_SHOWN)
        ))
    })
}

fn follow_the_knee(result: &RunResult) -> Option<Advice> {
    let knee = result.steps.iter().find(|step| Some(step.ramp_step) == result.knee_step)?;
    let size = if knee.node_count > 1 {
        count(knee.node_count, "node")
    } else {
        format!("{} of one node", count(knee.device_count, "device"))
    };
    let is_in_the_fabric =
        knee.collective_efficiency_pct.is_some_and(|pct| pct < result.plan.thresholds.knee_pct);
    let next = if is_in_the_fabric {
        "Search the fabric with fleetramp locate --topology, or compare its settings with fleetramp sweep."
    } else {
        "Look for what the devices share: power, cooling or cores."
    };
    result
        .culprits
        .is_empty()
        .then(|| say(format!("Scaling breaks down at {size}, and no single part explains it. {next}")))
}
