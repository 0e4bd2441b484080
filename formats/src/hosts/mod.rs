//! Host files: plain, Open MPI's `host slots=8`, MPICH's `host:8`, PBS's line for each slot, and tables.

mod table;

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::LazyLock;

use fleetramp_model::hostlist::{HostSet, MAX_HOSTS, expand};
use fleetramp_model::text::shortened;
use regex::{Captures, Regex};

use self::table::Column;
use crate::LineError;
use crate::text::{as_shown, content_lines, without_pasted_lines};

/// Lines that differ may overlap, as a cluster's partitions do. This bounds the time that they take.
const MOST_ENTRIES: usize = 10 * MAX_HOSTS;
/// A table's heading may come after this many lines, such as a title or the date of `sinfo -l`.
const MOST_LINES_BEFORE_A_HEADING: usize = 3;
/// These are the states that Slurm, PBS and Kubernetes print beside a node.
const STATES: [&str; 22] = [
    "idle",
    "alloc",
    "allocated",
    "mix",
    "mixed",
    "drain",
    "drained",
    "drng",
    "draining",
    "down",
    "resv",
    "reserved",
    "maint",
    "comp",
    "completing",
    "unk",
    "unknown",
    "free",
    "offline",
    "job-busy",
    "ready",
    "notready",
];

/// An option follows a host and a space. Open MPI allows spaces around its `=`, and Intel's may end
/// the line with a list of numbers.
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\s[A-Za-z][A-Za-z_-]*\s*=\s*[^\s,]*(?:,[0-9][0-9,-]*$)?").expect("the tests use the pattern")
});

/// Returns the hosts in order, each once. Slot counts are ignored: a node's own inventory decides.
pub fn read(text: &str) -> Result<HostSet, LineError> {
    let text = &without_pasted_lines(&as_shown(text));
    let mut first_lines = content_lines(text).take(MOST_LINES_BEFORE_A_HEADING + 1);
    let heading = first_lines.find_map(|(line, own)| Some((line, own, Column::of_heading(own)?)));
    let (mut hosts, mut entries) = (HostSet::default(), 0);
    let (mut seen, mut neighbours) = (HashSet::new(), HashMap::new());
    for (line, whole) in (1..).zip(text.lines()) {
        let is_a_row = heading.is_some_and(|(first, ..)| line > first);
        let content = without_comment(whole, is_a_row);
        let error = |problem: String| LineError { line, problem };
        let list = match heading {
            _ if content.is_empty() => continue,
            Some((_, own, _)) if own == content => continue,
            Some((first, ..)) if line < first && is_a_title(content) => continue,
            Some((.., column)) if is_a_row => without_options(column.of_row(content).map_err(error)?),
            Some(_) | None => without_options(content),
        };
        if !seen.insert(list.clone()) {
            continue;
        }
        let names = expand(&list).map_err(|cause| error(cause.to_string()))?;
        entries += names.len();
        for name in names {
            if name.as_str().bytes().all(|b| b.is_ascii_digit()) {
                return Err(error(format!(
                    "`{name}` is a number, not a host; write a count as slots={name}"
                )));
            }
            hosts.insert(name);
        }
        if let Some(word) = word_of_another_column(&list, &mut neighbours) {
            return Err(error(format!(
                "{:?} seems to be another column, and no host; keep only the hosts, or give the table a heading \
                 with HOSTNAME above them",
                shortened(word, 60)
            )));
        }
        if hosts.names().len() > MAX_HOSTS {
            return Err(error(format!("the file names more than {MAX_HOSTS} hosts")));
        } else if entries > MOST_ENTRIES {
            return Err(error(format!("the file has more than {MOST_ENTRIES} entries; name each host once")));
        }
    }
    Ok(hosts)
}

/// In a table's row, a `#` inside a word is no comment. It is how sinfo marks a node that is powering up.
fn without_comment(line: &str, is_a_row: bool) -> &str {
    let mut marks = line.match_indices('#').map(|(at, _)| &line[..at]);
    let before = marks.find(|before| !is_a_row || before.is_empty() || before.ends_with(char::is_whitespace));
    before.unwrap_or(line).trim_end()
}

/// A line above a heading is taken for a title only if it has a word that could not well be a numbered host.
fn is_a_title(line: &str) -> bool {
    let line = without_options(line);
    line.split_whitespace().any(|word| !word.contains(|c: char| c.is_ascii_digit()))
}

