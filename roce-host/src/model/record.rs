//! What is known of one device's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Attempt, Detail, Device, Failure, Typed, TypedKey, Value, Values};

/// What is known of one setting. Only [`Reading::Known`] can match anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<'a, T = &'a Value> {
    /// It has this value.
    Known(T),
    /// The device or its driver has no such setting, for this reason.
    Unsupported(&'a str),
    /// It could not be read, for this reason.
    Unreadable(&'a str),
}

impl<T> Reading<'_, T> {
    /// The value, if it is known.
    pub fn known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unsupported(_) | Self::Unreadable(_) => None,
        }
    }
}

impl<'a> Reading<'a> {
    /// The same reading as a `T`. A value that a `T` cannot hold is unreadable.
    pub(crate) fn typed<T: Typed>(self) -> Reading<'a, T> {
        match self {
            Self::Known(value) => T::from_value(value).map_or(
                Reading::Unreadable("it has a value that this setting does not take"),
                Reading::Known,
            ),
            Self::Unsupported(why) => Reading::Unsupported(why),
            Self::Unreadable(why) => Reading::Unreadable(why),
        }
    }
}

impl<T: std::fmt::Display> std::fmt::Display for Reading<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Unsupported(why) => write!(f, "unsupported ({why})"),
            Self::Unreadable(why) => write!(f, "unreadable ({why})"),
        }
    }
}

/// The settings of one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Whose settings they are.
    #[serde(flatten)]
    pub device: Device,
    /// The known values.
    pub settings: Values,
    /// Why a setting, or a whole family such as `cc.slot`, does not exist here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unsupported: BTreeMap<String, String>,
    /// Why a setting or a family could not be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unreadable: BTreeMap<String, String>,
    /// The congestion-control algorithms, where their descriptions were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub algorithms: Vec<Algorithm>,
    /// Why this process may not change a setting.
    #[serde(skip)]
    pub(crate) barred: BTreeMap<String, String>,
    /// The keys whose read should have worked and did not.
    #[serde(skip)]
    pub(crate) faults: BTreeMap<String, Detail>,
    /// What else this device's driver does when a key is written. Only a read for a plan tells.
    #[serde(skip)]
    pub(crate) effects: BTreeMap<String, Effect>,
}

/// What a write does on some drivers, and not on others.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// The carrier goes for a moment.
    Interrupts,
    /// It does harm that could not be undone, for this reason.
    Harms(String),
}

impl Record {
    pub(crate) fn new(device: &Device, settings: Values) -> Self {
        Self {
            device: device.clone(),
            settings,
            ..Self::default()
        }
    }

    /// What is known of `key`.
    pub fn get(&self, key: &str) -> Reading<'_> {
        if let Some(value) = self.settings.get(key) {
            Reading::Known(value)
        } else if let Some(why) = reason(&self.unreadable, key) {
            Reading::Unreadable(why)
        } else {
            Reading::Unsupported(
                reason(&self.unsupported, key)
                    .map_or("this device has no such setting", String::as_str),
            )
        }
    }

    /// What is known of a key, as its own type.
    pub fn read<K: TypedKey>(&self, key: K) -> Reading<'_, K::Value> {
        self.get(key.as_ref()).typed()
    }

    pub(crate) fn barred(&self, key: &str) -> Option<&str> {
        reason(&self.barred, key).map(String::as_str)
    }

    /// Why the read of `key` failed, if it should have worked.
    pub(crate) fn fault(&self, key: &str) -> Option<&Detail> {
        reason(&self.faults, key)
    }

    pub(crate) fn forget(&mut self, is_outdated: impl Fn(&str) -> bool) {
        self.settings.retain(|key, _| !is_outdated(key));
        self.faults.retain(|key, _| !is_outdated(key));
        self.effects.retain(|key, _| !is_outdated(key));
        for reasons in [
            &mut self.unsupported,
            &mut self.unreadable,
            &mut self.barred,
        ] {
            reasons.retain(|key, _| !is_outdated(key));
        }
    }

    pub(crate) fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.settings.insert(key.into(), value.into());
    }

    pub(crate) fn put(&mut self, key: &str, attempt: Attempt<impl Into<Value>>) {
        match attempt {
            Ok(value) => self.set(key, value),
            Err(failure) => self.fail(key, &failure),
        }
    }

    pub(crate) fn fail(&mut self, key: &str, failure: &Failure) {
        let reasons = if matches!(failure, Failure::Unsupported(_)) {
            &mut self.unsupported
        } else {
            &mut self.unreadable
        };
        reasons.insert(key.into(), failure.to_string());
        if let Failure::Fault(why) = failure {
            self.faults.insert(key.into(), why.clone());
        }
    }

    pub(crate) fn bar(&mut self, key: &str, why: impl Into<String>) {
        self.barred.insert(key.into(), why.into());
    }
}

/// The reason given for a key or for its family.
fn reason<'a, T>(reasons: &'a BTreeMap<String, T>, key: &str) -> Option<&'a T> {
    let family = |(dot, _)| reasons.get(&key[..dot]);
    (reasons.get(key)).or_else(|| key.rmatch_indices('.').find_map(family))
}

/// A congestion-control algorithm that a card has loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Algorithm {
    /// Its slot.
    pub slot: u32,
    /// The name that firmware gives it.
    pub name: String,
    /// Its parameters, by index, where they were asked for.
    pub parameters: Vec<Parameter>,
}

/// What firmware says of one parameter of an algorithm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parameter {
    /// The name that firmware gives it.
    pub name: String,
    /// The value that it starts with.
    pub default: u32,
    /// Its lowest value.
    pub min: u32,
    /// Its highest value.
    pub max: u32,
    /// Whether it can be set.
    pub writable: bool,
}
