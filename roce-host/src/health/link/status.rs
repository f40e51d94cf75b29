//! What firmware finds wrong with a link, from its own code or from the driver's.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{REPLACE, RESEAT};

/// Firmware's view of a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkStatus {
    /// `None` if firmware names none.
    pub trouble: Option<Trouble>,
    /// What `mlxlink` calls the status opcode. The driver does not pass it on.
    pub opcode: Option<u32>,
    /// Firmware's own words for a trouble.
    pub message: Option<String>,
}

macro_rules! troubles {
    ($($name:ident $words:literal, $opcodes:pat, $state:expr, $fix:expr;)*) => {
        /// A kind of trouble with a link.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Trouble {
            $(#[doc = $words] $name,)*
        }

        impl Trouble {
            /// For PDDR's `monitor_opcode`.
            pub(super) fn of_opcode(opcode: u32) -> Option<Self> {
                match opcode {
                    // Nothing, or firmware does not know yet.
                    0 | 128 | 1023 => None,
                    $($opcodes => Some(Self::$name),)*
                }
            }

            /// For ethtool's extended state.
            pub(super) fn of_state(state: u64) -> Self {
                let states = [$(($state, Self::$name)),*];
                let found = states.into_iter().find(|it| it.0 == Some(state));
                found.map_or(Self::Other, |(_, trouble)| trouble)
            }

            pub(super) fn fix(self) -> &'static str {
                match self {
                    $(Self::$name => $fix,)*
                }
            }
        }

        impl fmt::Display for Trouble {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $words,)*
                })
            }
        }
    };
}

const ALIKE: &str =
    "See that the switch's port is enabled, with this port's speed, FEC and autonegotiation.";
const SUPPORTED: &str = "Use a cable or module that the card's firmware lists for this speed.";

troubles! {
    Disabled "the port is disabled", 1 | 1033 | 1034 | 1054, None,
        "Take the interface down and up, or enable the port with `mlxlink --port_state UP`.";
    Negotiation "negotiation fails", 2..=4 | 36 | 38 | 39 | 60 | 69, Some(0), ALIKE;
    Training "link training fails", 5..=8 | 62..=66, Some(1), RESEAT;
    Mismatch "the ends differ in FEC or lanes", 9..=13, Some(2), ALIKE;
    RemoteFault "the other end reports a fault", 14, None,
        "Look at the switch's port, which does not receive this one well.";
    BadSignal "bad signal integrity", 15 | 17 | 42 | 48 | 49 | 52, Some(3), RESEAT;
    HighErrorRate "too many bit errors", 70, None, RESEAT;
    NoSignal "no signal", 57, None,
        "See that the cable's other end is plugged in, and that its switch port is enabled.";
    SpeedLowered "the speed was lowered", 34 | 35 | 1043..=1046, None, SUPPORTED;
    NoCable "no cable", 1024, Some(4), "Plug the cable in, or reseat it.";
    WrongCable "unsupported or faulty cable", 16 | 20 | 24..=32 | 1025 | 1028 | 1029 | 1031 | 1036,
        Some(5), SUPPORTED;
    BadModule "the module is faulty", 1026 | 1027 | 1042 | 1047 | 1048 | 1050..=1053, Some(6), REPLACE;
    Internal "an error inside the card", 18 | 19 | 22 | 23 | 50 | 55, Some(7),
        "Power-cycle the host. If that does not help, update the firmware or replace the card.";
    Power "the module lacks power", 1032 | 1035 | 1040, Some(8),
        "Use a module that needs less power, or a slot that gives more.";
    Overheated "the module overheated", 1030, Some(9), "Check the fans and the airflow over the card.";
    Other "firmware reports trouble", _, None, "Run `mlxlink -m -c` on the port for firmware's advice.";
}
