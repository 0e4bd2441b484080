//! Standing services under 200 random kills, pauses and partitions, during ramps and sweeps.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use fleetramp_coordinator::store::{FILE_NAME, Store};
use fleetramp_model::finding::Code;
use fleetramp_model::name::RunId;
use fleetramp_model::outcome::RoundOutcome;
use fleetramp_model::result::RunResult;
use rustix::process::Signal;

use super::Lab;
use super::sweep::SYSCTL;
use crate::harness::{Running, TOLERANT};
use crate::processes::{Process, wait_for};

const FAULTS: usize = 200;
const RUNS: usize = 24;
const HOSTS: [&str; 4] = ["h1", "h2", "h3", "h4"];
const ADMIN: &str = "--coordinator 10.77.0.1:7420 --tls certs/ops";

/// The coordinator is on h1, and a worker on each of the others.
struct Site<'a> {
    lab: &'a Lab,
    services: [Option<Running<'a>>; 4],
    /// Each run's rounds as the store had them, whenever the coordinator was found dead.
    seen: BTreeMap<RunId, Vec<RoundOutcome>>,
}

enum Mending {
    Wake(Process),
    Link(&'static str),
}

impl<'a> Site<'a> {
    /// As systemd would.
    fn restart_the_dead(&mut self) {
        for (place, host) in HOSTS.into_iter().enumerate() {
            if self.services[place].as_mut().is_some_and(|service| !service.has_ended()) {
                continue;
            }
            let words = match place {
                0 => "coordinator --listen 10.77.0.1:7420 --lease 2s --worker-grace 6s".into(),
                _ => format!("worker --coordinator 10.77.0.1:7420 --files {SYSCTL}"),
            };
            if place == 0 && self.services[0].is_some() {
                self.check_that_the_store_only_grew();
            }
            let prefix = [&self.lab.scratch.prefix[..4], &[host.into()]].concat();
            self.services[place] = Some(
                self.lab.scratch.start_after(&prefix, &format!("{words} --state {host} --tls certs/{host}")),
            );
        }
    }

    /// On a copy, so that the next coordinator meets whatever the last one left half written.
    fn check_that_the_store_only_grew(&mut self) {
        let (scratch, copy) = (&self.lab.scratch, tempfile::tempdir().unwrap());
        for name in [FILE_NAME.into(), format!("{FILE_NAME}-journal")] {
            let _ = std::fs::copy(scratch.path("h1").join(&name), copy.path().join(&name));
        }
        let store = Store::open(copy.path()).unwrap();
        let runs = store.summaries("", u32::MAX).unwrap();
        assert!(runs.len() >= RUNS);
        for run in runs {
            let now: Vec<_> = store.rounds(&run.ramp_run_id).map(|round| round.unwrap().1).collect();
            let before = self.seen.insert(run.ramp_run_id.clone(), now.clone()).unwrap_or_default();
            assert!(now.starts_with(&before), "{} lost a round", run.ramp_run_id);
        }
    }

    /// `None` for a kill.
    fn strike(&mut self, rng: &mut Rng) -> Option<Mending> {
        let (place, processes) = (rng.usize(..HOSTS.len()), self.lab.scratch.processes());
        let own = format!("--state {} ", HOSTS[place]);
        let (ranks, others): (Vec<_>, Vec<_>) = processes.into_iter().partition(Process::is_live_rank);
        let service = others.into_iter().find(|process| process.command.contains(&own));
        // The draws do not depend on what is alive, so a seed gives the same schedule.
        let (is_of_a_rank, which, count) = (rng.bool(), rng.usize(..1000), ranks.len().max(1));
        let victim = ranks.into_iter().nth(which % count).filter(|_| is_of_a_rank).or(service);
        match (rng.u8(..3), victim) {
            (0, Some(victim)) => {
                victim.signal(Signal::KILL);
                None
            }
            (1, Some(victim)) => {
                victim.signal(Signal::STOP);
                Some(Mending::Wake(victim))
            }
            _ => {
                self.lab.fabric(&format!("exec sw ip link set {}-eth0 down", HOSTS[place]));
                Some(Mending::Link(HOSTS[place]))
            }
        }
    }

    fn mend(&self, mending: Mending) {
        match mending {
            Mending::Wake(process) => process.signal(Signal::CONT),
            Mending::Link(host) => self.lab.fabric(&format!("exec sw ip link set {host}-eth0 up")),
        }
    }

