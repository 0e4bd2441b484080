//! IMB-MPI1, of Intel's MPI Benchmarks. The columns and their formulas are those of its `IMB_output.c`.

use fleetramp_model::text::{one_line, shortened};
use serde::Serialize;

use crate::prefix::output_lines;
use crate::table;
use crate::text::figure;

/// A build with `-DCHECK` calls a larger defect an error.
const DEFECT_TOLERANCE: f64 = 0.01;
/// Times and bandwidths are printed with two decimals.
const ROUNDING: f64 = 0.0051;
const DECIMAL_MB: f64 = 1e6;
const BINARY_MB: f64 = 1_048_576.0;
/// A benchmark's bandwidth counts one of these numbers of messages in its time.
const MESSAGES_IN_A_TIME: [f64; 3] = [1.0, 2.0, 4.0];

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Output {
    pub rows: Vec<Row>,
    /// The benchmark's own check of the data failed.
    pub failed: bool,
    /// A benchmark ran out of time, and left out its larger sizes.
    pub timed_out: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    /// This and `processes` are absent from a table that was pasted without its title.
    pub benchmark: Option<String>,
    pub processes: Option<usize>,
    /// The latency is `t`, or else `t_avg`. A barrier has the size 0.
    #[serde(flatten)]
    pub figures: table::Row,
}

#[derive(Default)]
struct Reader {
    output: Output,
    /// The title names another of the programs, whose columns mean other things.
    is_another_part: bool,
    /// The title's version says how many bytes `Mbytes` are.
    megabyte_by_version: Option<f64>,
    benchmark: Option<String>,
    processes: Option<usize>,
    columns: Vec<String>,
    cells: Vec<Vec<f64>>,
}

pub fn read(text: &str) -> Output {
    let mut reader = Reader::default();
    for line in output_lines(text) {
        reader.take(&line);
    }
    reader.end_table();
    reader.output
}

