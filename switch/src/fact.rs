//! Values that remember how sure they are.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

/// One thing about a switch port. Serialised as its value, or `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Fact<T> {
    #[default]
    Unknown,
    /// Not in the input: a documented default.
    Assumed(T),
    Stated(T),
}

impl<T: Copy> Fact<T> {
    pub fn get(self) -> Option<T> {
        match self {
            Self::Unknown => None,
            Self::Assumed(value) | Self::Stated(value) => Some(value),
        }
    }

    pub fn is_assumed(self) -> bool {
        matches!(self, Self::Assumed(_))
    }
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(stated: Option<T>) -> Self {
        stated.map_or(Self::Unknown, Self::Stated)
    }
}

/// Facts keyed by DSCP, priority or class. Serialised as an object, or `null` if none is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FactMap<T>(BTreeMap<u8, Fact<T>>);

impl<T> Default for FactMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> FactMap<T> {
    pub fn at(&self, key: u8) -> Fact<T> {
        self.0.get(&key).copied().unwrap_or_default()
    }

    pub fn state(&mut self, key: u8, value: T) {
        self.0.insert(key, Fact::Stated(value));
    }

    /// The known entries, by ascending key.
    pub fn iter(&self) -> impl Iterator<Item = (u8, T)> {
        self.0
            .iter()
            .filter_map(|(&key, fact)| Some((key, fact.get()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any entry is a default.
    pub fn is_assumed(&self) -> bool {
        self.0.values().any(|fact| fact.is_assumed())
    }

    pub(crate) fn assumed(entries: impl IntoIterator<Item = (u8, T)>) -> Self {
        Self(
            entries
                .into_iter()
                .map(|(key, value)| (key, Fact::Assumed(value)))
                .collect(),
        )
    }
}

impl<T: Serialize> Serialize for FactMap<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (!self.0.is_empty())
            .then_some(&self.0)
            .serialize(serializer)
    }
}

/// Lays a more trusted input over a less trusted one.
pub(crate) trait Overlay {
    /// Returns how the two contradict each other, if they do.
    fn overlay(&mut self, upper: &Self) -> Option<String>;
    fn forget_assumed(&mut self);
}

impl<T: Copy + PartialEq + fmt::Display> Overlay for Fact<T> {
    fn forget_assumed(&mut self) {
        if self.is_assumed() {
            *self = Self::Unknown;
        }
    }

    fn overlay(&mut self, upper: &Self) -> Option<String> {
        match (*self, *upper) {
            (_, Self::Unknown) | (Self::Stated(_), Self::Assumed(_)) => None,
            (Self::Stated(old), Self::Stated(new)) if old != new => {
                *self = *upper;
                Some(format!("{new}, not {old}"))
            }
            _ => {
                *self = *upper;
                None
            }
        }
    }
}

impl<T: Copy + PartialEq + fmt::Display> Overlay for FactMap<T> {
    fn forget_assumed(&mut self) {
        self.0.retain(|_, fact| !fact.is_assumed());
    }

    fn overlay(&mut self, upper: &Self) -> Option<String> {
        let mut differences = Vec::new();
        for (key, fact) in &upper.0 {
            let difference = self.0.entry(*key).or_default().overlay(fact);
            differences.extend(difference.map(|text| format!("for {key} is {text}")));
        }
        (!differences.is_empty()).then(|| differences.join("; "))
    }
}

/// A set of priorities or traffic classes, 0 to 7: bit n is member n. Serialised as a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set8(pub u8);

impl Set8 {
    pub fn contains(self, member: u8) -> bool {
        member < 8 && self.0 & (1 << member) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..8).filter(move |&member| self.contains(member))
    }
}

impl FromIterator<u8> for Set8 {
    fn from_iter<I: IntoIterator<Item = u8>>(members: I) -> Self {
        Self(
            members
                .into_iter()
                .filter(|&member| member < 8)
                .fold(0, |bits, member| bits | 1 << member),
        )
    }
}

impl fmt::Display for Set8 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members: Vec<_> = self.iter().map(|member| member.to_string()).collect();
        f.pad(&if members.is_empty() {
            "none".into()
        } else {
            members.join(",")
        })
    }
}

impl Serialize for Set8 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
