//! A sortable table. A long one has its first rows in the page, and all of them as JSON for the script.

use fleetramp_model::finding::Status;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{one_line, shortened};
use maud::{Markup, PreEscaped, html};

use super::page;
use crate::tables::{Table, is_figure};

const ALL_ROWS_UP_TO: usize = 32;
const FIRST_ROWS: usize = 16;
const MOST_IN_A_CELL: usize = 300;

/// What is put before the cells of the columns `Node` and `Run`, to make links of them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Links<'a> {
    pub node: Option<&'a str>,
    pub run: Option<&'a str>,
}

/// To a node's evidence in the same page.
pub(crate) const EVIDENCE: &str = "#node=";

struct Column<'a> {
    place: usize,
    name: &'a str,
    link: Option<&'a str>,
    is_figure: bool,
}

pub(crate) fn plain(table: &Table) -> Markup {
    linked(table, Links::default())
}

/// Its rows are also shown in the evidence of the node that they start with.
pub(crate) fn of_nodes(table: &Table) -> Markup {
    linked(table, Links { node: Some(EVIDENCE), run: None })
}

/// Nothing for a table without rows. A column with nothing in it is left out.
pub(crate) fn linked(table: &Table, links: Links) -> Markup {
    if table.rows.is_empty() {
        return html! {};
    }
    let column = |(place, &name): (usize, &&'static str)| {
        let mut cells = table
            .rows
            .iter()
            .map(|row| row[place].as_str())
            .filter(|cell| !["", "-"].contains(cell))
            .peekable();
        cells.peek()?;
        let link = match name {
            "Node" => links.node,
            "Run" => links.run,
            _ => None,
        };
        Some(Column { place, name, link, is_figure: link.is_none() && cells.all(is_figure) })
    };
    let columns: Vec<_> = table.header.iter().enumerate().filter_map(column).collect();
    let cells = |row: &Vec<String>| {
        columns.iter().map(|column| shortened(&one_line(&row[column.place]), MOST_IN_A_CELL)).collect()
    };
    let rows: Vec<Vec<String>> = table.rows.iter().map(cells).collect();
    let is_long = rows.len() > ALL_ROWS_UP_TO;
    html! {
        div.table data-of-nodes[links.node == Some(EVIDENCE)] {
            table {
                thead { tr {
                    @for column in &columns {
                        th.figure[column.is_figure] scope="col" data-link=[column.link] { (column.name) }
                    }
                } }
                tbody {
                    @for row in rows.iter().take(if is_long { FIRST_ROWS } else { ALL_ROWS_UP_TO }) {
                        tr { @for (column, text) in columns.iter().zip(row) { (cell(column, text)) } }
                    }
                }
            }
            @if is_long {
                p.note.count { (FIRST_ROWS) " of " (rows.len()) " rows" }
                // With no `<`, nothing in it can end the element.
                script type="application/json" { (PreEscaped(serde_json::Value::from(rows).to_string().replace('<', "\\u003c"))) }
            }
        }
    }
}

/// `tables.js` does the same.
fn cell(column: &Column, text: &str) -> Markup {
    html! {
        td.figure[column.is_figure] {
            @match column.link.filter(|_| text.parse::<NodeName>().is_ok()) {
                Some(start) => a href={ (start) (text) } { (text) },
                None if column.name == "Status" && Status::WORDS.contains(&text) => (page::status(text)),
                None => (text),
            }
        }
    }
}
