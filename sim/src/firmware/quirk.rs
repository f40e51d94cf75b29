//! What firmware may do where no source settles it. A card has each habit or its opposite.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

macro_rules! quirks {
    ($($name:ident, $word:literal, $meaning:literal;)*) => {
        /// A departure from the model's first guess about firmware.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Quirk {
            $(#[doc = $meaning] $name,)*
        }

        impl Quirk {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its name in a layout.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$name => $word,)*
                }
            }
        }
    };
}

quirks! {
    NoIsBadParameter, "no-is-bad-parameter", "A register that it lacks is a bad parameter.";
    NoIsFailedCommand, "no-is-failed-command", "Through the gateway, a refusal is mailbox status 3.";
    NarrowFwctl, "narrow-fwctl", "fwctl is there, and refuses the registers that concern RoCE.";
    LegacyDcqcn, "legacy-dcqcn", "PPCC is there, but its commands are refused.";
    ListedSlotsOnly, "listed-slots-only", "PPCC refuses slot 15, which its slot table omits.";
    WholeRequests, "whole-requests", "The mailbox refuses a request that is shorter than its register.";
    SlotsPerCard, "slots-per-card", "A card's ports share their PPCC slots and parameters.";
    AcclPerCard, "accl-per-card", "A card's ports share ROCE_ACCL.";
    CnpPriorityMode, "cnp-priority-mode", "From the factory, CNPs take the priority of their flow.";
    DcbxAuto, "dcbx-auto", "From the factory, DCBX's version is set, though no switch answers.";
    FourClasses, "four-classes", "A port has four traffic classes.";
    WideRates, "wide-rates", "A rate limit has 16 bits, and not 8.";
    NoBufferOwner, "no-buffer-owner", "PFCC does not say who owns the buffers, or take them back.";
    PartBufferOwner, "part-buffer-owner", "Buffers with only sizes or only a map set are partly owned.";
    AllInBufferOne, "all-in-buffer-one", "From the factory, every priority is in buffer 1.";
    LinkKeptUp, "link-kept-up", "The PHY stays up, and keeps its speed, while the port is toggled.";
    LightInDbm, "light-in-dbm", "PDDR gives a module's light in whole dBm, whatever is asked for.";
    DropsNotToldApart, "drops-not-told-apart", "PPCNT does not tell intended link drops from the others.";
    FirstHostRules, "first-host-rules", "Of twin functions, only the first may change flow control and buffers.";
}

impl FromStr for Quirk {
    type Err = ParseError;

    fn from_str(word: &str) -> Result<Self, ParseError> {
        let mut all = Self::ALL.iter().copied();
        let named = all.find(|quirk| quirk.word().eq_ignore_ascii_case(word));
        named.ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|quirk| quirk.word()).collect();
            let known = known.join(", ");
            ParseError(format!("unknown quirk {word:?}; the quirks are {known}"))
        })
    }
}
