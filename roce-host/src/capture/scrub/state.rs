//! The files of the state directory, and the profiles in them.

use serde_json::Value;

use super::files::WITHHELD;
use super::identities::Identities;
use super::libraries;
use crate::keys::{NCCL_GID_INDEX, NCCL_TOS, UCX_TOS};

pub fn is_ours(name: &str) -> bool {
    name.ends_with(".json") || ["baselines", "journal", "lock"].contains(&name)
}

/// One that is damaged stays so, without its content.
pub fn file(ids: &mut Identities, text: &str) -> String {
    serde_json::from_str(text).map_or(WITHHELD.into(), |json| value(ids, "", json).to_string())
}

/// `key` is the name that it stands under.
fn value(ids: &mut Identities, key: &str, json: Value) -> Value {
    match json {
        Value::String(text) => string(ids, key, &text).into(),
        Value::Array(items) => {
            let mut items: Vec<_> = items
                .into_iter()
                .map(|item| value(ids, key, item))
                .collect();
            // Rules are compared in their sorted order, which their addresses decide.
            let is_rule = |item: &Value| item.as_str().is_some_and(|it| it.starts_with("tclass="));
            if !ids.are_kept() && items.iter().all(is_rule) {
                items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
            }
            items.into()
        }
        Value::Object(fields) => {
            // A step or a leftover names the setting that its values belong to.
            let setting = fields.get("key").and_then(Value::as_str).map(str::to_owned);
            let field = |(name, json): (String, Value)| {
                let is_value = ["old", "new", "wanted", "found"].contains(&&*name);
                let json = value(
                    ids,
                    setting.as_ref().filter(|_| is_value).unwrap_or(&name),
                    json,
                );
                let is_field = name.bytes().all(|c| c.is_ascii_lowercase() || c == b'_');
                (if is_field { name } else { ids.text(&name) }, json)
            };
            fields.into_iter().map(field).collect()
        }
        other => other,
    }
}

fn string(ids: &mut Identities, key: &str, text: &str) -> String {
    let is_library = |key: &str| {
        [NCCL_TOS, NCCL_GID_INDEX, UCX_TOS]
            .iter()
            .any(|it| it.name() == key)
    };
    match key {
        "hostname" => ids.name("host", text),
        "who" if !ids.are_kept() => "someone".into(),
        "toml" => profile(ids, text),
        "firmware" | "hash" | "model" | "time" | "taken" => text.into(),
        _ if is_library(key) => libraries::value(text),
        _ if key.ends_with(".lines") => libraries::recorded_line(text),
        // A path can name a person, as under /home.
        "source" if !ids.are_kept() && text != crate::BAKED => {
            ids.text(text.rsplit('/').next().unwrap_or_default())
        }
        _ => ids.text(text),
    }
}

/// Remarks can name any host or person, so they go with the identities.
pub fn profile(ids: &mut Identities, toml: &str) -> String {
    if ids.are_kept() {
        return toml.into();
    }
    let without_remark = |line: &str| {
        let mut quote = None;
        let remark = line.find(|c| {
            quote = match quote {
                None if c == '"' || c == '\'' => Some(c),
                Some(open) if open == c => None,
                _ => quote,
            };
            c == '#' && quote.is_none()
        });
        remark.map_or(line.into(), |at| format!("{}\n", &line[..at]))
    };
    ids.text(&String::from_iter(
        toml.split_inclusive('\n').map(without_remark),
    ))
}
