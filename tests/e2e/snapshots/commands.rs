//! Help, dry runs, listings and refusals.

use super::{assert_snapshot, files, transcript, transcript_with, with_released_files};
use crate::harness::Scratch;

/// Returns the commands that a help page lists.
fn subcommands(help: &str) -> Vec<&str> {
    let list =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = list.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).collect()
}

#[test]
fn the_help_of_every_command() {
    let mut scratch = Scratch::new();
    // Help is wrapped to the terminal's width, and shows the variables that are set.
    scratch.prefix = ["env", "-i", "COLUMNS=100"].map(String::from).into();
    let top = transcript(&scratch, "--help");
    assert_snapshot(&scratch, "help", &top);
    assert!(subcommands(&top).contains(&"ramp"));
    for command in subcommands(&top) {
        let own = transcript(&scratch, &format!("{command} --help"));
        let inner = subcommands(&own)
            .into_iter()
            .map(|inner| transcript(&scratch, &format!("{command} {inner} --help")));
        assert_snapshot(&scratch, &format!("help_{command}"), &format!("{own}{}", inner.collect::<String>()));
    }
}

#[test]
fn dry_runs() {
    // A dry run takes each node to be like this machine, so the test must see exactly two cores.
    let scratch = Scratch::for_load();
    let commands = [
        "ramp --nodes gpu[01-16] --profile standard --min-score 90",
        "locate --nodes gpu[01-16]",
        "sweep dcqcn --nodes gpu[01-04]",
    ];
    let printed = commands.map(|words| transcript(&scratch, &format!("{words} --dry-run --seed 1")));
    assert_snapshot(&scratch, "dry_runs", &printed.concat());
}

#[test]
fn a_coordinators_runs_histories_and_telemetry() {
    let scratch = with_released_files();
    let mut coordinator = scratch.start("coordinator --listen 127.0.0.1:0 --state head --insecure");
    let site = format!("--insecure --coordinator {}", coordinator.wait_for_line("listening on "));
    let printed = ["runs", "nodes --history n2"].map(|words| transcript_with(&scratch, words, &site));
    assert_snapshot(&scratch, "listings", &printed.concat());

    assert_eq!(scratch.run(&format!("report ramp --out fetched {site}")).code, Some(1));
    assert_snapshot(
        &scratch,
        "telemetry",
        &files(&scratch, "fetched/telemetry/n2", &["gpu0.csv", "gpu0-phases.csv"]),
    );
}

#[test]
fn a_baseline() {
    let scratch = with_released_files();
    assert_snapshot(&scratch, "baseline", &transcript(&scratch, "baseline ramp.json"));
}

#[test]
fn typical_errors() {
    let scratch = with_released_files();
    scratch.write("plan.toml", "strict = true\nprofle = 'quick'\n");
    scratch.write("hosts", "a\nb[2-1]\n");
    let commands = [
        "rampp",
        "ramp --profle quick",
        "ramp --collective allreduce",
        "ramp --duration 10",
        "ramp --nodes gpu[1-4",
        "ramp --nodes @hosts",
        "ramp --nodes @absent",
        "ramp --nodes a,b --node-counts 2,8",
        "ramp plan.toml",
        "ramp --set file:knob=1",
        "ramp --detach",
        "sweep",
        "sweep tpc",
        "report absent",
        "report runs.json",
        "report ramp.json --format csv --table arms",
        "resume absent",
        "compare ramp.json sweep.json",
        "import nccl-tests hosts",
        "certs issue certs --role worker --name n1",
    ];
    assert_snapshot(&scratch, "errors", &commands.map(|words| transcript(&scratch, words)).concat());
}
