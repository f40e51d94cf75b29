//! The value of a setting, and the kinds of value that settings take.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// A setting's value, as it stands in a profile or in JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A number.
    Int(u32),
    /// On or off.
    Bool(bool),
    /// One of a few words, or a line of text.
    Text(String),
    /// Priorities, or one value for each priority, class or buffer.
    List(Vec<Value>),
    /// Known to have no value, which is not the same as 0.
    Unset,
}

/// Values by key.
pub type Values = BTreeMap<String, Value>;

impl Value {
    /// The priorities whose bits are set.
    pub fn from_mask(mask: u8) -> Self {
        (0..8)
            .filter(|bit| mask & (1 << bit) != 0)
            .collect::<Vec<u32>>()
            .into()
    }

    /// A list of priorities as a bit mask.
    pub fn mask(&self) -> u8 {
        self.ints()
            .filter(|&bit| bit < 8)
            .fold(0, |mask, bit| mask | (1 << bit))
    }

    /// The number, or 0 and 1 for off and on.
    pub fn int(&self) -> Option<u32> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Bool(on) => Some(u32::from(*on)),
            _ => None,
        }
    }

    /// The text, if it is text.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The items of a list; none for any other value.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The numbers in a list.
    pub fn ints(&self) -> impl Iterator<Item = u32> + '_ {
        self.items().iter().filter_map(Self::int)
    }

    /// A list of one number for each priority, class or buffer.
    pub(crate) fn eight(&self) -> [u32; 8] {
        std::array::from_fn(|i| self.items().get(i).and_then(Self::int).unwrap_or(0))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => write!(f, "{number}"),
            Self::Bool(on) => f.write_str(if *on { "on" } else { "off" }),
            Self::Text(text) => f.write_str(text),
            Self::List(items) if items.is_empty() => f.write_str("none"),
            Self::List(items) => f.write_str(
                &items
                    .iter()
                    .map(Self::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
            ),
            Self::Unset => f.write_str("unset"),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
value_from!(u32 => Int, u8 => Int, bool => Bool, &str => Text, String => Text);

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

/// The type and limits of a setting.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kind {
    /// On or off.
    Bool,
    /// A number between two limits, both included.
    Int(u32, u32),
    /// A number up to this limit, or `"unset"`.
    Optional(u32),
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A set of priorities.
    Priorities,
    /// One value for each of the eight priorities, classes or buffers.
    Eight(&'static Kind),
    /// An Ethernet speed, in Gbit/s.
    Speed,
    /// One line of text.
    Line,
    /// Any number of lines.
    Lines,
}

impl Kind {
    /// Checks a value as a person wrote it, and gives it in its one canonical form.
    pub fn accept(&self, value: &Value) -> Option<Value> {
        let word = value.text().map(|text| text.trim().to_ascii_lowercase());
        let word = word.as_deref();
        match self {
            Self::Bool => match (word, value.int()) {
                (Some("on" | "true" | "yes" | "enabled" | "1"), _) | (_, Some(1)) => {
                    Some(true.into())
                }
                (Some("off" | "false" | "no" | "disabled" | "0"), _) | (_, Some(0)) => {
                    Some(false.into())
                }
                _ => None,
            },
            Self::Int(min, max) => {
                let number = match value {
                    Value::Int(number) => *number,
                    _ => word?.parse().ok()?,
                };
                (*min..=*max).contains(&number).then_some(number.into())
            }
            Self::Optional(_) if word == Some("unset") || *value == Value::Unset => {
                Some(Value::Unset)
            }
            Self::Optional(max) => Self::Int(0, *max).accept(value),
            Self::Choice(words) => {
                let spoken = value.to_string().trim().to_ascii_lowercase();
                // `pause = true` means both directions.
                let spoken = if spoken == "on" && words.contains(&"off") {
                    "both"
                } else {
                    &spoken
                };
                words.contains(&spoken).then(|| spoken.into())
            }
            Self::Priorities => priorities(value, word).map(Value::from_mask),
            Self::Eight(kind) => {
                let items: Option<Vec<_>> =
                    split(value).iter().map(|item| kind.accept(item)).collect();
                items.filter(|items| items.len() == 8).map(Value::List)
            }
            Self::Speed => speed(&value.to_string().to_ascii_lowercase()).map(Value::Int),
            Self::Line => value
                .text()
                .filter(|text| !text.contains('\n'))
                .map(Into::into),
            Self::Lines if word == Some("none") => Some(Value::List(Vec::new())),
            Self::Lines => match value {
                Value::List(items) => items
                    .iter()
                    .map(|item| Self::Line.accept(item))
                    .collect::<Option<_>>()
                    .map(Value::List),
                _ => Self::Line.accept(value).map(|line| Value::List(vec![line])),
            },
        }
    }
}

/// What the kind accepts, in words that follow "expected".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Int(0, u32::MAX) => f.write_str("a whole number"),
            Self::Int(min, max) => write!(f, "{min} to {max}"),
            Self::Optional(max) => write!(f, "0 to {max} or \"unset\""),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::Priorities => {
                f.write_str("priorities 0 to 7, such as [3], [] or \"0,0,0,1,0,0,0,0\"")
            }
            Self::Eight(kind) => write!(f, "8 values, each {kind}"),
            Self::Speed => f.write_str("a speed in Gbit/s, such as 400 or \"400G\""),
            Self::Line => f.write_str("a line of text"),
            Self::Lines => f.write_str("a list of strings"),
        }
    }
}

