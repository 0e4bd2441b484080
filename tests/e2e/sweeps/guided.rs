//! Guided sweeps of a script and a file, through the command line.

use std::time::Duration;

use fleetramp_model::ranking::SweepResult;
use rustix::process::Signal;

use super::{BY_SCRIPT, sweep};
use crate::harness::Scratch;
use crate::processes::{Process, wait_for};

/// The figure has a peak at 60 of the file's knob and at `b`. The script waits at the calls that `holds` lists.
const LOAD: &str = r#"echo "$(cat knob) $X" >>calls
! grep -qx "$(wc -l <calls)" holds || sleep 600
off=$(($(cat knob) - 60)); [ "$X" = b ] && bonus=500 || bonus=0
echo "rate: $((5000 - off * off + bonus))""#;

/// Returns a folder for the sweep, and its command.
fn set_up(holds: &str) -> (Scratch, String) {
    let scratch = Scratch::for_load();
    scratch.write("knob", "1");
    scratch.write("holds", holds);
    scratch.write("load.sh", LOAD);
    let words = format!(
        "{BY_SCRIPT} --search guided --max-trials 50 --seed 1 --vary file:{}=2..100 --vary env:X=a,b,c \
         --allow-fabric-changes",
        scratch.path("knob").display()
    );
    (scratch, words)
}

/// Lists each arm's id, values and number of samples. The knob's path differs from folder to folder.
fn arms(result: &SweepResult) -> Vec<String> {
    let arms = result.ranking.arms.iter();
    arms.map(|arm| format!("{} {:?} {}", arm.id, Vec::from_iter(arm.knobs.values()), arm.samples)).collect()
}

/// Runs the sweep with no kill, and returns its arms and the script's calls.
fn undisturbed() -> (Vec<String>, String) {
    let (scratch, words) = set_up("");
    let result = scratch.run(&words).result(0);
    let winner = &sweep(&result).ranking.arms[0];
    assert_eq!(Some(&winner.id), sweep(&result).ranking.winner.as_ref());
    assert!(winner.metrics["rate"].mean >= 5450.0 && sweep(&result).trials == 50, "{winner:?}");
    (arms(sweep(&result)), scratch.read("calls"))
}

fn wait_until_all_is_as_found(scratch: &Scratch) {
    wait_for("the workers to end", || scratch.processes().is_empty().then_some(()));
    assert_eq!(scratch.read("knob").trim(), "1");
}

#[test]
fn a_sweep_that_is_killed_in_each_of_its_phases_resumes_with_the_same_proposals() {
    let (arms_wanted, calls_wanted) = undisturbed();
    // These are in the first block, in a later one, and in the finals. Each call that is killed is made again.
    let holds = [5, 25, 48];
    let (scratch, mut words) = set_up(&holds.map(|call| format!("{call}\n")).concat());
    for call in holds {
        let running = scratch.start(&words);
        running.find(|process| process.command.trim() == "sleep 600");
        if call == 25 {
            running.find(Process::is_worker).signal(Signal::KILL);
        } else {
            running.signal(Signal::KILL);
        }
        running.wait();
        wait_until_all_is_as_found(&scratch);
        words = "resume run --json".into();
    }
    let result = scratch.run(&words).result(0);
    let calls = scratch.read("calls");
    let finished = (1..).zip(calls.lines()).filter(|(call, _)| !holds.contains(call)).map(|(_, line)| line);
    assert_eq!(finished.collect::<Vec<_>>(), calls_wanted.lines().collect::<Vec<_>>());
    assert_eq!((arms(sweep(&result)), sweep(&result).restored), (arms_wanted, true));
    wait_until_all_is_as_found(&scratch);
}

#[test]
fn a_sweep_that_is_resumed_with_less_time_plans_fewer_trials() {
    let (scratch, words) = set_up("15\n");
    let running = scratch.start(&words.replace("--max-trials 50", "--deadline 10h"));
    running.find(|process| process.command.trim() == "sleep 600");
    running.signal(Signal::INT);
    assert_eq!(sweep(&running.wait().result(3)).model, None);

    // Ten hours had room for 10,000 trials. A trial starts processes, and so takes over 10 ms.
    let mut running = scratch.start("resume run --json --deadline 100s");
    let planned: u32 = running.wait_for_line("trial 17 of ").split(' ').next().unwrap().parse().unwrap();
    assert!(planned < 9500, "{planned}");
    running.signal(Signal::INT);
    running.wait();
    wait_until_all_is_as_found(&scratch);
}

#[test]
fn the_winner_comes_as_files_for_sysctl_and_nccl() {
    let scratch = Scratch::for_load();
    scratch.write("load.sh", "echo \"rate: ${NCCL_IB_TC:-1}\"");
    scratch.run(&format!("{BY_SCRIPT} --vary env:NCCL_IB_TC=106 --vary env:OTHER=1")).result(0);
    assert!(scratch.read("run/winner.nccl.conf").ends_with("each node.\nNCCL_IB_TC=106\n"));

    // No test may set this machine's sysctls, so the result is given some afterwards.
    let vlan = "file:/proc/sys/net/ipv4/conf/eth0.5/rp_filter";
    let result = scratch.read("run/result.json").replace("env:OTHER", vlan);
    let result = result.replace("env:NCCL_IB_TC", "file:/proc/sys/net/ipv4/tcp_notsent_lowat");
    scratch.write("changed.json", result);
    let report = scratch.run("report changed.json --format markdown").stdout;
    for line in ["net/ipv4/conf/eth0.5/rp_filter = 1\n", "net.ipv4.tcp_notsent_lowat = 106\n"] {
        assert!(report.contains(line), "{report}");
    }
}

mod long {
    use super::*;

    #[test]
    fn a_sweep_that_is_killed_at_random_moments_ends_as_if_it_never_was() {
        let (arms_wanted, _) = undisturbed();
        let mut kills = 0;
        for _ in 0..5 {
            let (scratch, words) = set_up("");
            let mut running = scratch.start(&words);
            running.wait_for_line("trial 1 of 50");
            let result = loop {
                std::thread::sleep(Duration::from_millis(fastrand::u64(..600)));
                if running.has_ended() {
                    break running.wait().result(0);
                }
                running.signal(Signal::KILL);
                running.wait();
                kills += 1;
                wait_until_all_is_as_found(&scratch);
                running = scratch.start("resume run --json");
            };
            assert_eq!(arms(sweep(&result)), arms_wanted);
        }
        println!("{kills} kills");
        assert!(kills >= 5);
    }
}
