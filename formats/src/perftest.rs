//! perftest: `ib_write_bw`, `ib_read_lat` and their kin, as a table or as the file of `--out_json`.

use std::collections::HashMap;

use crate::prefix::output_lines;
use crate::table::{Row, Table};
use crate::text::figure;

/// What perftest calls MB/sec is binary too.
const BANDWIDTHS: [(&str, f64); 3] =
    [("average[MB/sec]", 1_048_576.0), ("average[MiB/sec]", 1_048_576.0), ("average[Gb/sec]", 1e9 / 8.0)];
const LATENCIES: [&str; 2] = ["t_avg[usec]", "t_typical[usec]"];

#[derive(Default)]
struct Columns {
    bandwidth: Option<(usize, f64)>,
    latency: Option<usize>,
}

pub fn read(text: &str) -> Table {
    let (mut table, mut columns) = (Table::default(), Columns::default());
    let lines: Vec<_> = output_lines(text).collect();
    for line in &lines {
        let words: Vec<_> = line.split_whitespace().collect();
        if words.first() == Some(&"#bytes") {
            let names: Vec<_> = words.into_iter().filter(|word| *word != "BW").collect();
            let place = |name: &str| names.iter().position(|own| *own == name);
            let bandwidth = BANDWIDTHS.into_iter().find_map(|(name, scale)| Some((place(name)?, scale)));
            // Intel's benchmarks have some of the same columns, and count repetitions.
            columns = match place("#iterations") {
                Some(_) => Columns { bandwidth, latency: LATENCIES.into_iter().find_map(place) },
                None => Columns::default(),
            };
        } else {
            table.rows.extend(columns.row(&words));
        }
    }
    // A script that prints both forms has measured only once.
    if table.rows.is_empty() {
        table.rows = text.split("results").skip(1).filter_map(json_row).collect();
    }
    table.failed = !table.rows.is_empty() && text.contains("VALIDATION: FAILED");
    table
}

/// Reads the object that follows the key `results`. No JSON parser does that, since older versions leave the
/// keys unquoted and end the last field with a comma.
fn json_row(after_key: &str) -> Option<Row> {
    let object = after_key.trim_start_matches(['"', ':', ' ']).trim_start().strip_prefix('{')?;
    let fields = object.split_once('}')?.0.split(',').filter_map(|field| {
        let (key, value) = field.split_once(':')?;
        Some((key.trim().trim_matches('"'), figure(value.trim().trim_matches('"'))?))
    });
    let fields: HashMap<_, _> = fields.collect();
    let size = *fields.get("MsgSize")?;
    // The file does not say whether --report_gbits was given. The rate of messages shows which unit fits.
    let bytes_per_s =
        fields.get("BW_average").zip(fields.get("MsgRate")).and_then(|(bandwidth, millions)| {
            let in_each_unit = BANDWIDTHS.map(|(_, scale)| bandwidth * scale);
            in_each_unit.into_iter().find(|rate| (0.5..=2.0).contains(&(rate / (millions * 1e6 * size))))
        });
    let latency_s = fields.get("t_avg").map(|microseconds| microseconds / 1e6);
    bytes_per_s.or(latency_s).map(|_| Row { size_bytes: size as u64, bytes_per_s, latency_s })
}

impl Columns {
    fn row(&self, words: &[&str]) -> Option<Row> {
        let (size_bytes, _iterations): (u64, u64) =
            (words.first()?.parse().ok()?, words.get(1)?.parse().ok()?);
        let at = |column: usize| figure(words.get(column).filter(|word| word.contains('.'))?);
        let bytes_per_s = self.bandwidth.and_then(|(column, scale)| Some(at(column)? * scale));
        let latency_s = self.latency.and_then(at).map(|microseconds| microseconds / 1e6);
        bytes_per_s.or(latency_s).map(|_| Row { size_bytes, bytes_per_s, latency_s })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_average_is_read_in_the_headings_unit() {
        let text = " #bytes  #iterations  BW peak[MB/sec]  BW average[MB/sec]  MsgRate[Mpps]\n 2  50  9.00  2.00\t\t 1.1\n\
                    ------\n #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n 4  50  9.00  8.00  1.1\n\
                    #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec]\n 8  50  1.00  9.00  1.50  2.00\n";
        let rows: Vec<_> =
            read(text).rows.iter().map(|row| (row.size_bytes, row.bytes_per_s, row.latency_s)).collect();
        assert_eq!(rows, [(2, Some(2_097_152.0), None), (4, Some(1e9), None), (8, None, Some(2e-6))]);
        assert!(!read(text).failed && read(&format!("{text}VALIDATION: FAILED - 3 error(s)")).failed);
    }

    #[test]
    fn the_unit_of_a_json_file_is_that_which_fits_its_rate_of_messages() {
        let rate = |bandwidth: &str, millions: &str| {
            let text = format!(
                "{{\ntest_info: {{\n}},\nresults: {{\nMsgSize: 1000,\nBW_average: {bandwidth},\nMsgRate: {millions},\n}}\n}}"
            );
            read(&text).rows.first().and_then(|row| row.bytes_per_s)
        };
        assert_eq!(
            [rate("8.00", "1.000000"), rate("1000.00", "1.048576"), rate("8.00", "0.000000")],
            [Some(1e9), Some(1_048_576_000.0), None]
        );
    }
}
