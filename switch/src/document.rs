//! Finds and parses the JSON or YAML in a command's output.
//!
//! The YAML parser's messages quote the input, so only their positions are passed on.

use serde_json::Value;

use crate::budget::Budget;
use crate::error::{Invalid, Parsed};
use crate::text::Line;

const MAX_BYTES: usize = 16 << 20;
/// What a parsed value takes, and what an object takes besides.
const VALUE_BYTES: usize = 96;
const OBJECT_BYTES: usize = 640;

/// Whether a line can be the first of an NVUE configuration in YAML.
pub fn starts_yaml(line: &str) -> bool {
    let line = line.trim_start();
    let key = line.strip_prefix('-').unwrap_or(line).trim_start();
    let is_section = ["header:", "set:", "unset:"]
        .iter()
        .any(|start| key.starts_with(start));
    is_section || ["interface:", "qos:", "system:", "bridge:"].contains(&line)
}

fn starts_json(line: &str) -> bool {
    let mut chars = line.chars().filter(|c| !c.is_whitespace());
    matches!(
        (chars.next(), chars.next()),
        (Some('{'), None | Some('"' | '}')) | (Some('['), None | Some('{' | '['))
    )
}

/// The documents in `lines`, after any title. None, if this is other text.
pub fn parse(lines: &[Line], budget: &mut Budget) -> Parsed<Vec<Value>> {
    let Some(start) = lines
        .iter()
        .position(|line| starts_json(line.text) || starts_yaml(line.text))
    else {
        return Ok(Vec::new());
    };
    let lines = &lines[start..];
    if lines.iter().map(|line| line.text.len()).sum::<usize>() > MAX_BYTES {
        return Err(Invalid::new(format!(
            "JSON or YAML larger than {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let text = lines
        .iter()
        .flat_map(|line| [line.text, "\n"])
        .collect::<String>();
    let invalid = |cause: &str, line: usize| {
        Invalid::new(cause).at(lines[line.clamp(1, lines.len()) - 1].number)
    };
    if !starts_json(lines[0].text) {
        // An alias repeats what it names, so only the parser can count. At most every other node is an object.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_nodes: (budget.left() / (VALUE_BYTES + OBJECT_BYTES / 2)).min(1_000_000),
                max_total_scalar_bytes: budget.left() / 4,
            },
        };
        let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&text, options)
            .map_err(|error: serde_saphyr::Error| {
                let cause = match error.budget_breach() {
                    Some(_) => "YAML nested deeper than 64 levels, or with too many nodes",
                    None => "not valid YAML: look for a tab, a wrapped line or a key given twice",
                };
                invalid(cause, error.location().map_or(1, |at| at.line() as usize))
            })?;
        budget.spend(documents.iter().map(weight).sum())?;
        return Ok(documents);
    }
    let count = |marks: &[char]| text.matches(marks).count();
    budget.spend(count(&[',', '[']) * VALUE_BYTES + count(&['{']) * OBJECT_BYTES)?;
    let mut stream = serde_json::Deserializer::from_str(&text).into_iter();
    let mut documents = Vec::new();
    // Anything but a further document is a footer.
    while text[stream.byte_offset()..]
        .trim_start()
        .starts_with(['{', '['])
        && let Some(document) = stream.next()
    {
        documents.push(document.map_err(|error| {
            // A `Value` accepts every type, so this is one of the fixed syntax messages.
            let message = error.to_string();
            let cause = match message.split(" at line ").next().unwrap_or_default() {
                "recursion limit exceeded" => "JSON nested deeper than 128 levels".into(),
                syntax => format!("not valid JSON at column {}: {syntax}", error.column()),
            };
            invalid(&cause, error.line())
        })?);
    }
    Ok(documents)
}

fn weight(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| key.len() + weight(value));
                OBJECT_BYTES + entries.sum::<usize>()
            }
            Value::Array(items) => items.iter().map(weight).sum(),
            _ => value.as_str().map_or(0, str::len),
        }
}

/// A string, number or boolean as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
