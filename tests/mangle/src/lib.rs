//! Seeded damage to sample inputs. Random text rarely gets past a reader's first line, and a damaged sample does.
//!
//! `MANGLE_SEED` and `MANGLE_TIMES` choose other cases, and multiply their number.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const NUMBERS: [&str; 14] = [
    "0",
    "-1",
    "1",
    "255",
    "65536",
    "4294967295",
    "4294967296",
    "18446744073709551615",
    "99999999999999999999999",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "0x",
];
const PIECES: [&str; 24] = [
    "", " ", "\n", "\r", "\t", "\0", "é", "広", "\u{feff}", "\x1b[", "\"", "'", "\\", "[", "]", "{", "}",
    "(", ")", ",", ":", "=", "#", "-",
];

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or(usual)
}

/// Calls `read` with each sample, and then with `cases` damaged ones. If it panics, the input is named.
#[track_caller]
pub fn each(samples: &[&str], cases: u64, mut read: impl FnMut(&str)) {
    let mut rng = Rng::with_seed(setting("MANGLE_SEED", 1));
    let damaged = (0..cases * setting("MANGLE_TIMES", 1))
        .map(|case| damage(samples[case as usize % samples.len()], &mut rng));
    for input in samples.iter().map(ToString::to_string).chain(damaged) {
        let shown =
            |input: &str| if input.len() < 4096 { format!("{input:?}") } else { "a long input".into() };
        assert!(catch_unwind(AssertUnwindSafe(|| read(&input))).is_ok(), "it panicked on {}", shown(&input));
    }
}

fn damage(sample: &str, rng: &mut Rng) -> String {
    // Runs of letters and digits, and each other character alone.
    let characters: Vec<_> = sample.chars().collect();
    let is_inside = |character: &char| character.is_alphanumeric() || "._".contains(*character);
    let mut words: Vec<String> =
        characters.chunk_by(|a, b| is_inside(a) && is_inside(b)).map(String::from_iter).collect();
    for _ in 0..rng.usize(1..4) {
        if words.is_empty() {
            break;
        }
        let (place, other) = (rng.usize(..words.len()), rng.usize(..words.len()));
        let end = (place + rng.usize(1..40)).min(words.len());
        let number =
            words[place..].iter().position(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        match (rng.u8(..10), number) {
            (0..=3, Some(further)) => words[place + further] = NUMBERS[rng.usize(..NUMBERS.len())].into(),
            (4, _) => words.truncate(place),
            (5, _) => drop(words.drain(place..end)),
            (6, _) => drop(words.splice(other..other, words[place..end].to_vec())),
            (7, _) => words.swap(place, other),
            (8, _) => words[place] = PIECES[rng.usize(..PIECES.len())].into(),
            _ => words[place] += PIECES[rng.usize(..PIECES.len())],
        }
    }
    words.concat()
}
