//! The acceptance report, which can be printed and signed, and a ticket for each faulty part.
//!
//! It judges nothing anew. Each finding belongs to one criterion and gives it its verdict, so the worst verdict is
//! the run's status. The figures only decide whether a criterion without findings has passed or was not tested.

mod built_in;
mod criterion;
mod fleet;
mod limits;
mod markup;
mod measure;
mod missed_limits;
mod page;
mod policy;
mod provenance;
mod ticket;
mod ticket_forms;
mod untested;
mod verdicts;

use std::fmt;

use fleetramp_model::measurement::{NamedFigure, named_figures};
use fleetramp_model::result::{RunKind, RunResult};
use sha2::{Digest, Sha256};

use self::ticket::Ticket;

pub const PAGE: &str = "acceptance.html";
pub const TICKETS: &str = "tickets";

/// The SHA-256 of a `result.json`, as `sha256sum` prints it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checksum(String);

impl Checksum {
    /// It takes the file's own bytes, since a result of an earlier release would be written differently now.
    pub fn of(file: &[u8]) -> Self {
        Self(Sha256::digest(file).iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Says why this kind of run has no acceptance report, if it has none.
pub fn why_unsuitable(kind: RunKind) -> Option<&'static str> {
    match kind {
        RunKind::Ramp | RunKind::Locate => None,
        RunKind::Sweep => Some(
            "a sweep has no acceptance report, since it compares settings; give a run of `fleetramp ramp` or \
             `fleetramp locate`",
        ),
        RunKind::Check => Some(
            "a check has no acceptance report, since it only decides whether a job may start; give a run of \
             `fleetramp ramp` or `fleetramp locate`",
        ),
    }
}

pub struct Report<'a> {
    result: &'a RunResult,
    checksum: Checksum,
    /// These are the figures that the user's floors are about.
    figures: Vec<NamedFigure<'a>>,
    tickets: Vec<Ticket>,
}

impl<'a> Report<'a> {
    /// The error is that of [`why_unsuitable`].
    pub fn of(result: &'a RunResult, checksum: Checksum) -> Result<Self, &'static str> {
        if let Some(why) = why_unsuitable(result.kind) {
            return Err(why);
        }
        let figures = if result.plan.limits.floors.is_empty() { Vec::new() } else { named_figures(result) };
        let tickets = ticket::all(result, &missed_limits::parts(result, &figures));
        Ok(Self { result, checksum, figures, tickets })
    }

    pub fn page(&self) -> String {
        page::render(self)
    }

    /// Returns each ticket's path in the run's folder, and its text.
    pub fn tickets(&self) -> impl Iterator<Item = (&str, String)> {
        self.tickets.iter().map(|own| (own.path.as_str(), ticket_forms::text(own, self)))
    }
}

/// Says whether this is a ticket of a run that had not finished. Going on with the run may clear its part.
pub fn is_a_provisional_ticket(text: &str) -> bool {
    text.lines().any(|line| line == ticket_forms::PROVISIONAL)
}
