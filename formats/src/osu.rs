//! The OSU micro-benchmarks.

use crate::table::{Row, Table};
use crate::text::{figure, output_lines};

#[derive(Clone, Copy)]
enum Column {
    /// OSU's MB is 10^6 bytes.
    Bandwidth,
    Latency,
}

pub fn read(text: &str) -> Table {
    let (mut table, mut column, mut is_osu) = (Table::default(), None, false);
    for line in output_lines(text) {
        is_osu |= line.starts_with("# OSU");
        if is_osu && let Some(heading) = line.strip_prefix("# Size") {
            let known = [("MB/s", Column::Bandwidth), ("(us)", Column::Latency)];
            column = known
                .into_iter()
                .filter_map(|(unit, column)| Some((heading.find(unit)?, column)))
                .min_by_key(|&(at, _)| at);
        }
        let words: Vec<_> = line.split_whitespace().collect();
        let ([size, first, rest @ ..], Some((_, column))) = (&words[..], column) else { continue };
        let is_verdict = |word: &&str| ["Pass", "Fail"].contains(word);
        // A figure always has decimals, which tells a row from a line of some other program.
        if !first.contains('.') || !rest.iter().all(|word| figure(word).is_some() || is_verdict(word)) {
            continue;
        }
        let (Ok(size_bytes), Some(value)) = (size.parse(), figure(first)) else { continue };
        table.failed |= rest.contains(&"Fail");
        table.rows.push(match column {
            Column::Bandwidth => Row { size_bytes, bytes_per_s: Some(value * 1e6), latency_s: None },
            Column::Latency => Row { size_bytes, bytes_per_s: None, latency_s: Some(value / 1e6) },
        });
    }
    table.failed |= is_osu && text.contains("DATA VALIDATION ERROR");
    table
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
}
