//! One key and its value, from a file or a command line.

use toml::de::DeValue;

use super::resolve::{ASK, AUTO, ROCE};
use super::{Entry, Layer, Source};
use crate::keys::{DSCP, PRIORITY, TOS};
use crate::settings::{self, Setting};
use crate::{Detail, Kind, Value, text};

/// A value from a command line: TOML if it is that, or else text.
pub(super) fn value(text: &str) -> Value {
    DeValue::parse(text)
        .ok()
        .and_then(|item| convert(item.get_ref()))
        .unwrap_or_else(|| text.into())
}

pub(super) fn convert(item: &DeValue) -> Option<Value> {
    match item {
        DeValue::String(text) => Some(text.as_ref().into()),
        DeValue::Integer(number) => u32::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(Value::Int),
        DeValue::Boolean(on) => Some((*on).into()),
        DeValue::Array(items) => items
            .iter()
            .map(|item| convert(item.get_ref()))
            .collect::<Option<_>>()
            .map(Value::List),
        _ => None,
    }
}

/// Checks one assignment and adds it to a layer.
pub(super) fn insert(
    layer: &mut Layer,
    key: &str,
    value: &Value,
    source: Source,
    origin: &str,
) -> Result<(), Detail> {
    let name = normal(key);
    let refuse = |why: String| Detail::from(why).with_key(&name);
    let (setting, members) = settings::expand(&name).map_err(refuse)?;
    let word = value.text().map(str::to_ascii_lowercase);
    let value = match word.as_deref() {
        Some(word @ ASK) => word.into(),
        Some(word @ ROCE) if setting.kind == Kind::Priorities => word.into(),
        Some(word @ AUTO) if setting.key == PRIORITY.name() => word.into(),
        _ => (setting.kind.accept(value)).ok_or_else(|| refuse(misfit(setting, key, value)))?,
    };
    layer.extend(members.into_iter().map(|key| {
        (
            key,
            Entry {
                value: value.clone(),
                optional: false,
                source,
                origin: origin.into(),
            },
        )
    }));
    Ok(())
}

/// Why a setting does not take a value.
fn misfit(setting: &Setting, key: &str, value: &Value) -> String {
    match value.int() {
        Some(tos @ 64..=255) if setting.key == DSCP.name() => format!(
            "a DSCP is 0 to 63; {tos} looks like a ToS, so write `{TOS} = {tos}` or `{DSCP} = {}`",
            tos >> 2
        ),
        _ => format!(
            "`{}` is not valid for {key}: expected {}",
            text::clip(&value.to_string()),
            setting.kind
        ),
    }
}

/// Letter case does not matter, nor `-` for `_` outside a range of numbers.
pub(super) fn normal(key: &str) -> String {
    let part = |part: &str| {
        if text::parse_range(part).is_some() {
            part.to_owned()
        } else {
            part.replace('-', "_")
        }
    };
    key.to_ascii_lowercase()
        .split('.')
        .map(part)
        .collect::<Vec<_>>()
        .join(".")
}
