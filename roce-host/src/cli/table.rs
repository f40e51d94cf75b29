//! Aligned columns.

use std::fmt::Display;

use anstyle::Style;

use super::output::{BOLD, PLAIN};
use crate::one_line;
pub(crate) use crate::text::group_alike;

/// One cell. Its text is escaped, and stays on one line.
pub struct Cell(Style, String);

pub fn cell(text: impl Display) -> Cell {
    styled(PLAIN, text)
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    Cell(style, one_line(text))
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn with_header(titles: &[&str]) -> Self {
        Self {
            rows: vec![titles.iter().map(|title| styled(BOLD, title)).collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// A row's last cell does not widen its column.
    pub fn render(&self, indent: &str) -> String {
        let mut widths: Vec<usize> = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, Cell(_, text)) in widths.iter_mut().zip(&row[..row.len().saturating_sub(1)])
            {
                *width = text.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<Cell>| {
            let cells = row.iter().zip(&widths).map(|(Cell(style, text), width)| {
                let padding = " ".repeat(width.saturating_sub(text.chars().count()));
                if text.is_empty() {
                    padding
                } else {
                    format!("{style}{text}{style:#}{padding}")
                }
            });
            format!("{indent}{}", cells.collect::<Vec<_>>().join("  "))
                .trim_end()
                .to_owned()
                + "\n"
        };
        self.rows.iter().map(line).collect()
    }
}
