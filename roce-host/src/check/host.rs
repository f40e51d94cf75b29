//! A host port, in the terms that a check needs.

use roce_switch::Set8;

use super::PortReport;
use super::fix::shell_word;
use crate::settings::UCX_DEFAULT_TOS;
use crate::topology::pci_address;
use crate::{Reading, Record, Scope, Snapshot, Value, text};

/// What the driver starts with. It says nothing about the cable.
pub const DEFAULT_CABLE_M: u32 = 7;

#[derive(Clone, Copy)]
pub struct HostPort<'a> {
    pub snapshot: &'a Snapshot,
    pub record: &'a Record,
}

/// The programs that mark their packets with one DSCP.
pub struct Sender {
    pub who: String,
    pub tos: Option<u8>,
    /// The devices whose `dscp` setting changes them, as `-d` takes them.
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

    pub fn id(self) -> &'a str {
        &self.record.device.id
    }

    /// Whether a person could mean this port by `name`.
    pub fn is_called(self, name: &str) -> bool {
        let device = &self.record.device;
        let rdma = self
            .snapshot
            .rdma_of(device)
            .map(|rdma| rdma.device.name.as_str());
        [Some(self.name()), device.bond.as_deref(), rdma].contains(&Some(name))
            || pci_address(name).is_ok_and(|pci| pci == device.pci)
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
        let whose = text::printable(&self.snapshot.hostname);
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

    /// The ToS that rdma_cm's packets leave with. OFED's forced class overrides every program's own.
    pub fn tos(self) -> Option<u8> {
        self.small("traffic_class").or_else(|| self.small("tos"))
    }

    /// One for each DSCP that the port's own programs send, and then for each that its VFs and SFs send.
    pub fn senders(self) -> Vec<Sender> {
        let mut programs = vec![("forced on all", self.tos())];
        if self.small("traffic_class").is_none() {
            programs = vec![("rdma_cm", self.tos())];
            for (who, key) in [("NCCL", "nccl.tos"), ("UCX", "ucx.tos")] {
                programs.extend(self.small(key).map(|tos| (who, Some(tos))));
            }
        }
        let functions = self
            .snapshot
            .of(Scope::Rdma)
            .filter(|rdma| rdma.device.is_virtual() && rdma.device.uses(&self.record.device))
            .map(|record| (record.device.name.as_str(), Self { record, ..self }.tos()));
        let own = by_dscp(programs).into_iter().map(|(names, tos)| Sender {
            who: names.join(", "),
            tos,
            device: self.name().into(),
        });
        let virtual_functions = by_dscp(functions).into_iter().map(|(names, tos)| Sender {
            who: text::some_of(&names),
            tos,
            device: names.join(","),
        });
        own.chain(virtual_functions).collect()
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

/// The names that share a DSCP, with the ToS of the first of them.
fn by_dscp<'a>(
    marked: impl IntoIterator<Item = (&'a str, Option<u8>)>,
) -> Vec<(Vec<String>, Option<u8>)> {
    let dscp = |tos: Option<u8>| tos.map(|tos| tos >> 2);
    let mut groups: Vec<(Vec<String>, Option<u8>)> = Vec::new();
    for (name, tos) in marked {
        match groups
            .iter_mut()
            .find(|(_, first)| dscp(*first) == dscp(tos))
        {
            Some((names, _)) => names.push(name.into()),
            None => groups.push((vec![name.into()], tos)),
        }
    }
    groups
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
