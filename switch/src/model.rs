//! The one description of a switch port that every reader fills.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::fact::{Fact, FactMap, Overlay, Set8};

/// A switch port as all the inputs together describe it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SwitchPort {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub settings: Settings,
    /// The keys of `settings` that are wholly or partly filled from defaults.
    pub assumed: Vec<&'static str>,
    /// The inputs that say something about this port.
    pub sources: Vec<String>,
    /// Whether LLDP is the only one of them.
    #[serde(skip)]
    pub lldp_only: bool,
}

/// Which port this is, and the names that a fix on the switch must use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Identity {
    pub hostname: Option<String>,
    pub port: Option<String>,
    pub os: Option<Os>,
    /// SONiC's other name for the port, which is the one it sends in LLDP.
    pub alias: Option<String>,
    pub bond: Option<String>,
    pub pfc_profile: Option<String>,
    /// The name of the DSCP map, or of the mapping profile, that the port uses.
    pub mapping_profile: Option<String>,
    pub ecn_profile: Option<String>,
    /// The host that the configuration expects on this port.
    pub neighbor: Option<Link>,
}

impl Identity {
    /// Fills what is missing from another input's view of the same port.
    pub(crate) fn complete(&mut self, other: &Self) {
        macro_rules! fill {
            ($($field:ident),*) => { $(if self.$field.is_none() { self.$field.clone_from(&other.$field); })* };
        }
        fill!(
            hostname,
            port,
            os,
            alias,
            bond,
            pfc_profile,
            mapping_profile,
            ecn_profile,
            neighbor
        );
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.hostname, &self.port) {
            (Some(hostname), Some(port)) => write!(f, "{hostname} {port}"),
            (Some(name), None) | (None, Some(name)) => f.write_str(name),
            (None, None) => f.write_str("the switch"),
        }
    }
}

/// One end of a cable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Link {
    pub name: String,
    pub port: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Cumulus,
    Sonic,
}

macro_rules! settings {
    ($($(#[$doc:meta])* $key:ident: $type:ty,)*) => {
        /// How a switch port treats RoCE traffic.
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        pub struct Settings {
            $($(#[$doc])* pub $key: $type,)*
            /// Where the switch disagrees with itself, or one input with another.
            pub contradictions: Vec<String>,
        }

        impl Settings {
            /// Lays `upper` over these settings and returns the stated facts that it changed.
            pub(crate) fn overlay(&mut self, upper: &Self) -> Vec<String> {
                // The defaults of one mode say nothing about a switch that runs another.
                if self.mode.get().zip(upper.mode.get()).is_some_and(|(old, new)| old != new) {
                    $(self.$key.forget_assumed();)*
                }
                self.contradictions.extend_from_slice(&upper.contradictions);
                [$((stringify!($key), self.$key.overlay(&upper.$key))),*]
                    .into_iter()
                    .filter_map(|(key, difference)| Some(format!("{key} {}", difference?)))
                    .collect()
            }

            pub(crate) fn assumed(&self) -> Vec<&'static str> {
                [$((stringify!($key), self.$key.is_assumed())),*]
                    .into_iter()
                    .filter_map(|(key, assumed)| assumed.then_some(key))
                    .collect()
            }
        }
    };
}

settings! {
    mode: Fact<Mode>,
    /// The priorities listed for PFC, even if both directions are off.
    pfc_priorities: Fact<Set8>,
    /// The switch obeys pause frames.
    pfc_rx: Fact<bool>,
    /// The switch sends pause frames.
    pfc_tx: Fact<bool>,
    trust: Fact<Trust>,
    dscp_priority: FactMap<u8>,
    pcp_priority: FactMap<u8>,
    /// The priority of a packet with no trusted marking.
    default_priority: Fact<u8>,
    /// The PFC priority that guards a switch priority, where the two may differ (SONiC's groups).
    priority_group: FactMap<u8>,
    /// The egress queue of each priority.
    priority_class: FactMap<u8>,
    class_schedule: FactMap<Schedule>,
    /// The egress queues that mark ECN.
    ecn_classes: Fact<Set8>,
    /// Whether RoCE is ECN-marked, from an input that names no queue.
    roce_ecn: Fact<bool>,
    /// The DSCP that the switch calls RoCE's.
    roce_dscp: Fact<u8>,
    /// The priority that the switch advertises or labels as RoCE's.
    roce_priority: Fact<u8>,
    mtu: Fact<u32>,
    cable_length_m: Fact<u32>,
    link_pause_rx: Fact<bool>,
    link_pause_tx: Fact<bool>,
    watchdog: Fact<bool>,
    /// The queues that the watchdog holds to be deadlocked now.
    deadlocked_classes: Fact<Set8>,
    /// The port's LLDP carries IEEE DCBX.
    dcbx: Fact<bool>,
    pfc_willing: Fact<bool>,
}

impl Settings {
    /// The priorities on which PFC works in at least one direction.
    pub fn pfc_in_effect(&self) -> Option<Set8> {
        match (self.pfc_rx.get(), self.pfc_tx.get()) {
            (Some(false), Some(false)) => Some(Set8::default()),
            _ => self.pfc_priorities.get(),
        }
    }
}

/// The RoCE mode of Cumulus Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Off,
    Lossless,
    Lossy,
    LosslessSingleIpool,
    LossyMultiTc,
    Dci1,
}

impl Mode {
    pub const ALL: [Self; 6] = [
        Self::Off,
        Self::Lossless,
        Self::Lossy,
        Self::LosslessSingleIpool,
        Self::LossyMultiTc,
        Self::Dci1,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Lossless => "lossless",
            Self::Lossy => "lossy",
            Self::LosslessSingleIpool => "lossless-single-ipool",
            Self::LossyMultiTc => "lossy-multi-tc",
            Self::Dci1 => "dci-1",
        }
    }

    pub fn is_lossless(self) -> bool {
        matches!(
            self,
            Self::Lossless | Self::LosslessSingleIpool | Self::Dci1
        )
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The markings that decide a packet's priority. With both, DSCP decides for IP packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    pub pcp: bool,
    pub dscp: bool,
}

impl Trust {
    fn names(self) -> impl Iterator<Item = &'static str> {
        self.pcp
            .then_some("pcp")
            .into_iter()
            .chain(self.dscp.then_some("dscp"))
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.names().collect();
        f.pad(&if names.is_empty() {
            "port".into()
        } else {
            names.join(",")
        })
    }
}

impl Serialize for Trust {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.names())
    }
}

/// How an egress queue is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    Strict,
    /// Percent, or on SONiC a weight relative to the other queues.
    Weight(u8),
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Strict => f.write_str("strict"),
            Self::Weight(weight) => write!(f, "weight {weight}"),
        }
    }
}