/// A list's items, also when it is written `a,b,c`.
fn split(value: &Value) -> Vec<Value> {
    match value {
        Value::List(items) => items.clone(),
        Value::Text(text) => text
            .trim_matches(['[', ']'])
            .split(',')
            .map(|item| item.trim().into())
            .collect(),
        single => vec![single.clone()],
    }
}

/// No speed in Gbit/s is another's in Mbit/s, so a number may be either.
fn speed(text: &str) -> Option<u32> {
    const GBPS: [u32; 11] = [1, 10, 25, 40, 50, 56, 100, 200, 400, 800, 1600];
    let unit = text.trim().trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u32 = text.trim().strip_suffix(unit)?.parse().ok()?;
    let factors: &[u32] = match unit.trim() {
        "" => &[1, 1000],
        "g" | "gb" | "gbe" | "gbps" | "gb/s" | "gbit/s" => &[1],
        "m" | "mbps" | "mb/s" | "mbit/s" => &[1000],
        _ => &[],
    };
    (GBPS.into_iter()).find(|gbps| factors.iter().any(|factor| gbps * factor == number))
}

fn priorities(value: &Value, word: Option<&str>) -> Option<u8> {
    match word {
        Some("none" | "off") => return Some(0),
        Some("all") => return Some(0xff),
        _ => {}
    }
    let items = split(value);
    // Eight zeros and ones are mlnx_qos's flags: a set cannot name 0 or 1 eight times.
    if let Some(flags) = Kind::Eight(&Kind::Int(0, 1)).accept(value) {
        return Some(
            flags
                .ints()
                .zip(0..)
                .fold(0, |mask, (flag, bit)| mask | (flag as u8) << bit),
        );
    }
    let mut mask = 0u8;
    for item in items {
        for priority in text::parse_range(&item.to_string())? {
            let bit = 1u8.checked_shl(priority)?;
            if mask & bit != 0 {
                // A repeat is a list of flags with one missing or too many.
                return None;
            }
            mask |= bit;
        }
    }
    Some(mask)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priorities_are_read_in_every_usual_form() {
        let accept = |value: Value| Kind::Priorities.accept(&value).map(|set| set.mask());
        for three in [
            3u32.into(),
            [3u32].into(),
            "3".into(),
            "0,0,0,1,0,0,0,0".into(),
        ] {
            assert_eq!(accept(three), Some(0x08));
        }
        assert_eq!(accept("1-3, 6".into()), Some(0x4e));
        assert_eq!(accept("None".into()), Some(0));
        for bad in ["8", "0,0,0,1,0,0,0", "3,3", "", "5-2"] {
            assert_eq!(accept(bad.into()), None, "{bad}");
        }
    }
}
