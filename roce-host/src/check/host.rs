//! What a check adds to a host's port: who sends through it, and the commands that mend it.

use std::fmt::Display;

use roce_switch::Set8;

use super::PortReport;
use super::fix::shell_word;
use crate::settings::UCX_DEFAULT_TOS;
use crate::{Key, Port, Priorities, Reading, TypedKey, keys, text};

/// What the driver starts with. It says nothing about the cable.
pub const DEFAULT_CABLE_M: u32 = 7;

/// A library that takes its ToS from a file of its own.
#[derive(Clone, Copy)]
pub struct Library {
    pub name: &'static str,
    pub key: Key<Option<u8>>,
    pub default_dscp: u8,
}

const LIBRARIES: [Library; 2] = [
    Library {
        name: "NCCL",
        key: keys::NCCL_TOS,
        default_dscp: 0,
    },
    Library {
        name: "UCX",
        key: keys::UCX_TOS,
        default_dscp: UCX_DEFAULT_TOS >> 2,
    },
];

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

impl From<Priorities> for Set8 {
    fn from(priorities: Priorities) -> Self {
        Self(priorities.mask())
    }
}

impl Port<'_> {
    /// Lists `what` as unchecked if `key` is not known.
    pub(super) fn require(self, key: impl TypedKey, what: &str, report: &mut PortReport) {
        let name = key.as_ref();
        if let Reading::Unsupported(why) | Reading::Unreadable(why) = self.get(&key) {
            let whose = text::printable(&self.snapshot.hostname);
            report.cannot_check(what, format!("on {whose}, {name}: {why}"));
        }
    }

    /// One for each DSCP that the port's own programs send, and then for each that its VFs and SFs send.
    pub(crate) fn senders(self) -> Vec<Sender> {
        let mut programs = vec![("forced on all", self.tos())];
        if self.forced_tos().is_none() {
            programs = vec![("rdma_cm", self.tos())];
            for library in LIBRARIES {
                let tos = self.get(library.key).known().flatten();
                programs.extend(tos.map(|tos| (library.name, Some(tos))));
            }
        }
        let functions = self.virtual_functions().map(|vf| (vf.name(), vf.tos()));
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

    /// The libraries that nothing gives a ToS.
    pub(super) fn unconfigured_libraries(self) -> impl Iterator<Item = Library> {
        LIBRARIES.into_iter().filter(move |library| {
            self.get(library.key).known() == Some(None) && self.forced_tos().is_none()
        })
    }

    /// The command that makes these [`assignment`]s on the port.
    pub(crate) fn fix(self, assignments: &[String]) -> String {
        apply_command(self.name(), assignments)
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

/// What follows `--set`. The value may be a placeholder, such as `N`.
pub fn assignment(key: impl AsRef<str>, value: impl Display) -> String {
    format!("{}={value}", key.as_ref())
}

pub fn apply_command(device: &str, assignments: &[String]) -> String {
    let options: String = assignments
        .iter()
        .map(|one| format!(" --set {one}"))
        .collect();
    format!("roce-host apply -d {}{options}", shell_word(device))
}
