//! The tables of NVUE and NetQ: a header, a ruler of dashes and rows.
//!
//! A row that lines up with the ruler is cut there, which keeps blank cells in place. Any other
//! row (a value wider than its column, blanks collapsed by a web page) is split at its blanks.

use std::borrow::Cow;

use crate::error::{Invalid, Parsed};
use crate::text::Line;

const MAX_COLUMNS: usize = 64;

/// One table of a command's output.
pub struct Table<'a> {
    /// The line above the row of `=`, or nothing.
    pub title: &'a str,
    /// In lower case. An unnamed column has an empty name.
    pub headers: Vec<String>,
    /// Where each column starts and how wide it is, in characters.
    spans: Vec<(usize, usize)>,
    body: &'a [Line<'a>],
}

/// A row, with one cell for each column.
pub struct Row<'a> {
    pub line: usize,
    pub cells: Vec<Cow<'a, str>>,
    /// Whether the cells were cut at the ruler, so that a blank one is truly blank.
    pub aligned: bool,
    indent: usize,
}

impl Row<'_> {
    /// A cell, unless it is blank or the table lacks the column.
    pub fn cell(&self, column: Option<usize>) -> Option<&str> {
        Some(self.cells.get(column?)?.as_ref()).filter(|cell| !cell.is_empty())
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// Finds the tables. `phrases` are the lower-case headers of two or more words, longest first,
/// which only a list can tell apart once blanks are collapsed.
pub fn tables<'a>(lines: &'a [Line<'a>], phrases: &[&str]) -> Vec<Table<'a>> {
    let mut tables = Vec::new();
    let mut end = lines.len();
    for at in (1..lines.len()).rev() {
        let Some(spans) = ruler(lines[at].text).filter(|_| at < end) else {
            continue;
        };
        let (headers, first) = headers(&lines[..at], &spans, phrases);
        let body = &lines[at + 1..end];
        let next_title = body.iter().position(|line| is_underline(line.text));
        let body = &body[..next_title.map_or(body.len(), |underline| underline.saturating_sub(1))];
        let title = match &lines[..first] {
            [.., title, underline] if is_underline(underline.text) => title.text.trim(),
            _ => "",
        };
        tables.push(Table {
            title,
            headers,
            spans,
            body,
        });
        end = first;
    }
    tables.reverse();
    tables
}

impl<'a> Table<'a> {
    /// The column with this lower-case name, even if the terminal cut its header short.
    pub fn column(&self, name: &str) -> Option<usize> {
        let cut_short = |header: &String| {
            header
                .strip_suffix('…')
                .is_some_and(|start| name.starts_with(start))
        };
        self.headers
            .iter()
            .position(|header| header == name)
            .or_else(|| self.headers.iter().position(cut_short))
    }

    /// Parses a row's cell in the named column, if there is one.
    pub fn parse<T>(
        &self,
        row: &Row,
        name: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        let value = row.cell(self.column(name)).map(parse).transpose();
        value.map_err(|error: Invalid| error.within(name).at(row.line))
    }

    /// The rows, with cells that wrapped onto further lines joined again.
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> {
        self.joined_rows(true)
    }

    /// The rows of an indented key tree, each with its lower-case path such as `link/mtu`.
    pub fn tree(&self) -> impl Iterator<Item = (String, Row<'a>)> {
        const MAX_DEPTH: usize = 16;
        let mut parents: Vec<(usize, String)> = Vec::new();
        self.joined_rows(false).map(move |row| {
            parents.retain(|(indent, _)| *indent < row.indent);
            parents.truncate(MAX_DEPTH);
            parents.push((
                row.indent,
                crate::text::printable(row.cells[0].trim_matches(['[', ']'])).to_lowercase(),
            ));
            (
                parents
                    .iter()
                    .map(|(_, key)| key.as_str())
                    .collect::<Vec<_>>()
                    .join("/"),
                row,
            )
        })
    }

    fn joined_rows(&self, first_column_wraps: bool) -> impl Iterator<Item = Row<'a>> {
        let mut rows = self.body.iter().map(|line| self.cut(line)).peekable();
        std::iter::from_fn(move || {
            let mut row = rows.next()?;
            // One less than the width, because NetQ may wrap there.
            let wraps = first_column_wraps && row.cells[0].len() + 1 >= self.spans[0].1;
            let continues = |next: &Row| {
                let is_name_end =
                    wraps && self.spans[0].1 > 8 && next.filled() * 2 < self.spans.len();
                next.aligned && (next.cells[0].is_empty() || is_name_end)
            };
            while let Some(next) = rows.next_if(continues) {
                for (cell, more) in row
                    .cells
                    .iter_mut()
                    .zip(next.cells)
                    .filter(|(_, more)| !more.is_empty())
                {
                    cell.to_mut().push_str(&more);
                }
            }
            Some(row)
        })
    }

    fn cut(&self, line: &Line<'a>) -> Row<'a> {
        let last = self.spans.len() - 1;
        let values = values(line.text, self.spans.len());
        let mut cells = vec![Cow::Borrowed(""); self.spans.len()];
        let mut aligned = true;
        for (index, value) in values.iter().enumerate() {
            let column = match self
                .spans
                .binary_search_by_key(&value.column, |span| span.0)
            {
                Ok(column) => column,
                Err(0 | 1) if index == 0 => 0,
                Err(_) => {
                    aligned = false;
                    break;
                }
            };
            cells[column] = line.text[value.start..if column == last {
                line.text.len()
            } else {
                value.end
            }]
                .into();
            if column == last {
                break;
            }
        }
        if !aligned {
            cells.fill("".into());
            for (column, value) in values.iter().enumerate() {
                cells[column] = line.text[value.start..if column == last {
                    line.text.len()
                } else {
                    value.end
                }]
                    .into();
            }
        }
        Row {
            line: line.number,
            cells,
            aligned,
            indent: values.first().map_or(0, |value| value.column),
        }
    }
}

/// A run of text: its first character's column and its bytes.
struct Word {
    column: usize,
    start: usize,
    end: usize,
}

fn words(line: &str) -> impl Iterator<Item = Word> {
    let mut chars = line.char_indices().enumerate();
    std::iter::from_fn(move || {
        let (column, (start, _)) = chars.find(|(_, (_, c))| !c.is_whitespace())?;
        let end = chars
            .find(|(_, (_, c))| c.is_whitespace())
            .map_or(line.len(), |(_, (end, _))| end);
        Some(Word { column, start, end })
    })
}

/// The first `most` values of a line. Some hold blanks: `1.43 MB`, `26 -> 3`, `ecn, absolute`.
fn values(line: &str, most: usize) -> Vec<Word> {
    let mut values: Vec<Word> = Vec::with_capacity(most);
    for word in words(line) {
        let text = &line[word.start..word.end];
        let full = values.len() == most;
        match values.last_mut() {
            Some(value)
                if belong_together(
                    &line[value.start..value.end],
                    &line[value.end..word.start],
                    text,
                ) =>
            {
                value.end = word.end;
            }
            _ if full => break,
            _ => values.push(word),
        }
    }
    values
}

fn belong_together(left: &str, gap: &str, right: &str) -> bool {
    let is_unit = || {
        ["b", "bytes", "kb", "mb", "gb", "tb"]
            .iter()
            .any(|unit| right.eq_ignore_ascii_case(unit))
    };
    right == "->"
        || left.ends_with("->")
        || (left.ends_with(',') && gap.chars().count() == 1)
        || (left.ends_with(|c: char| c.is_ascii_digit()) && is_unit())
        || (left.eq_ignore_ascii_case("strict") && right.eq_ignore_ascii_case("priority"))
}

fn is_underline(line: &str) -> bool {
    line.trim().len() > 2 && line.trim().bytes().all(|byte| byte == b'=')
}

fn ruler(line: &str) -> Option<Vec<(usize, usize)>> {
    if !line.contains("--") || !line.chars().all(|c| c == '-' || c.is_whitespace()) {
        return None;
    }
    let spans: Vec<_> = words(line)
        .take(MAX_COLUMNS + 1)
        .map(|word| (word.column, word.end - word.start))
        .collect();
    (2..=MAX_COLUMNS).contains(&spans.len()).then_some(spans)
}

/// The headers above a ruler, and the index of their first line.
fn headers(above: &[Line], spans: &[(usize, usize)], phrases: &[&str]) -> (Vec<String>, usize) {
    let last = above.len() - 1;
    let is_complete = |cells: &[String]| cells[1..].iter().all(|cell| !cell.is_empty());
    let Some(lower) = cut_header(above[last].text, spans) else {
        return (split_header(above[last].text, spans.len(), phrases), last);
    };
    if is_complete(&lower) {
        return (lower, last);
    }
    let upper = last
        .checked_sub(1)
        .and_then(|first| cut_header(above[first].text, spans));
    let Some(upper) = upper.filter(|cells| is_complete(cells)) else {
        return (split_header(above[last].text, spans.len(), phrases), last);
    };
    let join = |(start, rest): (String, String)| {
        let spaced = format!("{start} {rest}");
        if phrases.contains(&spaced.as_str()) {
            spaced
        } else {
            start + &rest
        }
    };
    (upper.into_iter().zip(lower).map(join).collect(), last - 1)
}

/// Cuts a header at the ruler, which it may miss by one character.
fn cut_header(line: &str, spans: &[(usize, usize)]) -> Option<Vec<String>> {
    let mut cells = vec![String::new(); spans.len()];
    for word in words(line) {
        let column = spans.iter().rposition(|span| span.0 <= word.column + 1)?;
        if !cells[column].is_empty() {
            cells[column].push(' ');
        } else if word.column > spans[column].0 + 1 {
            return None;
        }
        cells[column] += &line[word.start..word.end].to_lowercase();
    }
    Some(cells)
}

fn split_header(line: &str, columns: usize, phrases: &[&str]) -> Vec<String> {
    let line = line.to_lowercase();
    let words: Vec<_> = line.split_whitespace().take(MAX_COLUMNS * 4).collect();
    let mut rest = words.as_slice();
    let mut headers = Vec::new();
    while !rest.is_empty() {
        let phrase = phrases
            .iter()
            .map(|phrase| phrase.split(' ').collect::<Vec<_>>())
            .find(|words| rest.starts_with(words));
        let (header, more) = rest.split_at(phrase.map_or(1, |words| words.len()));
        headers.push(header.join(" "));
        rest = more;
    }
    if headers.len() + 1 == columns {
        headers.insert(0, String::new());
    }
    // Naming no column is better than naming the wrong one.
    if headers.len() == columns {
        headers
    } else {
        vec![String::new(); columns]
    }
}
