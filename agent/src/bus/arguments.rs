//! Arguments that borrow from their message. They are decoded before anyone knows who is calling,
//! and ordinary lists and variants would take many times the message's size.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use zbus::{Signature, Type, Variant};

pub const MOST_ITEMS: usize = 4096;
/// More than there are, so that what is kept of a longer dictionary still has a wrong one.
const MOST_OPTIONS: usize = 16;

/// `as`. Of a list that is too long, one item more than is allowed is kept.
pub struct Texts<'a>(pub Vec<&'a str>);

/// `a{sv}`.
pub struct Dictionary<'a>(pub Vec<(&'a str, Given<'a>)>);

/// `v`.
pub enum Given<'a> {
    Flag(bool),
    Number(u64),
    Text(&'a str),
    List(Texts<'a>),
    Other(Signature),
}

impl Given<'_> {
    pub fn signature(&self) -> &Signature {
        match self {
            Self::Flag(_) => bool::SIGNATURE,
            Self::Number(_) => u64::SIGNATURE,
            Self::Text(_) => String::SIGNATURE,
            Self::List(_) => Texts::SIGNATURE,
            Self::Other(signature) => signature,
        }
    }
}

/// Gives a type its signature, and a visitor with this one method.
macro_rules! decode {
    ($type:ident as $like:ty, $($method:tt)*) => {
        impl Type for $type<'_> {
            const SIGNATURE: &'static Signature = <$like>::SIGNATURE;
        }

        impl<'de: 'a, 'a> Deserialize<'de> for $type<'a> {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                struct Own;
                impl<'de> Visitor<'de> for Own {
                    type Value = $type<'de>;

                    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                        write!(f, "{}", <$like>::SIGNATURE)
                    }

                    $($method)*
                }
                input.deserialize_any(Own)
            }
        }
    };
}

decode! {
    Texts as Vec<String>,
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut kept = Vec::new();
        while let Some(text) = items.next_element()? {
            kept.extend((kept.len() <= MOST_ITEMS).then_some::<&str>(text));
        }
        Ok(Texts(kept))
    }
}

decode! {
    Dictionary as std::collections::HashMap<String, Variant<'static>>,
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut kept: Vec<(&str, _)> = Vec::new();
        while let Some((key, value)) = entries.next_entry()? {
            kept.retain(|(known, _)| *known != key);
            kept.extend((kept.len() < MOST_OPTIONS).then_some((key, value)));
        }
        Ok(Dictionary(kept))
    }
}

decode! {
    Given as Variant<'static>,
    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let missing = || A::Error::custom("a variant is cut short");
        let signature: Signature = parts.next_element()?.ok_or_else(missing)?;
        let given = if signature == *bool::SIGNATURE {
            parts.next_element()?.map(Given::Flag)
        } else if signature == *u64::SIGNATURE {
            parts.next_element()?.map(Given::Number)
        } else if signature == *String::SIGNATURE {
            parts.next_element()?.map(Given::Text)
        } else if signature == *Texts::SIGNATURE {
            parts.next_element()?.map(Given::List)
        } else {
            parts.next_element()?.map(|IgnoredAny| Given::Other(signature))
        };
        given.ok_or_else(missing)
    }
}
