//! A host port, in the terms that a check needs.

use roce_switch::Set8;

use super::PortReport;
use super::fix::shell_word;
use crate::{Reading, Record, Scope, Snapshot, Value};

/// What the driver starts with. It says nothing about the cable.
pub const DEFAULT_CABLE_M: u32 = 7;
const UCX_DEFAULT_TOS: u8 = 106;

#[derive(Clone, Copy)]
pub struct HostPort<'a> {
    pub snapshot: &'a Snapshot,
    pub record: &'a Record,
}

/// The programs that mark their packets with one DSCP.
pub struct Sender {
    pub who: String,
    pub tos: Option<u8>,
    /// The device whose `dscp` setting changes them.
    pub device: String,
}

impl Sender {
    pub fn dscp(&self) -> Option<u8> {
        self.tos.map(|tos| tos >> 2)
    }

    pub fn describe(&self) -> String {
        match self.tos {
            Some(tos) => format!("ToS {tos} = DSCP {} ({})", tos >> 2, self.who),
            None => "ToS ?".into(),
        }
    }
}

impl<'a> HostPort<'a> {
    pub fn all(snapshot: &'a Snapshot) -> Vec<Self> {
        // A card's other ports are in a snapshot for the card's settings alone.
        let is_whole = |record: &&Record| {
            record.settings.contains_key("mtu")
                || record.unreadable.contains_key("mtu")
                || record.unsupported.contains_key("mtu")
        };
        snapshot
            .of(Scope::Port)
            .filter(is_whole)
            .map(|record| Self { snapshot, record })
            .collect()
    }

    pub fn name(self) -> &'a str {
        &self.record.device.name
    }

    /// Whether a person could mean this port by `name`.
    pub fn is_called(self, name: &str) -> bool {
        let device = &self.record.device;
        let rdma = self
            .snapshot
            .rdma_of(device)
            .map(|rdma| rdma.device.name.as_str());
        [
            Some(self.name()),
            device.bond.as_deref(),
            rdma,
            Some(&device.pci),
            device.pci.strip_prefix("0000:"),
        ]
        .contains(&Some(name))
    }

    pub fn value(self, key: &str) -> Option<&'a Value> {
        match self.snapshot.get(self.record, key) {
            Reading::Known(value) => Some(value),
            _ => None,
        }
    }

    pub fn number(self, key: &str) -> Option<u32> {
        self.value(key)?.int()
    }

    pub fn small(self, key: &str) -> Option<u8> {
        self.number(key)?.try_into().ok()
    }

    pub fn word(self, key: &str) -> Option<&'a str> {
        self.value(key)?.text()
    }

    pub fn set(self, key: &str) -> Option<Set8> {
        self.value(key).map(|value| Set8(value.mask()))
    }

    /// Lists `what` as unchecked if `key` is not known.
    pub fn require(self, key: &str, what: &str, report: &mut PortReport) {
        let whose = crate::text::printable(&self.snapshot.hostname);
        match self.snapshot.get(self.record, key) {
            Reading::Known(_) => {}
            Reading::Unsupported(why) | Reading::Unreadable(why) => {
                report.cannot_check(what, format!("on {whose}, {key}: {why}"))
            }
        }
    }

    /// The priorities with PFC in either direction.
    pub fn pfc(self) -> Option<Set8> {
        Some(Set8(
            self.set("pfc")?.0 | self.set("pfc_rx").unwrap_or_default().0,
        ))
    }

    /// Whether global pause is obeyed, and whether it is sent.
    pub fn pause(self) -> Option<(bool, bool)> {
        self.word("pause").map(|pause| {
            (
                matches!(pause, "rx" | "both"),
                matches!(pause, "tx" | "both"),
            )
        })
    }

    /// Whether anything that could tag packets is stacked on the port.
    pub fn may_tag(self) -> bool {
        let mut above = self
            .record
            .settings
            .keys()
            .filter_map(|key| key.strip_prefix("mtu_above."));
        above.any(|netdev| Some(netdev) != self.record.device.bond.as_deref())
    }

    /// The priority that the NIC gives a packet. A VLAN's is each program's choice, so it is not known.
    pub fn priority(self, dscp: Option<u8>) -> Option<u8> {
        match self.word("trust")? {
            "pcp" => (!self.may_tag()).then_some(0),
            _ => self.small(&format!("dscp_map.{}", dscp?)),
        }
    }

    /// One for each DSCP that leaves the port. OFED's forced class overrides every program's own.
    pub fn senders(self) -> Vec<Sender> {
        let mut senders: Vec<Sender> = Vec::new();
        let mut add = |who: String, tos: Option<u8>, device: &str| match senders
            .iter_mut()
            .find(|sender| sender.dscp() == tos.map(|tos| tos >> 2) && sender.device == device)
        {
            Some(sender) => sender.who += &format!(", {who}"),
            None => senders.push(Sender {
                who,
                tos,
                device: device.into(),
            }),
        };
        if let Some(forced) = self.small("traffic_class") {
            add("forced on all".into(), Some(forced), self.name());
        } else {
            add("rdma_cm".into(), self.small("tos"), self.name());
            for (who, key) in [("NCCL", "nccl.tos"), ("UCX", "ucx.tos")] {
                self.small(key)
                    .inspect(|&tos| add(who.into(), Some(tos), self.name()));
            }
        }
        for function in self
            .snapshot
            .of(Scope::Rdma)
            .filter(|rdma| rdma.device.is_virtual() && rdma.device.uses(&self.record.device))
        {
            let tos = ["traffic_class", "tos"]
                .iter()
                .find_map(|key| function.settings.get(*key)?.int()?.try_into().ok());
            add(function.device.name.clone(), tos, &function.device.name);
        }
        senders
    }

    /// The libraries that no file gives a ToS, with the DSCP they then use.
    pub fn unconfigured_libraries(self) -> Vec<(&'static str, &'static str, u8)> {
        let libraries = [
            ("NCCL", "nccl.tos", 0),
            ("UCX", "ucx.tos", UCX_DEFAULT_TOS >> 2),
        ];
        let is_unset =
            |key| self.value(key) == Some(&Value::Unset) && self.small("traffic_class").is_none();
        libraries
            .into_iter()
            .filter(|(_, key, _)| is_unset(key))
            .collect()
    }

    /// The command that makes these `key=value` settings on the port.
    pub fn fix(self, settings: &[impl AsRef<str>]) -> String {
        apply_command(self.name(), settings)
    }
}

pub fn apply_command(device: &str, settings: &[impl AsRef<str>]) -> String {
    let settings: String = settings
        .iter()
        .map(|setting| format!(" --set {}", setting.as_ref()))
        .collect();
    format!("roce-host apply -d {}{settings}", shell_word(device))
}

/// The value of the `pause` setting for these directions.
pub fn pause_word(rx: bool, tx: bool) -> &'static str {
    ["off", "rx", "tx", "both"][usize::from(rx) + 2 * usize::from(tx)]
}
