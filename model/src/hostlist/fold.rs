use std::collections::{BTreeMap, BTreeSet};

use crate::name::NodeName;

/// A number as it was written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    value: u64,
    digits: usize,
}

/// One set of numbers for each numeric field. It stands for every combination of them.
type Block = Vec<BTreeSet<Number>>;

/// The hosts as one sorted list that [`expand`](super::expand) and Slurm read back, each once.
pub fn fold<'a>(hosts: impl IntoIterator<Item = &'a NodeName>) -> String {
    let mut shapes: BTreeMap<Vec<&str>, BTreeSet<Block>> = BTreeMap::new();
    for host in hosts {
        let (literals, numbers) = fields(host.as_str());
        shapes.entry(literals).or_default().insert(numbers.into_iter().map(|n| [n].into()).collect());
    }
    let mut patterns = Vec::new();
    for (literals, mut blocks) in shapes {
        for field in (0..literals.len() - 1).rev() {
            blocks = merge_along(blocks, field);
        }
        for block in blocks {
            let mut pattern = literals[0].to_owned();
            for (numbers, literal) in block.iter().zip(&literals[1..]) {
                pattern += &ranges(numbers);
                pattern += literal;
            }
            patterns.push(pattern);
        }
    }
    patterns.join(",")
}

/// A name's numbers, and the text around them. Digits that overflow stay text.
fn fields(name: &str) -> (Vec<&str>, Vec<Number>) {
    let (mut literals, mut numbers) = (Vec::new(), Vec::new());
    let (mut literal_start, mut position) = (0, 0);
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let end = position + run.len();
        if let Ok(value) = name[position..end].parse() {
            literals.push(&name[literal_start..position]);
            numbers.push(Number { value, digits: run.len() });
            literal_start = end;
        }
        position = end;
    }
    literals.push(&name[literal_start..]);
    (literals, numbers)
}

/// Joins blocks that differ in one field only.
fn merge_along(blocks: BTreeSet<Block>, field: usize) -> BTreeSet<Block> {
    let mut by_rest: BTreeMap<Block, BTreeSet<Number>> = BTreeMap::new();
    for mut block in blocks {
        let numbers = std::mem::take(&mut block[field]);
        by_rest.entry(block).or_default().extend(numbers);
    }
    let joined = by_rest.into_iter().map(|(mut block, numbers)| {
        block[field] = numbers;
        block
    });
    joined.collect()
}

fn ranges(numbers: &BTreeSet<Number>) -> String {
    let written = |number: Number| format!("{:01$}", number.value, number.digits);
    let mut runs: Vec<(Number, Number)> = Vec::new();
    for &number in numbers {
        let natural_digits = number.value.checked_ilog10().map_or(1, |log| log as usize + 1);
        match runs.last_mut() {
            Some((first, last))
                if number.value - last.value == 1 && number.digits == natural_digits.max(first.digits) =>
            {
                *last = number;
            }
            _ => runs.push((number, number)),
        }
    }
    let show = |&(first, last): &(Number, Number)| {
        if first == last { written(first) } else { format!("{}-{}", written(first), written(last)) }
    };
    let list = runs.iter().map(show).collect::<Vec<_>>().join(",");
    if numbers.len() == 1 { list } else { format!("[{list}]") }
}
