//! Small helpers for text that people write and read.

use std::io::Read;
use std::path::Path;

use crate::{Detail, Error, Result};

/// Escapes what a terminal would act on, so that outside text stays text. Keeps line breaks.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n') || reorders {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// As [`printable`], with blanks for line breaks, so that outside text cannot pass for another line.
pub fn one_line(text: impl std::fmt::Display) -> String {
    printable(&text.to_string().lines().collect::<Vec<_>>().join(" "))
}

/// Reads a UTF-8 file of at most `limit` bytes. `-` is standard input.
pub fn read_input(path: &Path, limit: usize) -> Result<String> {
    String::from_utf8(read_bytes(path, limit)?).map_err(|error| {
        let why = format!("{}: not UTF-8 text ({error})", path.display());
        Error::invalid(Detail::from(why).with_source(error))
    })
}

/// Reads a file of at most `limit` bytes. `-` is standard input.
pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let invalid = |error| Error::invalid(Detail::caused(path.display(), error));
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(invalid)?)
    };
    let mut bytes = Vec::new();
    (source.take(limit as u64 + 1).read_to_end(&mut bytes)).map_err(invalid)?;
    check_size(&path.display().to_string(), bytes.len(), limit)?;
    Ok(bytes)
}

pub(crate) fn check_size(origin: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::invalid(format!(
            "{origin}: larger than the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok(())
}

/// "; did you mean `x`?" for the candidate nearest to `word`, or nothing.
pub(crate) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let word = &clip(word);
    let likeness = |candidate: &str| {
        let last_part = candidate.rsplit('.').next().unwrap_or(candidate);
        // Two swapped letters leave too little of a short word for the other measure.
        let is_one_slip = word.len() > 2 && strsim::osa_distance(word, candidate) == 1;
        if is_one_slip {
            return 0.95;
        }
        strsim::jaro_winkler(word, candidate).max(strsim::jaro_winkler(word, last_part) - 0.05)
    };
    (candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate)))
    .filter(|(score, _)| *score > 0.78)
    .max_by(|a, b| a.0.total_cmp(&b.0))
    .map(|(_, candidate)| format!("; did you mean `{candidate}`?"))
    .unwrap_or_default()
}

/// The start of a text that may be too long for a message.
pub(crate) fn clip(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Reads `5` or `5-9`.
pub(crate) fn parse_range(text: &str) -> Option<std::ops::RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok()?..=last.parse().ok()?;
    (!range.is_empty()).then_some(range)
}

/// Joins neighbouring numbers that have the same value: `("8-15", value)`.
pub(crate) fn runs<T: PartialEq>(entries: impl IntoIterator<Item = (u32, T)>) -> Vec<(String, T)> {
    let mut runs: Vec<(u32, u32, T)> = Vec::new();
    for (number, value) in entries {
        match runs.last_mut() {
            Some((_, last, same)) if *last + 1 == number && *same == value => *last = number,
            _ => runs.push((number, number, value)),
        }
    }
    let label = |first, last| {
        if first == last {
            format!("{first}")
        } else {
            format!("{first}-{last}")
        }
    };
    runs.into_iter()
        .map(|(first, last, value)| (label(first, last), value))
        .collect()
}

/// Whether a pasted line is a code fence, or a shell prompt with or without a command after it.
pub(crate) fn is_margin(line: &str) -> bool {
    let line = line.trim_start();
    if line.starts_with("```") {
        return true;
    }
    let Some(end) = line.find(['$', '#']) else {
        return false;
    };
    let before = &line[..end];
    line.starts_with('$') || (before.contains('@') && !before.contains('='))
}

pub(crate) fn plural<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!(
        "{count} {noun}{}",
        if count == N::from(1) { "" } else { "s" }
    )
}

/// A list that stays short however many names it has.
pub(crate) fn some_of(names: &[String]) -> String {
    match names {
        [first, second, .., last] if names.len() > 8 => {
            format!("{first}, {second} ... {last} ({} in all)", names.len())
        }
        _ => names.join(", "),
    }
}

/// Groups the names of the items that are equal, in order of first appearance.
pub(crate) fn group_alike<T: PartialEq>(
    items: impl IntoIterator<Item = (String, T)>,
) -> Vec<(Vec<String>, T)> {
    let mut groups: Vec<(Vec<String>, T)> = Vec::new();
    for (name, item) in items {
        match groups.iter_mut().find(|(_, other)| *other == item) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], item)),
        }
    }
    groups
}
