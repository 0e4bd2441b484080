//! The errors and the wear of a GPU's memories.

use fleetramp_model::finding::{Code, Status};
use fleetramp_model::telemetry::Counter;

use super::{Examination, Symptom, described};

/// This is DCGM's `DCGM_LIMIT_MAX_RETIRED_PAGES`. The card has no room to retire many more.
const TOO_MANY_RETIRED_PAGES: u64 = 63;
/// In SuperBench's fleet, most nodes with more remapped rows than this had become slower.
const MOST_REMAPPED_ROWS: u64 = 10;

impl Examination<'_> {
    pub(super) fn of_memory(&self) -> Vec<Symptom> {
        let condition = self.condition;
        let when = |holds: bool, what: &str| holds.then(|| what.to_owned());
        let has_old_error =
            self.total(Counter::EccUncorrected) > 0 && self.telemetry.grown(Counter::EccUncorrected) == 0;
        let has_unmapped_row = self.total(Counter::RowRemapFailed) > 0;
        let has_pending_row = self.total(Counter::RowRemapPending) > 0;
        let rows = self
            .total(Counter::RowsRemappedCorrected)
            .saturating_add(self.total(Counter::RowsRemappedUncorrected));
        let pages = condition.retired_pages.filter(|&pages| pages >= TOO_MANY_RETIRED_PAGES);
        // No job should start on a GPU that waits for a reset, however long ago the error was.
        let until_reset = if self.gates_a_job { Status::Fail } else { Status::Warn };
        described([
            (
                Status::Fail,
                Code::EccUncorrected,
                self.errors(Counter::EccUncorrected, 1, "uncorrected ECC error"),
            ),
            (
                Status::Fail,
                Code::RowRemapping,
                when(has_unmapped_row, "has a bad row of memory that it could not remap"),
            ),
            (
                Status::Fail,
                Code::SramErrors,
                when(
                    condition.is_over_sram_threshold,
                    "has passed NVIDIA's threshold of uncorrected SRAM errors; ask its vendor for a replacement",
                ),
            ),
            (
                Status::Fail,
                Code::WornMemory,
                when(condition.has_unrepairable_memory, "reports that its memory is beyond repair"),
            ),
            (
                Status::Fail,
                Code::WornMemory,
                pages.map(|pages| format!("has retired {pages} pages of memory")),
            ),
            (
                until_reset,
                Code::EccUncorrected,
                when(has_old_error, "had an uncorrected ECC error before this run, and needs a reset"),
            ),
            (
                until_reset,
                Code::RowRemapping,
                when(has_pending_row, "needs a reset to remap a bad row of memory"),
            ),
            (
                until_reset,
                Code::RowRemapping,
                when(condition.is_retirement_pending, "needs a reset to retire a bad page of memory"),
            ),
            (Status::Warn, Code::EccCorrected, self.errors(Counter::EccCorrected, 1, "corrected ECC error")),
            (
                Status::Warn,
                Code::WornMemory,
                (rows > MOST_REMAPPED_ROWS)
                    .then(|| format!("has remapped {rows} rows of memory in its life")),
            ),
            (
                Status::Warn,
                Code::InforomCorrupt,
                when(
                    condition.is_inforom_corrupt,
                    "has a corrupt infoROM, so its counts of errors may be wrong",
                ),
            ),
        ])
    }
}