impl Reader {
    fn take(&mut self, line: &str) {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["#", ..] if line.contains("MPI Benchmark") && line.contains(" part") => self.take_title(line),
            ["#", "Benchmarking", name, ..] => {
                self.end_table();
                (self.benchmark, self.processes) = (Some(shortened(&one_line(name), 64)), None);
            }
            ["#", "#processes", "=", count, ..] | ["#", "(", _, "groups", "of", count, ..] => {
                self.processes = count.trim_end_matches(';').parse().ok()
            }
            ["#bytes" | "#repetitions" | "Group", ..] | ["#", "OSU" | "All", ..] => {
                self.end_table();
                if words.contains(&"#repetitions") && !self.is_another_part {
                    self.columns = words.iter().map(|&word| word.into()).collect();
                }
            }
            ["!!!", "Benchmark", "unsuccessful", ..] => self.output.failed = true,
            _ if self.columns.is_empty() => {}
            _ if words.iter().any(|word| word.starts_with("time-out.")) => self.output.timed_out = true,
            // Only a whole row has a figure in each column.
            _ if words.len() == self.columns.len() && line.contains('.') => {
                self.cells.extend(words.iter().map(|word| figure(word)).collect::<Option<Vec<_>>>())
            }
            _ => {}
        }
    }

    /// Versions up to 4 have binary megabytes, and those from 2018 on have decimal ones.
    fn take_title(&mut self, line: &str) {
        self.end_table();
        self.is_another_part = !line.contains("MPI-1 part");
        let version = line.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
        self.megabyte_by_version = match version {
            Some(..=4) => Some(BINARY_MB),
            Some(2018..) => Some(DECIMAL_MB),
            Some(_) | None => None,
        };
    }

    fn cell(&self, row: &[f64], names: &[&str]) -> Option<f64> {
        names.iter().find_map(|name| Some(row[self.columns.iter().position(|own| own == name)?]))
    }

    /// Returns the megabyte that makes the row's bandwidth agree with its other figures, if only one does.
    fn megabyte_of(&self, row: &[f64]) -> Option<f64> {
        let (size, megabytes) = (self.cell(row, &["#bytes"])?, self.cell(row, &["Mbytes/sec"])?);
        // Each pair has the least and the most messages a second that the printed digits allow.
        let rates = match (self.cell(row, &["Msg/sec"]), self.cell(row, &["t[usec]", "t_max[usec]"])) {
            (Some(rate), _) => vec![(rate - 1.0, rate + 1.0)],
            (None, Some(time)) if time > ROUNDING => MESSAGES_IN_A_TIME
                .map(|count| (count * 1e6 / (time + ROUNDING), count * 1e6 / (time - ROUNDING)))
                .into(),
            (None, _) => return None,
        };
        let fits = |unit: f64| {
            rates.iter().any(|(least, most)| {
                least * size <= (megabytes + ROUNDING) * unit && (megabytes - ROUNDING) * unit <= most * size
            })
        };
        match (fits(DECIMAL_MB), fits(BINARY_MB)) {
            (true, false) => Some(DECIMAL_MB),
            (false, true) => Some(BINARY_MB),
            (true, true) | (false, false) => None,
        }
    }

    /// A table whose unit neither its figures nor the version show gives no bandwidth.
    fn end_table(&mut self) {
        let cells = std::mem::take(&mut self.cells);
        let megabyte = cells.iter().rev().find_map(|row| self.megabyte_of(row)).or(self.megabyte_by_version);
        for row in &cells {
            self.output.failed |=
                self.cell(row, &["defects"]).is_some_and(|defect| defect > DEFECT_TOLERANCE);
            let figures = table::Row {
                size_bytes: self.cell(row, &["#bytes"]).map_or(0, |size| size as u64),
                bytes_per_s: self.cell(row, &["Mbytes/sec"]).zip(megabyte).map(|(rate, unit)| rate * unit),
                latency_s: self.cell(row, &["t[usec]", "t_avg[usec]"]).map(|microseconds| microseconds / 1e6),
            };
            if figures.bytes_per_s.or(figures.latency_s).is_some() {
                let (benchmark, processes) = (self.benchmark.clone(), self.processes);
                self.output.rows.push(Row { benchmark, processes, figures });
            }
        }
        self.columns.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PING_PONG: &str = "#bytes #repetitions t[usec] Mbytes/sec\n";

    fn figures(text: &str) -> Vec<(u64, Option<f64>, Option<f64>)> {
        let rows = read(text).rows.into_iter().map(|row| row.figures);
        rows.map(|row| (row.size_bytes, row.bytes_per_s, row.latency_s)).collect()
    }

    #[test]
    fn each_form_of_table_gives_its_own_columns() {
        let text = "#    Intel(R) MPI Benchmarks 2021.7, MPI-1 part\n# Benchmarking Sendrecv \n# #processes = 4 \n\
            #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec] Mbytes/sec\n 1000 9 1.00 4.00 2.00 500.00\n\
            2000 out-of-mem.; needed X= 1.001 GB;\n\
            # Benchmarking Uniband\n# #processes = 2\n#bytes #repetitions Mbytes/sec Msg/sec\n 100 9 8.00 80000\n\
            # Benchmarking Multi-Barrier\n# ( 2 groups of 8 processes each running simultaneous )\n\
            Group #repetitions t_min[usec] t_max[usec] t_avg[usec]\n 1 9 1.00 9.00 4.00\n";
        assert_eq!(
            figures(text),
            [(1000, Some(5e8), Some(2e-6)), (100, Some(8e6), None), (0, None, Some(4e-6))]
        );
        let titles: Vec<_> =
            read(text).rows.into_iter().map(|row| (row.benchmark.unwrap(), row.processes.unwrap())).collect();
        assert_eq!(titles, [("Sendrecv".into(), 4), ("Uniband".into(), 2), ("Multi-Barrier".into(), 8)]);
        assert!(figures(&text.replace("MPI-1 part", "MPI-IO part")).is_empty());
    }

    #[test]
    fn the_megabyte_is_told_by_the_figures_or_else_by_the_version_and_is_never_guessed() {
        let rate = |title: &str, row: &str| figures(&format!("{title}\n{PING_PONG}{row}"))[0].1;
        assert_eq!(rate("", "1048576 9 100.00 10000.00"), Some(1e4 * BINARY_MB));
        assert_eq!(rate("", "1048576 9 100.00 10485.76"), Some(10_485.76 * DECIMAL_MB));
        let titles = [
            "# Intel (R) MPI Benchmark Suite V3.2.4, MPI-1 part",
            "# Intel(R) MPI Benchmarks 2019, MPI-1 part",
            "",
        ];
        assert_eq!(
            titles.map(|title| rate(title, "1 9 16.00 0.06")),
            [Some(0.06 * BINARY_MB), Some(6e4), None]
        );
    }

    #[test]
    fn a_defect_fails_the_run_and_a_row_that_was_cut_is_none() {
        let checked = "#bytes #repetitions t[usec] Mbytes/sec defects\n8 9 1.00 8.00 0.00\n16 9 1.00 16.00 1.00\n32 9 1.";
        assert_eq!((read(checked).failed, read(checked).rows.len()), (true, 2));
        assert!(!read(&checked.replace("16.00 1.00", "16.00 0.00")).failed);
    }
}
