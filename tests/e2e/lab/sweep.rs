//! Sweeps over shaped links, and a real sysctl under every way that a sweep can end.

use fleetramp_model::finding::Code;
use fleetramp_model::knob::Knob;
use fleetramp_model::ranking::ArmStatus;
use rustix::process::Signal;

use super::{LINK_BYTES_PER_S, Lab};
use crate::harness::{Running, finding};
use crate::processes::{Process, wait_for};
use crate::sweeps::{arm, sweep};

pub(crate) const SYSCTL: &str = "/proc/sys/net/ipv4/tcp_notsent_lowat";
const OLD: &str = "4294967295";

impl Lab {
    fn sweep(&self, flags: &str) -> Running<'_> {
        self.scratch.start(&format!("sweep --json --nodes h[1-4] --rsh 'sh rsh' {flags}"))
    }

    fn sysctl(&self, host: &str) -> String {
        String::from_utf8(self.command(&format!("exec {host} cat {SYSCTL}")).output().unwrap().stdout)
            .unwrap()
            .trim()
            .into()
    }

    pub(crate) fn is_as_found(&self) -> bool {
        ["h1", "h2", "h3", "h4"].iter().all(|host| self.sysctl(host) == OLD)
    }

    /// From now on, no further worker can be started.
    fn cut_the_launcher(&self) {
        self.scratch.shell("mv rsh rsh.whole");
    }

    /// It stays in its first trial, which under this seed is an arm's.
    fn held_sweep(&self) -> Running<'_> {
        let running = self.sweep(&format!("--vary file:{SYSCTL}=16384..65536:8192 --backend tcp --duration 1h --seed 1 --allow-fabric-changes"));
        running.find(|process| process.is_on("h3") && process.is_live_rank());
        assert_ne!(self.sysctl("h3"), OLD);
        running
    }
}

#[test]
#[ignore = "needs root"]
fn a_sysctl_is_back_after_the_end_after_ctrl_c_and_after_the_coordinator_is_killed() {
    let lab = Lab::up();
    // A namespace refuses a default that its users may not choose.
    let flags = "--vary file:/proc/sys/net/ipv4/tcp_congestion_control=reno,none --backend tcp --duration 50ms --repeats 2";
    let result =
        lab.sweep(&format!("{flags} --vary file:{SYSCTL}=16384 --allow-fabric-changes")).wait().result(0);
    assert!(lab.is_as_found() && sweep(&result).restored);
    assert_eq!(
        [arm(&result, "reno").status, arm(&result, "none").status],
        [ArmStatus::Compared, ArmStatus::NotApplied]
    );

    let running = lab.held_sweep();
    running.signal(Signal::INT);
    assert!(sweep(&running.wait().result(3)).restored && lab.is_as_found());

    lab.held_sweep().signal(Signal::KILL);
    wait_for("the workers to restore", || lab.is_as_found().then_some(()));
}

#[test]
#[ignore = "needs root"]
fn a_sysctl_is_back_after_a_cut_link() {
    let lab = Lab::up();
    let _running = lab.held_sweep();
    lab.fabric("exec sw ip link set h3-eth0 down");
    wait_for("the lease to end", || (lab.sysctl("h3") == OLD).then_some(()));
}

#[test]
#[ignore = "needs root"]
fn the_run_itself_restores_after_a_stopped_worker_and_believes_workers_that_are_all_terminated_with_it() {
    let lab = Lab::up();
    let running = lab.held_sweep();
    let worker = running.find(|process: &Process| process.is_on("h3") && process.is_worker());
    worker.signal(Signal::STOP);
    running.signal(Signal::INT);
    let result = running.wait().result(3);
    assert!(sweep(&result).restored && lab.is_as_found(), "{:#?}", result.findings);

    let running = lab.held_sweep();
    lab.cut_the_launcher();
    for process in lab.scratch.processes() {
        process.signal(Signal::TERM);
    }
    let result = running.wait().result(3);
    assert!(sweep(&result).restored && lab.is_as_found(), "{:#?}", result.findings);
}

#[test]
#[ignore = "needs root"]
fn a_killed_workers_sysctl_is_put_back_by_restore_or_by_the_next_worker_on_that_host_alone() {
    let lab = Lab::up();
    let on = |host: &str, words: &str| {
        let prefix = [&lab.scratch.prefix[..4], &[host.into()]].concat();
        lab.scratch.start_after(&prefix, words).wait()
    };
    for words in ["restore", "ramp --profile prolog --only compute --duration 10ms"] {
        let running = lab.held_sweep();
        lab.cut_the_launcher();
        running.find(|process: &Process| process.is_on("h3") && process.is_worker()).signal(Signal::KILL);
        running.signal(Signal::INT);
        let result = running.wait().result(3);
        lab.scratch.shell("mv rsh.whole rsh");
        assert!(
            !sweep(&result).restored
                && finding(&result, Code::KnobNotRestored).message.contains("`fleetramp restore`")
        );

        assert!(
            on("h2", "restore").stdout.contains("Left for the network namespace") && lab.sysctl("h3") != OLD
        );
        assert!(on("h3", words).code == Some(0) && lab.is_as_found());
    }
}

