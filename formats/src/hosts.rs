//! Host files: plain, Open MPI's `host slots=8`, MPICH's `host:8`, and PBS's line for each slot.

use std::net::Ipv6Addr;

use fleetramp_model::hostlist::{HostSet, MAX_HOSTS, expand};

use crate::LineError;
use crate::text::content_lines;

/// Returns the hosts in order, each once. Slot counts are ignored: a node's own inventory decides.
pub fn read(text: &str) -> Result<HostSet, LineError> {
    let mut hosts = HostSet::default();
    for (line, content) in content_lines(text) {
        let error = |problem: String| LineError { line, problem };
        for name in expand(&without_options(content)).map_err(|e| error(e.to_string()))? {
            if name.as_str().bytes().all(|b| b.is_ascii_digit()) {
                return Err(error(format!(
                    "`{name}` is a number, not a host; write a count as slots={name}"
                )));
            }
            hosts.insert(name);
        }
        if hosts.names().len() > MAX_HOSTS {
            return Err(error(format!("the file names more than {MAX_HOSTS} hosts")));
        }
    }
    Ok(hosts)
}

/// Returns the line with everything but its hosts blanked out, so that columns in errors stay true.
fn without_options(line: &str) -> String {
    // Options follow the host, and Open MPI allows spaces around their `=`.
    let first_option =
        line.split_once('=').and_then(|(before, _)| before.trim_end().rfind(char::is_whitespace));
    let hosts = &line[..first_option.unwrap_or(line.len())];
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
