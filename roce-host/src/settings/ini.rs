//! `ucx.conf` as UCX reads it: INI, in which a filter makes the rest of its section conditional.

const BOM: &str = "\u{feff}";
pub const FILTERS: [&str; 3] = ["CPU vendor", "CPU model", "Product name"];

/// A line that gives a name a value.
pub struct Entry {
    pub line: usize,
    pub name: String,
    pub value: String,
    /// The last filter above it in its section.
    pub filter: Option<String>,
}

/// A line without its ending, unless it is blank or a comment.
fn content(line: usize, bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text
        .strip_prefix(BOM)
        .filter(|_| line == 0)
        .unwrap_or(&text);
    let first = text.trim_ascii_start().chars().next()?;
    (!"#;".contains(first)).then(|| text.trim_ascii_end().to_owned())
}

fn is_indented(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_whitespace())
}

fn without_comment(text: &str) -> &str {
    let is_blank = |c: char| c.is_ascii_whitespace();
    let mut semicolons = text.match_indices(';').map(|(at, _)| &text[..at]);
    semicolons
        .find(|before| before.ends_with(is_blank))
        .unwrap_or(text)
}

/// The entries of the names that are picked.
pub fn entries(lines: &[Vec<u8>], picks: impl Fn(&str) -> bool) -> Vec<Entry> {
    let mut entries = Vec::new();
    let (mut section, mut name, mut filter) = (String::new(), String::new(), None);
    // UCX learns of a section only through its entries, so a repeated one keeps its filter.
    let mut last_section = String::new();
    for (line, bytes) in lines.iter().enumerate() {
        let Some(text) = content(line, bytes) else {
            continue;
        };
        let value = if is_indented(&text) && !name.is_empty() {
            // It gives the name above another value.
            &text
        } else if let Some(header) = text.trim_ascii_start().strip_prefix('[') {
            if let Some((title, _)) = header.split_once(']') {
                (section, name) = (title.to_owned(), String::new());
            }
            continue;
        } else if let Some((left, right)) = without_comment(&text).split_once(['=', ':']) {
            name = left.trim_ascii().to_owned();
            right
        } else {
            continue;
        };
        let value = value.trim_ascii().to_owned();
        if last_section != section {
            (last_section, filter) = (section.clone(), None);
        }
        if FILTERS.contains(&&*name) {
            filter = Some(format!("{name}={value}"));
        } else if picks(&name) {
            let (name, filter) = (name.clone(), filter.clone());
            entries.push(Entry {
                line,
                name,
                value,
                filter,
            });
        }
    }
    entries
}

/// What has to stay at the start of a line that is replaced.
pub fn prefix(line: &[u8]) -> &'static [u8] {
    if line.starts_with(BOM.as_bytes()) {
        BOM.as_bytes()
    } else {
        &[]
    }
}

/// The highest place at which a new entry displaces no byte-order mark, and no line continues it.
pub fn top(lines: &[Vec<u8>]) -> usize {
    let skipped = usize::from(lines.first().is_some_and(|line| !prefix(line).is_empty()));
    let all = lines.iter().enumerate().skip(skipped);
    let mut all = all.filter_map(|(line, bytes)| Some((line, content(line, bytes)?)));
    if all.next().is_none_or(|(_, text)| !is_indented(&text)) {
        return skipped;
    }
    (all.find(|(_, text)| !is_indented(text))).map_or(lines.len(), |(line, _)| line)
}

/// The lines that start sections, each with its text.
pub fn headers(lines: &[Vec<u8>]) -> impl Iterator<Item = (usize, String)> {
    let header = |(line, bytes): (usize, &Vec<u8>)| {
        let text = bytes[prefix(bytes).len()..].trim_ascii();
        (text.starts_with(b"[")).then(|| (line, String::from_utf8_lossy(text).into_owned()))
    };
    lines.iter().enumerate().filter_map(header)
}
