//! The files of NCCL and UCX. A line that does not set one of our variables keeps only its place.

use serde_json::{Value, json};

use super::files::WITHHELD;
use crate::health::libraries::VARIABLES;
use crate::settings::ini;
pub(crate) use crate::settings::{NCCL_PATH as NCCL, UCX_PATH as UCX};

const REMARK: &str = "#\n";

pub fn nccl(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines
        .map(|line| assignment(line).unwrap_or(REMARK.into()))
        .collect()
}

/// Each entry that depends on a filter gets a section of its own, and so does each after it.
pub fn ucx(text: &str) -> String {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut kept = vec![REMARK.to_owned(); lines.len()];
    let mut has_sections = false;
    let bytes = Vec::from_iter(lines.iter().map(|line| line.as_bytes().to_vec()));
    for entry in ini::entries(&bytes, is_ours) {
        let as_written = assignment(lines[entry.line]).filter(|it| it.starts_with(&entry.name));
        let line = as_written
            .unwrap_or_else(|| format!("{}={}\n", entry.name, kept_of(&entry.name, &entry.value)));
        has_sections |= entry.filter.is_some();
        kept[entry.line] = match has_sections {
            true => format!(
                "[{}]\n{}\n{line}",
                entry.line,
                entry.filter.unwrap_or_default()
            ),
            false => line,
        };
    }
    kept.concat()
}

/// A line as a snapshot has it, without the section that it stood in.
pub fn recorded_line(json: &str) -> String {
    let recorded: Value = serde_json::from_str(json).unwrap_or_default();
    let line = recorded[1].as_str().and_then(assignment);
    json!([recorded[0].as_u64(), line.as_deref().unwrap_or(REMARK)]).to_string()
}

fn assignment(line: &str) -> Option<String> {
    let content = line.trim_end_matches(['\r', '\n']);
    let (name, text) = content.split_once('=')?;
    let ending = &line[content.len()..];
    is_ours(name.trim()).then(|| format!("{name}={}{ending}", kept_of(name.trim(), text)))
}

fn is_ours(name: &str) -> bool {
    VARIABLES.contains(&name)
}

/// A list of devices or subnets stays too. Its addresses are replaced with all others.
fn kept_of(name: &str, text: &str) -> String {
    let is_list = text
        .trim()
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_.:/,^=-".contains(c));
    let is_number = ["GID_INDEX", "_TC", "_CLASS"]
        .iter()
        .any(|end| name.ends_with(end));
    match is_list && !is_number {
        true => text.into(),
        false => value(text),
    }
}

/// A number stays, and a remark after it goes.
pub fn value(text: &str) -> String {
    let is_plain = |word: &str| {
        let word = word.trim().trim_matches(['"', '\'']);
        let is_number = word
            .chars()
            .all(|c| c.is_ascii_hexdigit() || "+-x".contains(c));
        word.len() <= 4 && is_number || ["auto", "unset"].contains(&&*word.to_lowercase())
    };
    // So a snapshot tells of a value that depends on a filter.
    if let Some((general, rest)) = text.split_once(", or ")
        && let Some((other, filter)) = rest.split_once(" where ")
        && ini::FILTERS.iter().any(|name| filter.starts_with(name))
    {
        return format!("{}, or {} where {filter}", value(general), value(other));
    }
    match text.find(['#', ';']) {
        _ if is_plain(text) => text.into(),
        Some(remark) if is_plain(&text[..remark]) => format!("{} {WITHHELD}", &text[..=remark]),
        _ => WITHHELD.into(),
    }
}
