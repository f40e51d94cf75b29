//! Markdown in which outside text stays text.

use std::fmt::Display;

use crate::one_line;

#[derive(Default)]
pub struct Markdown(pub String);

fn escape(text: impl Display) -> String {
    let characters: Vec<char> = one_line(text).chars().collect();
    let mut escaped = String::new();
    for (at, &c) in characters.iter().enumerate() {
        // Inside a word an underscore means nothing, and most keys have one.
        let is_letter = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
        let is_inner = is_letter(at.wrapping_sub(1)) && is_letter(at + 1);
        if "\\`*[]<>|&~#$".contains(c) || (c == '_' && !is_inner) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

impl Markdown {
    pub fn heading(&mut self, level: usize, text: impl Display) {
        self.0 += &format!("{} {}\n\n", "#".repeat(level), escape(text));
    }

    pub fn paragraph(&mut self, text: impl Display) {
        self.0 += &format!("{}\n\n", escape(text));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = impl Display>) {
        self.lines(items.into_iter().map(|item| format!("- {}", escape(item))));
    }

    /// An indented block, which no text can close.
    pub fn code(&mut self, lines: impl IntoIterator<Item = impl Display>) {
        self.lines(
            lines
                .into_iter()
                .map(|line| format!("    {}", one_line(line))),
        );
    }

    pub fn table(&mut self, header: &[impl Display], rows: impl IntoIterator<Item = Vec<String>>) {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let top = [
            header.iter().map(escape).collect(),
            vec!["---".into(); header.len()],
        ];
        let rows = rows.into_iter().map(|row| row.iter().map(escape).collect());
        self.lines(top.into_iter().chain(rows).map(line));
    }

    fn lines(&mut self, lines: impl Iterator<Item = String>) {
        let block: String = lines.map(|line| line + "\n").collect();
        if !block.is_empty() {
            self.0 += &(block + "\n");
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_is_escaped_and_keys_are_not() {
        assert_eq!(
            super::escape("<b>|_a_ rx_bytes\n\x1b"),
            r"\<b\>\|\_a\_ rx_bytes \\u{1b}"
        );
    }
}