    fn wait_for_the_workers(&mut self) {
        wait_for("every worker", || {
            self.restart_the_dead();
            let nodes = self.lab.scratch.run(&format!("nodes --json {ADMIN}")).stdout;
            (nodes.matches("\"eligible\": true").count() == 3).then_some(())
        });
    }
}

#[test]
#[ignore = "needs root"]
fn two_hundred_kills_pauses_and_partitions_lose_nothing_and_leave_nothing() {
    let lab = Lab::up();
    let run = |words: &str| lab.scratch.run(words);
    for words in [
        "init certs",
        "issue certs --role coordinator --name h1",
        "issue certs --role worker --name h[2-4]",
        "issue certs --role admin --name ops",
    ] {
        assert_eq!(run(&format!("certs {words}")).code, Some(0));
    }
    let mut site = Site { lab: &lab, services: Default::default(), seen: BTreeMap::new() };
    site.wait_for_the_workers();
    let light = format!("--backend tcp --size 256K --duration 50ms --setup-timeout 10s {ADMIN}");
    let ramp = format!("ramp --least-effect 100 {TOLERANT}");
    let sweep = format!("sweep --vary file:{SYSCTL}=16384,32768 --repeats 2 --allow-fabric-changes");
    for number in 0..RUNS {
        run(&format!(
            "{} --detach --ramp-run-id r{number:02} {light}",
            if number % 2 == 0 { &ramp } else { &sweep }
        ))
        .json();
    }

    let seed = std::env::var("SOAK_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, mut due) = (Rng::with_seed(seed), Vec::<(Instant, Mending)>::new());
    for _ in 0..FAULTS {
        // Most are over in a moment, and some outlast the lease.
        let until = Instant::now() + Duration::from_secs_f64(3.5 * rng.f64().powi(6));
        due.extend(site.strike(&mut rng).map(|mending| (until, mending)));
        let next = Instant::now() + Duration::from_millis(rng.u64(..900));
        wait_for("the next fault", || {
            for (_, mending) in due.extract_if(.., |(at, _)| *at <= Instant::now()) {
                site.mend(mending);
            }
            site.restart_the_dead();
            (Instant::now() >= next).then_some(())
        });
    }
    for (_, mending) in due {
        site.mend(mending);
    }
    site.wait_for_the_workers();

    let listed = run(&format!("runs --json --limit 0 {ADMIN}")).json();
    let queued = listed.as_array().unwrap().iter().filter(|run| run["state"] == "queued");
    let queued: Vec<_> = queued.map(|run| run["ramp_run_id"].as_str().unwrap()).collect();
    for id in &queued {
        assert_eq!(run(&format!("cancel {id} {ADMIN}")).code, Some(0));
    }
    let watch =
        |number| serde_json::from_str(&run(&format!("watch r{number:02} --json {ADMIN}")).stdout).unwrap();
    let results: Vec<RunResult> = (0..RUNS).map(watch).collect();
    wait_for("the sysctl to be back", || lab.is_as_found().then_some(()));
    for result in &results {
        // Every host has its ranks killed and cut off time and again, and may rightly be blamed for that.
        let is_of_a_fault = |code| [Code::RankCrashed, Code::RankHung, Code::TrafficFailed].contains(&code);
        assert!(result.culprits.iter().all(|culprit| is_of_a_fault(culprit.code)), "{:#?}", result.findings);
        let is_ours = |message: &str| {
            ["store", "bug", "this version"].iter().any(|word| message.contains(&format!(" {word}")))
        };
        assert!(
            !result
                .findings
                .iter()
                .any(|finding| finding.code == Code::WrongResult || is_ours(&finding.message)),
            "{:#?}",
            result.findings
        );
    }
    assert!(run(&format!("{ramp} --json --profile prolog {light}")).result(0).complete);

    wait_for("only the services and no report to be left", || {
        let found = lab.scratch.shell("find h2/spool h3/spool h4/spool journal -name '*.json'");
        assert_eq!(found.stderr, "");
        let is_spooled = !found.stdout.is_empty();
        (lab.scratch.processes().len() == HOSTS.len() && !is_spooled).then_some(())
    });

    for service in site.services.iter().flatten() {
        service.signal(Signal::TERM);
    }
    assert!(site.services.iter_mut().flat_map(Option::take).all(|service| service.wait().code == Some(0)));
    lab.scratch.assert_no_process_is_left();
    site.check_that_the_store_only_grew();
    assert!(results.iter().all(|result| site.seen[&result.ramp_run_id].len() == result.rounds as usize));
    let (rounds, lost) = (
        results.iter().map(|result| result.rounds).sum::<u32>(),
        results.iter().map(|result| result.lost_attempts.len()).sum::<usize>(),
    );
    println!("{} runs began, with {rounds} rounds and {lost} lost attempts", RUNS - queued.len());
    assert!(RUNS - queued.len() >= 2 && lost > 0, "the faults met too little");
}
