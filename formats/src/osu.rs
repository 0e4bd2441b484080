//! The OSU micro-benchmarks.

use crate::prefix::output_lines;
use crate::table::{Row, Table};
use crate::text::figure;

/// A table that was pasted without its title is still OSU's if its heading has one of these.
const OWN_COLUMNS: [&str; 4] = ["Bandwidth (MB/s)", "Messages/s", "Latency (us)", "Latency(us)"];

#[derive(Clone, Copy)]
enum Column {
    /// OSU's MB is 10^6 bytes.
    Bandwidth,
    Latency,
}

#[derive(Clone, Copy)]
struct Heading {
    /// A barrier sends no message, so its table has no sizes.
    has_sizes: bool,
    first_figure: Column,
}

pub fn read(text: &str) -> Table {
    let (mut table, mut heading, mut is_osu) = (Table::default(), None, false);
    for line in output_lines(text) {
        let comment = line.trim_start_matches(['#', ' ']);
        if line.starts_with('#') && comment.starts_with("OSU") {
            (is_osu, heading) = (true, None);
        } else if ["Size", "Avg Latency", "Overall"].iter().any(|start| comment.starts_with(start)) {
            is_osu |= OWN_COLUMNS.iter().any(|name| comment.contains(name));
            heading = Heading::of(comment).filter(|_| is_osu);
        } else if line.starts_with("#bytes") {
            // The table of another benchmark begins.
            heading = None;
        } else if let Some(own) = heading {
            let words: Vec<_> = line.split_whitespace().collect();
            let Some(row) = own.row(&words) else { continue };
            table.failed |= words.contains(&"Fail");
            table.rows.push(row);
            // Without sizes there is one row, and a later number is another program's.
            heading = heading.filter(|_| own.has_sizes);
        }
    }
    table.failed |= is_osu && text.contains("DATA VALIDATION ERROR");
    table
}

impl Heading {
    fn of(names: &str) -> Option<Self> {
        let known = [("MB/s", Column::Bandwidth), ("(us)", Column::Latency)];
        let places = known.into_iter().filter_map(|(unit, column)| Some((names.find(unit)?, column)));
        let (_, first_figure) = places.min_by_key(|&(at, _)| at)?;
        Some(Self { has_sizes: names.starts_with("Size"), first_figure })
    }

    fn row(self, words: &[&str]) -> Option<Row> {
        let (size_bytes, figures) =
            if self.has_sizes { (words.first()?.parse().ok()?, &words[1..]) } else { (0, words) };
        let is_a_cell = |word: &&str| figure(word).is_some() || ["Pass", "Fail"].contains(word);
        // A figure always has decimals, which tells a row from a line of some other program.
        let first = figures.first().filter(|first| first.contains('.') && figures.iter().all(is_a_cell))?;
        let value = figure(first)?;
        Some(match self.first_figure {
            Column::Bandwidth => Row { size_bytes, bytes_per_s: Some(value * 1e6), latency_s: None },
            Column::Latency => Row { size_bytes, bytes_per_s: None, latency_s: Some(value / 1e6) },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_says_what_the_second_column_is() {
        let text = "3 4.0\n# OSU MPI Test v9\n# Size   MB/s   Messages/s\n8  2.50  312500.00\n2 nodes\n\
                    # Size  Avg Latency(us)  Validation\n0  4.00  Pass\n";
        let rows = [(8, Some(2.5e6), None), (0, None, Some(4e-6))];
        let rows = rows
            .map(|(size_bytes, bytes_per_s, latency_s)| Row { size_bytes, bytes_per_s, latency_s })
            .into();
        assert_eq!(read(text), Table { rows, failed: false });
        assert!(read(&text.replace("Pass", "Fail")).failed);
    }

    #[test]
    fn a_barrier_has_one_row_and_a_table_needs_no_title() {
        let barrier = Row { size_bytes: 0, bytes_per_s: None, latency_s: Some(4e-6) };
        let text = "# Avg Latency(us)  Min Latency(us)  Max Latency(us)  Iterations\n 4.00  3.00  5.00  1000\n12.5\n";
        assert_eq!(read(text).rows, [barrier]);
        assert!(read("# Size  Copy (MB/s)\n8 2.50\n").rows.is_empty());
    }
}
