//! `lst stat`, of Lustre's LNet self-test.

use std::collections::BTreeMap;

use fleetramp_model::stats::mean;
use serde::Serialize;

use crate::prefix::output_lines;
use crate::text::figure;

/// Each figure is the mean, over the samples, of the average across the group's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Group {
    pub read_bytes_per_s: Option<f64>,
    pub write_bytes_per_s: Option<f64>,
    pub samples: usize,
}

pub fn read(text: &str) -> BTreeMap<String, Group> {
    let (mut groups, mut current) = (BTreeMap::<&str, [Vec<f64>; 2]>::new(), None);
    let lines: Vec<_> = output_lines(text).collect();
    for line in &lines {
        if let Some((_, heading)) = line.split_once("[LNet ") {
            current =
                heading.strip_prefix("Bandwidth of ").and_then(|name| name.trim_end().strip_suffix(']'));
        } else if let Some((group, (direction, rate))) = current.zip(row(line)) {
            groups.entry(group).or_default()[direction].push(rate);
        }
    }
    let group = |[read, written]: [Vec<f64>; 2]| Group {
        read_bytes_per_s: mean(&read),
        write_bytes_per_s: mean(&written),
        samples: read.len().max(written.len()),
    };
    groups.into_iter().map(|(name, rates)| (name.to_owned(), group(rates))).collect()
}

fn row(line: &str) -> Option<(usize, f64)> {
    let [direction, "Avg:", average, unit, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    // `MB/s` was binary up to Lustre 2.8. Since then it appears only with --mbs, and is decimal.
    let scale = [("MB/s", 1e6), ("MiB/s", f64::from(1 << 20))].into_iter().find(|(name, _)| *name == unit)?.1;
    Some((["[R]", "[W]"].iter().position(|mark| *mark == direction)?, figure(average)? * scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_the_mean_of_its_samples_and_not_the_last() {
        let text = "[LNet Rates of c]\n[R] Avg: 900 RPC/s Min: 1 RPC/s\n[LNet Bandwidth of c]\n[W] Avg: 1.00 MiB/s Min: 0 MiB/s\n\
                    [R] Avg: 10.00   MB/s  Min: 1 MB/s\n[LNet Bandwidth of c]\n[R] Avg: 30 MB/s\n[W] Avg: 3 MiB/s\n\
                    [LNet Bandwidth of idle]\n[R] Avg: -nan MB/s\n";
        let group = Group { read_bytes_per_s: Some(20e6), write_bytes_per_s: Some(2_097_152.0), samples: 2 };
        assert_eq!(read(text), [("c".to_owned(), group)].into());
    }
}
