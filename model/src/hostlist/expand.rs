use std::ops::RangeInclusive;

use crate::name::{BadName, NodeName};

/// The most hosts that one list may name, ten times the largest fleet that we plan for.
pub const MAX_HOSTS: usize = 100_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("column {column}: {problem}")]
pub struct HostlistError {
    pub column: usize,
    pub problem: Problem,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("this `[` is never closed; add `]`")]
    Unclosed,
    #[error("this `]` has no `[` before it; remove it or add one")]
    Unopened,
    #[error("expected a number or a range, as in gpu[1,4-8]")]
    NotARange,
    #[error("the range {0}-{1} runs backwards; write {1}-{0}")]
    Backwards(u64, u64),
    #[error("the list names more than {MAX_HOSTS} hosts; check its ranges")]
    TooMany,
    #[error(transparent)]
    Name(BadName),
}

/// A problem, and the part of the list where it starts.
type Located<'a> = (&'a str, Problem);

/// Numbers, each padded with zeros to a width.
type Span = (RangeInclusive<u64>, usize);

/// Every host of the list, in order, with repeats.
pub fn expand(list: &str) -> Result<Vec<NodeName>, HostlistError> {
    let mut hosts = Vec::new();
    for pattern in patterns(list) {
        expand_pattern(pattern, &mut hosts).map_err(|(part, problem)| {
            let offset = part.as_ptr().addr() - list.as_ptr().addr();
            HostlistError { column: list[..offset].chars().count() + 1, problem }
        })?;
    }
    Ok(hosts)
}

fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    };
    list.split(separates).filter(|pattern| !pattern.is_empty())
}

fn expand_pattern<'a>(pattern: &'a str, hosts: &mut Vec<NodeName>) -> Result<(), Located<'a>> {
    let mut groups: Vec<(&str, Vec<Span>)> = Vec::new();
    let (mut rest, mut total) = (pattern, 1u64);
    while let Some(open) = rest.find(['[', ']']) {
        let (literal, bracketed) = rest.split_at(open);
        let inside = bracketed.strip_prefix('[').ok_or((bracketed, Problem::Unopened))?;
        let (ranges, tail) = inside.split_once(']').ok_or((bracketed, Problem::Unclosed))?;
        let spans = ranges.split(',').map(span).collect::<Result<Vec<_>, _>>()?;
        let lengths = spans.iter().map(|(range, _)| (range.end() - range.start()).saturating_add(1));
        total = total.saturating_mul(lengths.fold(0, u64::saturating_add));
        groups.push((literal, spans));
        rest = tail;
    }
    if total.saturating_add(hosts.len() as u64) > MAX_HOSTS as u64 {
        return Err((pattern, Problem::TooMany));
    }

    let checked = |name: &str| name.parse::<NodeName>().map_err(|error| (pattern, Problem::Name(error)));
    let mut stems = vec![String::new()];
    for (literal, spans) in groups {
        let mut longer = Vec::new();
        for stem in &stems {
            for (range, width) in &spans {
                for number in range.clone() {
                    let name = format!("{stem}{literal}{number:0width$}");
                    // Checked as it grows, so that an over-long name is refused before it is multiplied.
                    if name.len() > 253 {
                        checked(&name)?;
                    }
                    longer.push(name);
                }
            }
        }
        stems = longer;
    }
    for stem in stems {
        hosts.push(checked(&(stem + rest))?);
    }
    Ok(())
}

fn span(text: &str) -> Result<Span, Located<'_>> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let (low, high) = (low.trim(), high.trim());
    let number = |digits: &str| {
        let plain = digits.len() <= 20 && digits.bytes().all(|b| b.is_ascii_digit());
        digits.parse::<u64>().ok().filter(|_| plain).ok_or((text, Problem::NotARange))
    };
    match (number(low)?, number(high)?) {
        (first, last) if first > last => Err((text, Problem::Backwards(first, last))),
        (first, last) => Ok((first..=last, low.len())),
    }
}
