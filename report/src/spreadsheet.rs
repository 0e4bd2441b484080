//! Outside text as a cell of a CSV file.
//!
//! Such text is always quoted, and a figure or an empty cell never is. The `csv` crate cannot choose by
//! column. It would either leave `x;=1+1` bare, which a spreadsheet that also splits at semicolons takes for
//! a formula, or write a missing figure as `""`, which a database takes for text.

use fleetramp_model::text::{one_line, shortened};

/// A spreadsheet's cell holds 32,767 characters.
const MOST_IN_A_CELL: usize = 32_000;

/// Quotes the text, and marks it if a spreadsheet would take it for a formula.
pub(crate) fn text_cell(text: &str) -> String {
    let text = shortened(&one_line(text), MOST_IN_A_CELL);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['=', '+', '-', '@']) && !is_number;
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_a_spreadsheet() {
        let cells = ["=A1", "-1", "-x\"\ny", "\x1b=A1", "-inf"].map(text_cell);
        assert_eq!(cells, ["\"'=A1\"", "\"-1\"", "\"'-x\"\" y\"", "\"'=A1\"", "\"'-inf\""]);
    }
}
