//! Several programs may print into one log at once, as under pdsh, or under srun when the tests were built
//! without MPI. Where each line names its source, their runs are kept apart.

use std::collections::HashMap;
use std::io::{self, BufRead};

use super::interleaving::Interleaving;
use super::run::Run;
use super::text::{Kind, Line, Reader};
use crate::prefix::{self, Source};
use crate::text::each_line;

/// The lines of further sources are read as if they had none.
const MOST_SOURCES: usize = 1 << 14;

#[derive(Default)]
struct Stream {
    /// Streams end in the order in which they began.
    number: usize,
    /// It is a host's or a pod's, so what other sources print is not about its run.
    is_named: bool,
    reader: Reader,
    runs: Interleaving,
}

impl Stream {
    fn take(&mut self, line: &Line, on_run: &mut impl FnMut(Run)) {
        if let Some(before) =
            self.reader.take(line, self.runs.has_unfinished()).filter(|before| !before.is_blank())
        {
            self.runs.add(before.draft, on_run);
        }
    }

    fn end(mut self, on_run: &mut impl FnMut(Run)) {
        if !self.reader.is_blank() {
            self.runs.add(self.reader.draft, on_run);
        }
        self.runs.flush(on_run);
    }
}

#[derive(Default)]
struct Streams {
    /// The key is the source's name or rank, and is empty for lines without one.
    open: HashMap<String, Stream>,
    latest: String,
    begun: usize,
}

pub(super) fn read(input: impl BufRead, mut on_run: impl FnMut(Run)) -> io::Result<()> {
    let mut streams = Streams::default();
    each_line(input, |whole| {
        let (source, text) = prefix::split(whole);
        if !text.is_empty() {
            streams.take(source, &Line::new(whole, &text), &mut on_run);
        }
    })?;
    let mut rest: Vec<_> = streams.open.into_values().collect();
    rest.sort_by_key(|stream| stream.number);
    for stream in rest {
        stream.end(&mut on_run);
    }
    Ok(())
}

impl Streams {
    fn take(&mut self, source: Source, line: &Line, on_run: &mut impl FnMut(Run)) {
        let (label, is_named) = match source {
            Source::Rank(rank) if self.has_room_for(rank) => (rank, false),
            Source::Named(name) if self.has_room_for(name) => (name, true),
            Source::Rank(_) | Source::Named(_) | Source::Unknown => ("", false),
        };
        if line.kind == Kind::Cancellation {
            for stream in self.open.values_mut() {
                stream.take(line, on_run);
            }
        } else if let Some(stream) = self.open.get_mut(label) {
            stream.take(line, on_run);
        } else if let Some(stream) = self.stream_of_the_job(line) {
            stream.take(line, on_run);
        } else {
            self.begin(label, is_named, line, on_run);
        }
    }

    fn has_room_for(&self, label: &str) -> bool {
        self.open.len() < MOST_SOURCES || self.open.contains_key(label)
    }

    /// Returns the run that a line is about, if its source has begun none. That source is another rank of a
    /// job, or its launcher.
    fn stream_of_the_job(&mut self, line: &Line) -> Option<&mut Stream> {
        if line.can_start_a_run() {
            return None;
        }
        if self.open.len() == 1 && self.open.values().all(|stream| !stream.is_named) {
            return self.open.values_mut().next();
        }
        if ![Kind::Failure, Kind::Death].contains(&line.kind) {
            return None;
        }
        let words: Vec<_> = line.whole.split([' ', ':', '/', ',']).collect();
        let has_its_host =
            |stream: &&mut Stream| words.iter().any(|&word| stream.reader.draft.hosts.contains_key(word));
        self.open.values_mut().filter(has_its_host).max_by_key(|stream| stream.number)
    }

    fn begin(&mut self, label: &str, is_named: bool, line: &Line, on_run: &mut impl FnMut(Run)) {
        let mut stream = Stream { number: self.begun, is_named, ..Stream::default() };
        stream.take(line, on_run);
        // NCCL may print its version before the run's first line.
        let is_of_a_run = self.open.is_empty() && stream.reader.draft.run.nccl_version.is_some();
        if stream.reader.is_blank() && !line.can_start_a_run() && !is_of_a_run {
            return;
        }
        // Runs that came one after another are passed on in that order.
        if line.can_start_a_run()
            && self.open.get(&self.latest).is_some_and(|latest| latest.reader.is_over() && !latest.is_named)
            && let Some(latest) = self.open.remove(&self.latest)
        {
            latest.end(on_run);
        }
        // A failure starts with its host, which is then no prefix.
        let is_own_word = line.kind == Kind::Failure && self.open.is_empty();
        stream.is_named &= !is_own_word;
        self.latest = if is_own_word { "" } else { label }.into();
        self.open.insert(self.latest.clone(), stream);
        self.begun += 1;
    }
}
