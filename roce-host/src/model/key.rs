//! Keys that know the type of their values.

use std::fmt;
use std::marker::PhantomData;

use super::{Value, Values};

/// A type that settings have.
pub trait Typed: Sized + Into<Value> {
    /// `None` if the value is of another kind, or too large.
    fn from_value(value: &Value) -> Option<Self>;
}

/// A [`Key`] or an [`Entry`]. As a string, it is the key as a profile spells it.
pub trait TypedKey: AsRef<str> {
    /// The type of the setting.
    type Value: Typed;
}

/// One setting, such as [`crate::keys::MTU`].
pub struct Key<T>(&'static str, PhantomData<fn() -> T>);

/// Settings that differ only in a number or a name, such as [`crate::keys::DSCP_MAP`].
pub struct Family<T>(&'static str, PhantomData<fn() -> T>);

/// One setting of a [`Family`].
#[derive(Clone, Debug)]
pub struct Entry<T>(String, PhantomData<fn() -> T>);

macro_rules! declared {
    ($($name:ident),*) => {$(
        impl<T> $name<T> {
            pub(crate) const fn new(name: &'static str) -> Self {
                Self(name, PhantomData)
            }

            /// Its name in profiles and JSON.
            pub const fn name(self) -> &'static str {
                self.0
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}
declared!(Key, Family);

macro_rules! spelt {
    ($($name:ident),*) => {$(
        impl<T> AsRef<str> for $name<T> {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl<T> fmt::Display for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
spelt!(Key, Family, Entry);

impl<T: Typed> TypedKey for Key<T> {
    type Value = T;
}

impl<T: Typed> TypedKey for Entry<T> {
    type Value = T;
}

impl<K: TypedKey> TypedKey for &K {
    type Value = K::Value;
}

impl<T: Typed> Key<T> {
    /// Its value among `values`.
    pub(crate) fn among(self, values: &Values) -> Option<T> {
        T::from_value(values.get(self.0)?)
    }

    /// Gives it a value among `values`.
    pub(crate) fn put(self, values: &mut Values, value: T) {
        values.insert(self.0.into(), value.into());
    }
}

impl<T> Family<T> {
    /// The setting with this number or name.
    pub fn at(self, entry: impl fmt::Display) -> Entry<T> {
        Entry(format!("{}.{entry}", self.0), PhantomData)
    }

    /// The number or name in a key, if the key is of this family.
    pub fn entry_of(self, key: &str) -> Option<&str> {
        key.strip_prefix(self.0)?.strip_prefix('.')
    }
}

/// A set of the priorities 0 to 7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Priorities(u8);

impl Priorities {
    /// No priority.
    pub const NONE: Self = Self(0);
    /// All eight.
    pub const ALL: Self = Self(0xff);

    /// These priorities.
    ///
    /// # Panics
    ///
    /// If one is above 7.
    pub fn of(priorities: impl IntoIterator<Item = u8>) -> Self {
        let bit = |priority| 1u8.checked_shl(u32::from(priority));
        let bits = priorities.into_iter().map(bit);
        Self(bits.fold(0, |mask, bit| mask | bit.expect("a priority is 0 to 7")))
    }

    /// The priorities whose bits are set.
    pub const fn from_mask(mask: u8) -> Self {
        Self(mask)
    }

    /// A bit for each priority.
    pub const fn mask(self) -> u8 {
        self.0
    }

    /// Whether it has no priority.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether it has this priority.
    pub fn contains(self, priority: u8) -> bool {
        self.iter().any(|own| own == priority)
    }

    /// The priorities, lowest first.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..8).filter(move |bit| self.0 >> bit & 1 == 1)
    }
}

impl fmt::Display for Priorities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::from(*self).fmt(f)
    }
}

impl From<Priorities> for Value {
    fn from(priorities: Priorities) -> Self {
        Self::from_mask(priorities.0)
    }
}

impl Typed for Priorities {
    fn from_value(value: &Value) -> Option<Self> {
        let listed = Vec::<u8>::from_value(value)?;
        (listed.iter().all(|&priority| priority < 8)).then(|| Self::of(listed))
    }
}

impl Typed for u32 {
    fn from_value(value: &Value) -> Option<Self> {
        value.int()
    }
}

impl Typed for u8 {
    fn from_value(value: &Value) -> Option<Self> {
        value.int()?.try_into().ok()
    }
}

impl Typed for bool {
    fn from_value(value: &Value) -> Option<Self> {
        value.int().filter(|&flag| flag < 2).map(|flag| flag == 1)
    }
}

impl Typed for String {
    fn from_value(value: &Value) -> Option<Self> {
        value.text().map(Into::into)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unset, Into::into)
    }
}

/// `None` is [`Value::Unset`].
impl<T: Typed> Typed for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Unset => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

impl<T: Typed> Typed for Vec<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            _ => None,
        }
    }
}

impl<T: Typed> Typed for [T; 8] {
    fn from_value(value: &Value) -> Option<Self> {
        Vec::from_value(value)?.try_into().ok()
    }
}
