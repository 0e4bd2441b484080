//! The rows of one run's table, which may be broken by debug output, or cut down by whoever pasted them.

use super::run::{Draft, Row};
use crate::text::figure;

/// These are the columns before the figures, of which older versions have only the first three or four.
const LEADING_COLUMNS: [&str; 5] = ["size", "count", "type", "redop", "root"];
const FIGURES: [&str; 4] = ["time", "algbw", "busbw", "#wrong"];

#[derive(Default)]
pub(super) struct Table {
    columns: Vec<String>,
    /// Up to 2018 the times were in milliseconds.
    is_in_milliseconds: bool,
    /// This is the start of a row whose rest has not come.
    fragment: String,
}

/// A row starts with two numbers and a type.
fn starts_a_row(words: &[&str]) -> bool {
    words.get(2).is_some_and(|word| figure(word).is_none() && *word != "N/A")
}

impl Table {
    /// Says whether a comment's words are a table's heading.
    pub(super) fn is_heading(words: &[&str]) -> bool {
        matches!(words, ["size", "count", "type", ..] | ["bytes", "N", "type", ..])
    }

    pub(super) fn with_heading(words: &[&str]) -> Self {
        let name = |&word: &&str| if word == "res" { "error".into() } else { word.into() };
        let mut columns: Vec<String> = words.iter().map(name).collect();
        let last = columns.iter().rposition(|name| name == "#wrong" || name == "error");
        columns.truncate(last.map_or(usize::MAX, |last| last + 1));
        Self { columns, is_in_milliseconds: words.first() == Some(&"bytes"), fragment: String::new() }
    }

    /// Returns the table that a row without a heading belongs to, provided that its figures leave no doubt:
    /// both algbw must be its size over its time in microseconds.
    pub(super) fn for_row(words: &[&str]) -> Option<Self> {
        let leading = words.len().checked_sub(2 * FIGURES.len()).filter(|count| (3..=5).contains(count))?;
        let (size, _count): (u64, u64) = (words[0].parse().ok()?, words[1].parse().ok()?);
        for figures in words[leading..].chunks(FIGURES.len()) {
            let expected = size as f64 / figure(figures[0])? / 1e3;
            let is_a_count = figures[3] == "N/A" || figures[3].parse::<u64>().is_ok();
            let fits = (figure(figures[1])? - expected).abs() <= 0.0051 + 0.01 * expected;
            if !fits || !starts_a_row(words) || !(is_a_count || figures[3].contains('e')) {
                return None;
            }
        }
        // Old versions print the largest error, as in 2e-07, in place of a count.
        let check = if words[words.len() - 1].contains('e') { "error" } else { "#wrong" };
        let figures = [FIGURES[0], FIGURES[1], FIGURES[2], check];
        let mut names = [&LEADING_COLUMNS[..leading], &figures, &figures].concat();
        if leading == 4 {
            names[3] = "redop or root";
        }
        Some(Self::with_heading(&names))
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.columns.is_empty()
    }

    /// `before` is what precedes NCCL's own words. It ends with `HOST:PID:TID [DEVICE]`, and that host's name
    /// is run together with the row's last word.
    pub(super) fn take_debug_output(&mut self, draft: &mut Draft, before: &str) {
        let words: Vec<_> = before.split_whitespace().collect();
        let glued = words.iter().position(|word| word.matches(':').count() >= 2);
        let Some(glued) = glued.filter(|&at| at > 0 && figure(words[0]).is_some()) else { return };
        let with_host = words[glued].split(':').next().unwrap_or_default();
        let splits = with_host.char_indices().map(|(at, _)| with_host.split_at(at));
        let own = match splits.into_iter().find(|(_, host)| draft.hosts.contains_key(*host)) {
            Some((own, _)) => own,
            // The root is not used, so the digits of a host's name do no harm in it.
            None if glued < LEADING_COLUMNS.len() && starts_a_row(&words) => with_host
                .split(|c: char| !c.is_ascii_digit() && c != '-')
                .next()
                .filter(|own| !own.is_empty())
                .unwrap_or("?"),
            None => "?",
        };
        let whole: Vec<_> = words[..glued].iter().copied().chain((!own.is_empty()).then_some(own)).collect();
        self.take_figures(draft, &whole);
    }

    pub(super) fn take_figures(&mut self, draft: &mut Draft, words: &[&str]) {
        if starts_a_row(words) {
            self.end_row(draft);
        }
        let start = std::mem::take(&mut self.fragment);
        let words: Vec<_> = start.split_whitespace().chain(words.iter().copied()).collect();
        if starts_a_row(&words)
            && self.take_row(draft, &words, self.columns.len()).is_none()
            && words.len() < self.columns.len()
        {
            self.fragment = words.join(" ");
        }
    }

    /// The table goes on or ends, so a row that has only its out-of-place columns was not cut off.
    pub(super) fn end_row(&mut self, draft: &mut Draft) {
        let fragment = std::mem::take(&mut self.fragment);
        if let (false, Some(busbw)) = (fragment.is_empty(), self.busbw_column()) {
            // The column after busbw shows that none of its digits is missing.
            self.take_row(draft, &fragment.split_whitespace().collect::<Vec<_>>(), busbw + 2);
        }
    }

    fn busbw_column(&self) -> Option<usize> {
        self.columns.iter().position(|name| name == "busbw").filter(|&at| at > 4)
    }

    fn take_row(&self, draft: &mut Draft, words: &[&str], least_columns: usize) -> Option<()> {
        let busbw = self.busbw_column()?;
        // Some versions leave `redop` blank where a collective has none.
        let is_short = self.columns.iter().any(|name| name == "redop")
            && words.get(3).is_some_and(|word| word.parse::<f64>().is_ok());
        let at = |column: usize| words.get(column - usize::from(is_short)).copied();
        // Wrong data counts even in a row that was cut short.
        for (name, cell) in
            (0..).zip(&self.columns).skip(busbw).filter_map(|(column, name)| Some((name, at(column)?)))
        {
            // Old versions print the largest error in place of a count, and RCCL's mark one that is too large.
            if name == "#wrong" || name == "error" {
                draft.has_checked_data |= figure(cell).is_some();
                draft.run.wrong |= cell.strip_suffix('*').and_then(figure).is_some()
                    || (name == "#wrong" && figure(cell).is_some_and(|count| count > 0.0));
            }
        }
        at(least_columns - 1)?;
        let [time, algbw, busbw_gb] = [busbw - 2, busbw - 1, busbw].map(|column| figure(at(column)?));
        let time_us = time? * if self.is_in_milliseconds { 1e3 } else { 1.0 };
        let row = Row::new(words[0].parse().ok()?, [time_us, algbw?, busbw_gb?]);
        draft.add_row(row, &words[2..busbw - 2 - usize::from(is_short)].join(" "));
        Some(())
    }
}
