//! Tables with a column of hosts, as from `sinfo`, `kubectl get nodes` or a spreadsheet.

/// No host has one of these names. They are reduced to letters, and the best comes first.
const HEADINGS: [&str; 7] =
    ["nodelist", "hostlist", "nodename", "nodenames", "hostname", "hostnames", "fqdn"];
/// A host might have one of these names, so they count only with a capital or between separators. In `sinfo`,
/// `NODES` is a count, and it has `NODELIST` too.
const DOUBTFUL_HEADINGS: [&str; 5] = ["node", "host", "hosts", "name", "nodes"];
const SEPARATORS: [char; 4] = ['|', ';', '\t', ','];

#[derive(Debug, Clone, Copy)]
pub(super) struct Column {
    /// Without a separator, spaces part the cells.
    separator: Option<char>,
    place: usize,
    columns: usize,
}

impl Column {
    /// Returns the column of hosts, if the line is a heading that has one.
    pub(super) fn of_heading(line: &str) -> Option<Self> {
        let separator = SEPARATORS.into_iter().find(|&separator| line.trim_start().contains(separator));
        let names = cells(line, separator);
        let place_of = |heading: &str| {
            names.iter().position(|name| name.replace([' ', '_', '-'], "").eq_ignore_ascii_case(heading))
        };
        let is_marked = |&place: &usize| separator.is_some() || names[place].starts_with(char::is_uppercase);
        let doubtful = || {
            let has_digits = line.contains(|c: char| c.is_ascii_digit());
            DOUBTFUL_HEADINGS.into_iter().filter_map(place_of).find(is_marked).filter(|_| !has_digits)
        };
        let place = HEADINGS.into_iter().find_map(place_of).or_else(doubtful)?;
        Some(Self { separator, place, columns: names.len() })
    }

    /// Returns the hosts of a row, which may be none.
    pub(super) fn of_row(self, line: &str) -> Result<&str, String> {
        let cells = cells(line, self.separator);
        let is_a_rule = line.chars().all(|c| "-=+|: ".contains(c));
        let is_last = self.place + 1 == self.columns;
        if is_a_rule || cells.first().is_some_and(|first| first.eq_ignore_ascii_case("total")) {
            Ok("")
        } else if self.columns == 1 {
            Ok(line.trim().trim_matches('"'))
        } else if cells.len() == self.columns
            || (self.place == 0 && self.separator != Some(','))
            || (self.separator.is_some() && cells.len() < self.columns)
        {
            Ok(cells.get(self.place).copied().unwrap_or_default())
        } else if is_last && self.separator.is_none() && cells.len() > self.columns {
            // An earlier cell has spaces in it, as the reasons of `sinfo -R` do.
            Ok(cells[cells.len() - 1])
        } else if is_last && cells.len() + 1 == self.columns && cells.ends_with(&["0", "n/a"]) {
            // This is how `sinfo` shows a partition without nodes.
            Ok("")
        } else {
            Err(format!(
                "this row has {} cells and the heading has {}, so its hosts cannot be told; put one host on each line",
                cells.len(),
                self.columns
            ))
        }
    }
}

/// A separator inside quotes or a host list's brackets is part of its cell.
fn cells(line: &str, separator: Option<char>) -> Vec<&str> {
    let (mut in_quotes, mut in_brackets) = (false, false);
    let parts = line.split(|c: char| {
        in_quotes ^= c == '"';
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_quotes && !in_brackets && separator.map_or(c.is_whitespace(), |separator| c == separator)
    });
    let parts = parts.filter(|part| separator.is_some() || !part.is_empty());
    parts.map(|part| part.trim().trim_matches('"').trim()).collect()
}
