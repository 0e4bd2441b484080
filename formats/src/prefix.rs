//! What a launcher or a log collector puts before each line of a program's output.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

/// A prefix may say who printed the line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source<'a> {
    Unknown,
    /// The ranks of one job have numbers.
    Rank(&'a str),
    /// Hosts, pods and containers have names, and may each run a program of their own.
    Named(&'a str),
}

const DATE: &str = r"(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T _]|(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} +[0-9]{1,2} )";
const TIME: &str = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z| ?[-+][0-9]{2}:?[0-9]{2}| UTC)?";
const NAME: &str = r"[A-Za-z0-9][A-Za-z0-9._-]*";

/// Each pattern matches one prefix. Its group, if it has one, is the source.
static PREFIXES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        // Open MPI has --tag-output and --timestamp-output. Its version 5 puts the job's name in the tag.
        r"(?:[^<\[#]{0,60}|\[[^\]]*\])\[[^\] ]*,([0-9]+)\](?:\[[^\] ]*\])?<std(?:out|err)>:".into(),
        r"[^<#]{0,60}<std(?:out|err)>:".into(),
        // The journal and syslog give the host and the program after the time.
        format!(r"{DATE}{TIME} {NAME} [^ \[]+\[[0-9]+\]:"),
        // These are kubectl's and docker's --timestamps, `ts`, a container runtime's own files, and loggers.
        format!(r"\[?{DATE}?{TIME}\]?:?(?: std(?:out|err) [FP])?(?: |$)"),
        r"(?:- )?\[?(?:INFO|DEBUG)\]?(?: -|:root:|:| )".into(),
        // This is `srun --label`. Cray's PALS puts the host before it.
        format!(r"(?:{NAME} )?([0-9]+):\B"),
        // These are Hydra's -prepend-rank, and torchrun's --tee.
        r"\[(?:rank|default)?([0-9]+)\]:?".into(),
        // These are kubectl's --prefix, Docker Compose, and pdsh or clush.
        r"\[pod/([^/\] ]+)/[^\] ]+\]".into(),
        format!(r"({NAME}-[0-9]+)  +\|"),
        format!(r"({NAME}):(?: |$)"),
        // Ray and SkyPilot name the task, and a mail or an issue quotes the text.
        r"\([^()]*pid=[0-9]+[^()]*\)|>".into(),
    ];
    patterns.iter().map(|pattern: &String| compiled(&format!("^(?:{pattern})"))).collect()
});

/// Open MPI tags each piece that it reads, so a line that was printed in pieces has tags inside it.
static INNER_TAG: LazyLock<Regex> = LazyLock::new(|| compiled(r"\[[^\[\] ]*,[0-9]+\]<stdout>:"));

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the tests use every pattern")
}

/// A line has at most this many prefixes. The limit bounds the time that a line takes.
const MOST_PREFIXES: usize = 5;

/// Nearly every line of a long log without prefixes is a comment or a row, and needs no pattern.
fn is_bare(line: &str) -> bool {
    line.starts_with('#') || line.bytes().take_while(|&byte| byte != b' ').all(|byte| byte.is_ascii_digit())
}

/// Returns who printed a line, and the line as it was printed, less its indentation. Of several sources the
/// outermost counts.
pub(crate) fn split(line: &str) -> (Source<'_>, Cow<'_, str>) {
    let (mut source, mut rest) = (Source::Unknown, line.trim_start());
    for _ in 0..MOST_PREFIXES {
        if is_bare(rest) {
            break;
        }
        let Some(pattern) = PREFIXES.iter().find(|pattern| pattern.is_match(rest)) else { break };
        let Some(found) = pattern.captures(rest) else { break };
        if let (Source::Unknown, Some(label)) = (source, found.get(1).map(|label| label.as_str())) {
            let is_a_number = label.bytes().all(|byte| byte.is_ascii_digit());
            source = if is_a_number { Source::Rank(label) } else { Source::Named(label) };
        }
        rest = rest[found[0].len()..].trim_start();
    }
    (source, if rest.contains("<stdout>:") { INNER_TAG.replace_all(rest, "") } else { rest.into() })
}

/// Returns the lines of each source without their prefixes. The sources are in the order of their first lines.
pub(crate) fn by_source(text: &str) -> Vec<(Source<'_>, Vec<Cow<'_, str>>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (source, line) in text.lines().map(split) {
        // One rank prints a job's table, so only named sources have to be kept apart.
        let source = if let Source::Named(_) = source { source } else { Source::Unknown };
        let place = *places.entry(source).or_insert(groups.len());
        if place == groups.len() {
            groups.push((source, Vec::new()));
        }
        groups[place].1.push(line);
    }
    groups
}

/// Yields the lines without their prefixes. The lines of hosts that printed at once come one host after another.
pub(crate) fn output_lines(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    by_source(text).into_iter().flat_map(|(_, lines)| lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_comes_off_and_gives_its_source() {
        for (prefix, source) in [
            ("", Source::Unknown),
            ("[1,3]<stdout>:", Source::Rank("3")),
            ("[prterun-elm01-77@1,3]<stdout>: ", Source::Rank("3")),
            ("Wed Mar  4 11:22:10 2026[1,3]<stdout>:", Source::Rank("3")),
            ("[Wed Mar  4 11:22:10 2026][1,3]<stderr>: ", Source::Rank("3")),
            ("Wed Mar  4 11:22:10 2026<stdout>:", Source::Unknown),
            ("  3: ", Source::Rank("3")),
            ("x3001c0s1b0n0.hsn 3: ", Source::Rank("3")),
            ("[3] ", Source::Rank("3")),
            ("[default3]:", Source::Rank("3")),
            ("elm01.example.org: ", Source::Named("elm01.example.org")),
            ("elm01: 3: ", Source::Named("elm01")),
            ("2026-03-04T11:22:10.123456789+01:00 ", Source::Unknown),
            ("2026-03-04T11:22:10.1Z stdout F [1,3]<stdout>:", Source::Rank("3")),
            ("[pod/bench-0/main] 2026-03-04T11:22:10Z ", Source::Named("bench-0")),
            ("bench-1  | ", Source::Named("bench-1")),
            ("Mar 04 11:22:10 ", Source::Unknown),
            ("Mar 04 11:22:10 elm01 bench.sh[41]: ", Source::Unknown),
            ("[2026-03-04 11:22:10] ", Source::Unknown),
            ("[11:22:10] ", Source::Unknown),
            ("2026-03-04 11:22:10,123 - INFO - ", Source::Unknown),
            ("(head, rank=0, pid=41) ", Source::Unknown),
            ("> > ", Source::Unknown),
        ] {
            for line in ["# Size  MB/s", "8  2.50", "[R] Avg: 3 MB/s", "Current Power : 9 Watts", ""] {
                assert_eq!(split(&format!("{prefix}{line}")), (source, line.into()), "{prefix}{line}");
            }
        }
    }

    #[test]
    fn tags_inside_a_line_come_off_too() {
        assert_eq!(split("[1,0]<stdout>:8  [1,0]<stdout>:2.50").1, "8  2.50");
    }

    #[test]
    fn the_lines_of_each_host_stay_together() {
        assert_eq!(output_lines("b: 1\na: 2\nb: 3\na: 4").collect::<Vec<_>>(), ["1", "3", "2", "4"]);
    }
}
