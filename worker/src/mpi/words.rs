//! The daemon's arguments, out of the shell text that `mpirun` gives its launch agent.
//!
//! No shell ever sees that text. Whatever comes before the daemon's name, such as settings of PATH,
//! is dropped, and the rest must be options that we know.

const DAEMONS: [&str; 2] = ["orted", "prted"];
const WITH_NAME_AND_VALUE: [&str; 4] = ["-mca", "--mca", "--prtemca", "--pmixmca"];
const FLAGS: [&str; 4] =
    ["--allow-run-as-root", "--hetero-nodes", "--tree-spawn", "--leave-session-attached"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("mpirun's command for this node starts no daemon of Open MPI")]
    NoDaemon,
    #[error("mpirun's command for this node has {0:?}, which the relay does not pass on")]
    NotAllowed(String),
}

/// Settings that belong to mpirun's own node, or that would make the daemon load or run something.
fn is_dropped(name: &str) -> bool {
    ["_agent", "_path", "_files", "_if_include", "tmpdir_base"].iter().any(|ending| name.ends_with(ending))
}

/// Returns the daemon's name and its arguments.
pub(super) fn parse(words: &[String]) -> Result<(&'static str, Vec<String>), Refusal> {
    let mut words = shlex::split(&words.join(" ")).ok_or(Refusal::NoDaemon)?.into_iter();
    let daemon = words
        .find_map(|word| DAEMONS.into_iter().find(|&daemon| word.rsplit(['/', ';']).next() == Some(daemon)));
    let daemon = daemon.ok_or(Refusal::NoDaemon)?;
    let mut arguments = Vec::new();
    while let Some(word) = words.next() {
        match word.as_str() {
            // The daemon has to stay our child, so that it can be stopped.
            "--daemonize" => {}
            flag if FLAGS.contains(&flag) => arguments.push(word),
            option if WITH_NAME_AND_VALUE.contains(&option) => match (words.next(), words.next()) {
                (Some(name), Some(_)) if is_dropped(&name) => {}
                (Some(name), Some(value)) => arguments.extend([word, name, value]),
                _ => return Err(Refusal::NotAllowed(word)),
            },
            _ => return Err(Refusal::NotAllowed(word)),
        }
    }
    Ok((daemon, arguments))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(words: &[&str]) -> Result<(&'static str, Vec<String>), Refusal> {
        parse(&words.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn quoting_is_undone_and_the_prefix_dropped() {
        let prefix = " PATH=/opt/mpi/bin:$PATH ; export PATH ; /opt/mpi/bin/orted";
        let words = [
            prefix,
            "--daemonize",
            "-mca",
            "ess",
            "\"env\"",
            "-mca",
            "orte_hnp_uri",
            "\"1.0;tcp://h:5\"",
            "-mca",
            "plm_rsh_agent",
            "\"a b\"",
        ];
        let (daemon, arguments) = parsed(&words).unwrap();
        assert_eq!(daemon, "orted");
        assert_eq!(arguments, ["-mca", "ess", "env", "-mca", "orte_hnp_uri", "1.0;tcp://h:5"]);
    }

    #[test]
    fn the_flag_for_nodes_that_differ_is_passed_on() {
        assert_eq!(parsed(&["prted", "--hetero-nodes"]), Ok(("prted", vec!["--hetero-nodes".into()])));
    }

    #[test]
    fn anything_but_a_daemon_with_known_options_is_refused() {
        assert_eq!(parsed(&["hostname"]), Err(Refusal::NoDaemon));
        assert_eq!(parsed(&["orted", ";", "hostname"]), Err(Refusal::NotAllowed(";".into())));
        assert_eq!(parsed(&["orted", "-mca", "ess"]), Err(Refusal::NotAllowed("-mca".into())));
    }

    #[test]
    fn no_damage_makes_it_panic() {
        fleetramp_mangle::each(
            &[
                "PATH=/opt/bin:$PATH ; export PATH ; orted --daemonize -mca ess \"env\" -mca ess_base_vpid 1 -mca orte_hnp_uri \"1.0;tcp://10.0.0.1:5\"",
            ],
            2000,
            |text| drop(parse(&text.split(' ').map(String::from).collect::<Vec<_>>())),
        );
    }
}
