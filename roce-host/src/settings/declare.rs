//! The macros that declare settings and the words that they take.

/// Declares a file's settings. Each gets a constant with its name, for the code that reads and
/// writes it, and a typed one in `keys`, for everyone else.
macro_rules! declare {
    ($($list:ident = [$(
        $name:ident: $shape:ident<$type:ty> = $key:literal, $kind:expr, $help:literal
        $(, $property:ident($($argument:expr),*))*;
    )*];)*) => {
        $($(pub(super) const $name: &str = $key;)*)*

        $(const $list: &[$crate::settings::Setting] = &[$(
            $crate::settings::Setting::new($name, $kind, $help)$(.$property($($argument),*))*
        ),*];)*

        pub(super) mod keys {
            #[allow(unused_imports, reason = "only some files have types of their own")]
            use super::*;

            $($(
                #[doc = concat!("`", $key, "`: ", $help)]
                pub const $name: $crate::$shape<$type> = $crate::$shape::new($key);
            )*)*
        }
    };
}
pub(super) use declare;

/// Declares the type of a setting that takes one of a few words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant),*
        }

        impl $name {
            const WORDS: &[&str] = &[$($word),*];

            /// Its word in profiles and JSON.
            pub const fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl From<$name> for $crate::Value {
            fn from(choice: $name) -> Self {
                choice.word().into()
            }
        }

        impl $crate::Typed for $name {
            fn from_value(value: &$crate::Value) -> Option<Self> {
                match value.text()? {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use words;