/// Hosts may share a line, so a table without a heading reads like a list. It shows by a node's state, by an
/// address beside a name, or by a word that comes after different hosts. `neighbours` has the first host of
/// the line that each later word was seen on.
fn word_of_another_column<'a>(list: &'a str, neighbours: &mut HashMap<String, String>) -> Option<&'a str> {
    let is_address = |word: &str| word.parse::<IpAddr>().is_ok();
    let mut words = list.split_whitespace();
    let first = words.next().filter(|first| !first.ends_with(','))?;
    // A comma makes a list, and parts no columns.
    words.take_while(|word| !word.starts_with(',')).find(|&word| {
        STATES.iter().any(|state| word.eq_ignore_ascii_case(state))
            || is_address(word.trim_end_matches(',')) != is_address(first)
            || *neighbours.entry(word.into()).or_insert_with(|| first.into()) != first
    })
}

/// Returns the line with everything but its hosts blanked out, so that columns in errors stay true.
fn without_options(line: &str) -> String {
    let blank = |option: &Captures| " ".repeat(option[0].chars().count());
    let hosts = if line.contains('=') { OPTION.replace_all(line, blank) } else { line.into() };
    let words = hosts.split_inclusive(|c: char| c == ',' || c.is_whitespace()).map(|word| {
        let bare = word.trim_end_matches(',').trim_end();
        match bare.split_once(':') {
            Some((host, count))
                if count.starts_with(|c: char| c.is_ascii_digit()) && bare.parse::<Ipv6Addr>().is_err() =>
            {
                format!("{host:width$}", width = word.chars().count().min(1000))
            }
            _ => word.to_owned(),
        }
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(text: &str) -> Vec<String> {
        read(text).unwrap().names().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn every_dialect_gives_each_host_once_in_order() {
        let text = "# rack 4\nb slots=8 max_slots=16\n\n  a:4\nb\nc[1-2] # spares\nd slots = 2\na.example.org\n\
                    192.0.2.7 slots=8\nfd00::1\ne:2:ifhn=e-ib\nf:1,g:1";
        assert_eq!(hosts(text), ["b", "a", "c1", "c2", "d", "192.0.2.7", "fd00::1", "e", "f", "g"]);
    }

    #[test]
    fn hosts_that_share_a_line_may_each_have_options() {
        for text in ["a slots=8,b slots=8", "a slots=8 b slots = 8 max-slots=9", "a:2 b:2 binding=map=0,3"] {
            assert_eq!(hosts(text), ["a", "b"], "{text}");
        }
        assert_eq!(hosts("192.0.2.1 slots=8,192.0.2.2 slots=8"), ["192.0.2.1", "192.0.2.2"]);
    }

    #[test]
    fn a_table_gives_only_its_column_of_hosts() {
        for text in [
            "hostname\nn1\nn2",
            "Wed Mar 04 11:22:10 2026\nNODELIST NODES STATE REASON\nn1 1 idle none\nn2 1 down Not responding",
            "PARTITION AVAIL NODES STATE NODELIST\nnew up 0 n/a\nall* up 2 idle n[1,2]",
            "[me@head ~]$ sinfo\nAVAIL STATE NODELIST\nup alloc# n1\n# a note\nup idle~ n2 # new",
            "Host;GPUs\nn1;8\nn2;8\nTotal;16",
            "REASON USER NODELIST\nNot responding root n1,n2",
            "NAME STATUS AGE\nn1 Ready 9d\nn2 NotReady,SchedulingDisabled 9d",
            "rack,host,note\nr1,\"n1,n2\",\"old, slow\"\nr2,,",
            "| Rack | Node name |\n|---|---|\n| r1 | n1 |\n| r1 | n2 |",
        ] {
            assert_eq!(hosts(text), ["n1", "n2"], "{text}");
        }
        assert_eq!(hosts("node\nhost"), ["node", "host"]);
    }

    #[test]
    fn columns_that_cannot_be_told_apart_are_refused() {
        for (text, line) in [
            ("n1 idle", 1),
            ("n1 rack1\nn2 rack1", 2),
            ("192.0.2.1 n1", 1),
            ("REASON NODELIST USER\nNot responding n1 root", 2),
        ] {
            assert_eq!(read(text).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn a_line_that_is_repeated_is_expanded_once() {
        // Expanding every line would pass the limit on entries twice over.
        assert_eq!(read(&"n[1-1000]\n".repeat(2000)).unwrap().names().len(), 1000);
    }

    #[test]
    fn errors_name_the_line_and_column() {
        let error = |text| read(text).unwrap_err().to_string();
        assert_eq!(error("a\n\nb:2 c[1-"), "line 3: column 6: this `[` is never closed; add `]`");
        assert!(error("a 8").contains("write a count as slots=8"));
        assert!(error("SwitchName=s0 Nodes=a").contains("is not a host name"));
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "[a1:=#\\[\\], é\u{a0}\n-]{0,20}") {
            proptest::prop_assert!(read(&text).err().is_none_or(|error| error.line <= text.lines().count()));
        }
    }
}
