//! perftest: `ib_write_bw`, `ib_read_lat` and their kin.

use crate::table::{Row, Table};
use crate::text::{figure, output_lines};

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
    for line in output_lines(text) {
        let words: Vec<_> = line.split_whitespace().collect();
        if words.starts_with(&["#bytes", "#iterations"]) {
            let names: Vec<_> = words.into_iter().filter(|word| *word != "BW").collect();
            let place = |name: &str| names.iter().position(|own| *own == name);
            let bandwidth = BANDWIDTHS.into_iter().find_map(|(name, scale)| Some((place(name)?, scale)));
            columns = Columns { bandwidth, latency: LATENCIES.into_iter().find_map(place) };
        } else {
            table.rows.extend(columns.row(&words));
        }
    }
    table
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
    }
}