mod quiet {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn under_incast_bbr_retransmits_most_and_no_algorithm_has_more_goodput() {
        let lab = Lab::up();
        for host in 1..=4 {
            lab.fabric(&format!("exec h{host} sysctl -q net.ipv4.tcp_congestion_control=bbr"));
        }
        let result = lab.sweep("tcp --pattern incast --objective retransmits --duration 1s").wait().result(0);
        let ranking = &sweep(&result).ranking;
        let order: Vec<_> = ranking.arms.iter().map(|arm| arm.knobs[&Knob::TcpAlgorithm].as_str()).collect();
        assert_eq!(
            (ranking.winner.as_ref(), &order[2..]),
            (Some(&ranking.arms[0].id), &["bbr"; 2][..]),
            "{ranking:#?}"
        );
        for algorithm in ["reno", "cubic", "bbr"] {
            let share = arm(&result, algorithm).metrics["goodput_bytes_per_s"].mean / LINK_BYTES_PER_S;
            assert!((0.85..1.1).contains(&share), "{algorithm}: {share}");
        }
    }
}

mod long {
    use fleetramp_model::ranking::{Arm, Ranking};

    use super::*;

    /// Of these 60 arms, those with a window of 16 KiB retransmit least. A larger one overflows the switch's queue.
    const GRID: &str = r#"
        backend = "tcp"
        objective = "retransmits"
        constraint = ["goodput>=20MB/s"]
        duration = "300ms"
        vary = [
            "tcp:congestion_control=reno,cubic,bbr",
            "file:/proc/sys/net/ipv4/tcp_rmem=4096 4096 4096,4096 16384 16384,4096 65536 65536,4096 131072 262144,4096 131072 6291456",
            "file:/proc/sys/net/ipv4/tcp_pacing_ca_ratio=50,80,120,200",
        ]"#;

    fn winner(ranking: &Ranking) -> Option<&Arm> {
        ranking.arms.iter().find(|arm| Some(&arm.id) == ranking.winner.as_ref())
    }

    fn wins_or_ties(ranking: &Ranking, arm: &Arm) -> bool {
        let is_best = |own: &&Arm| ranking.winner.iter().chain(&ranking.ties).any(|id| *id == own.id);
        ranking.arms.iter().filter(is_best).any(|own| own.knobs == arm.knobs)
    }

    /// Returns the flags of the smallest grid that has both arms.
    fn grid_of(best: &Arm, pick: &Arm) -> String {
        let axis = |(knob, value): (&Knob, &String)| match &pick.knobs[knob] {
            other if other == value => format!("--vary '{knob}={value}' "),
            other => format!("--vary '{knob}={value},{other}' "),
        };
        best.knobs.iter().map(axis).collect()
    }

    #[test]
    #[ignore = "needs root"]
    fn a_guided_sweep_ties_with_the_best_of_the_whole_grid_in_a_third_of_its_trials() {
        let lab = Lab::up();
        lab.scratch.write("grid.toml", GRID);
        let run = |flags: &str| {
            let mut running = lab.sweep(&format!("grid.toml --allow-fabric-changes {flags}"));
            while !running.has_ended() {
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
            sweep(&running.wait().result(0)).clone()
        };
        let grid = run("");
        let (best, budget) = (winner(&grid.ranking).unwrap(), grid.trials / 3);
        println!("The grid took {} trials, and its best is {:?}.", grid.trials, best.knobs.values());
        let mut ties = 0;
        for seed in 0..10 {
            let guided = run(&format!("--search guided --max-trials {budget} --seed {seed}"));
            let Some(pick) = winner(&guided.ranking) else { continue };
            // Only eight arms reach the grid's finals, so any other pick meets the best in fresh blocks.
            let is_a_tie = wins_or_ties(&grid.ranking, pick)
                || wins_or_ties(&run(&format!("{} --repeats 10", grid_of(best, pick))).ranking, pick);
            let retransmits = pick.metrics["retransmits"].mean;
            println!(
                "{} trials: {:?}, {retransmits:.1} retransmits, a tie: {is_a_tie}",
                guided.trials,
                pick.knobs.values()
            );
            ties += usize::from(is_a_tie);
        }
        assert!(ties >= 9, "{ties} of 10");
    }
}
