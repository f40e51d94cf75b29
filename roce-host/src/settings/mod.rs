//! Every setting, declared once. Reading, validation, planning, undo and the reference page all
//! follow from these declarations.

mod accl;
pub(crate) mod bluefield;
mod buffer_writes;
mod buffers;
mod congestion;
mod dcbx;
mod dcqcn;
mod declare;
mod draft;
pub(crate) mod expect;
mod factory;
mod flow;
mod group;
mod headroom;
mod host;
pub(crate) mod ini;
mod libraries;
mod marking;
mod mtu;
mod pools;
pub(crate) mod ppcc;
mod read;
mod scheduling;
mod traits;
mod trust;
mod vf_mtu;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use crate::model::{Algorithm, Parameter};
pub(crate) use accl::{FIELDS as ACCL_FIELDS, select as accl_select};
pub use buffers::BufferOwner;
pub use congestion::CcAlgorithm;
pub(crate) use congestion::guards;
pub(crate) use congestion::{mark_undescribed, read_only_parameters};
pub use dcbx::DcbxOwner;
pub(crate) use draft::{Draft, Undoing, kept_with, spelt_out};
pub(crate) use factory::is_untouched;
pub use flow::Pause;
pub(crate) use group::{Edit, Group, Need, Stage};
pub(crate) use headroom::Shortfall;
pub use headroom::headroom;
pub(crate) use libraries::{NCCL_PATH, UCX_DEFAULT_TOS, UCX_PATH};
pub use marking::PortRole;
pub(crate) use mtu::FRAMING;
pub use mtu::roce_mtu;
pub use scheduling::Scheduling;
pub(crate) use traits::*;
pub use trust::{Trust, stale_driver};

use crate::{Kind, Scope, Value, text};

/// A constant for every setting, which knows the type of its value.
pub mod keys {
    pub use super::{
        accl::keys::*, buffers::keys::*, congestion::keys::*, dcbx::keys::*, dcqcn::keys::*,
        expect::keys::*, flow::keys::*, host::keys::*, libraries::keys::*, marking::keys::*,
        mtu::keys::*, scheduling::keys::*, trust::keys::*, vf_mtu::keys::*,
    };
}

/// In the order that they are shown.
pub(crate) static GROUPS: &[&Group] = &[
    &trust::GROUP,
    &flow::GROUP,
    &flow::STALL,
    &mtu::GROUP,
    &marking::RDMA_CM,
    &marking::VERBS,
    &vf_mtu::GROUP,
    &libraries::NCCL,
    &libraries::UCX,
    &scheduling::ETS,
    &scheduling::RATE_LIMITS,
    &buffers::GROUP,
    &dcbx::GROUP,
    &host::SERVICE,
    &dcqcn::GROUP,
    &host::TCP,
    &accl::GROUP,
    &congestion::GROUP,
    &expect::HOST,
    &expect::PORT,
];

/// The declaration of one setting, or of a family of them such as `dscp_map.N`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its key, or what the keys of a family start with.
    pub key: &'static str,
    /// Its type and limits.
    pub kind: Kind,
    /// What it does.
    pub help: &'static str,
    /// What follows the key of a family.
    pub entries: Option<Entries>,
    /// Who writes it.
    pub role: Role,
    /// Whether changing it takes the physical link down. A [`crate::Step`] tells of briefer drops too.
    pub drops_link: bool,
    /// How long a value lasts.
    pub lifetime: Lifetime,
    /// The `mlxconfig` setting that it depends on.
    pub mlxconfig: Option<&'static str>,
    /// What is not covered when it has to be skipped.
    pub(crate) uncovered: Option<&'static str>,
    /// What a value has to keep to beyond its kind, on any card.
    pub(crate) rule: fn(&Value) -> Result<(), String>,
    /// The key that it usually changes with, and is then not shown beside.
    pub(crate) follows: Option<&'static str>,
    /// For bookkeeping: the key that a difference is shown under, and the remark that tells of it.
    pub(crate) serves: Option<(&'static str, &'static str)>,
    /// Who else may own it.
    pub(crate) rivals: Rivals,
    /// Whether the system's network configuration sets it at boot.
    is_network_config: bool,
    /// Whether what it belongs to can be deleted, which leaves nothing to put back.
    is_transient: bool,
}

/// How the members of a family are told apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entries {
    /// By a number up to this limit.
    Numbered(u32),
    /// By a name, which the first part of the text describes.
    Named(&'static str),
}

/// How long a value lasts, which decides what is left to undo after a reboot.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Lifetime {
    /// The card or the kernel holds it, and a reboot clears it.
    UntilReset,
    /// A file holds it.
    InFile,
}

/// Who writes a setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Profiles set it and snapshots hold it.
    Public,
    /// Profiles set it, and it stands for other settings.
    Shorthand,
    /// Profiles set it to say what a port is for, or should be like. Nothing is written for it.
    Declared,
    /// Snapshots hold it so that a restore is exact.
    Restored,
    /// Snapshots hold it as context. It is never compared.
    Hint,
}

/// The DCBX agents that write a setting when they run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rivals {
    None,
    Lldpad,
    LldpadAndFirmware,
}

impl Setting {
    const fn new(key: &'static str, kind: Kind, help: &'static str) -> Self {
        Self {
            key,
            kind,
            help,
            entries: None,
            role: Role::Public,
            drops_link: false,
            lifetime: Lifetime::UntilReset,
            follows: None,
            serves: None,
            mlxconfig: None,
            uncovered: None,
            rule: |_| Ok(()),
            rivals: Rivals::None,
            is_network_config: false,
            is_transient: false,
        }
    }

    const fn family(self, entries: Entries) -> Self {
        Self {
            entries: Some(entries),
            ..self
        }
    }

    const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    const fn dropping_link(self) -> Self {
        Self {
            drops_link: true,
            ..self
        }
    }

    const fn kept_in_a_file(self) -> Self {
        Self {
            lifetime: Lifetime::InFile,
            ..self
        }
    }

    const fn following(self, leader: &'static str) -> Self {
        Self {
            follows: Some(leader),
            ..self
        }
    }

    const fn serving(self, key: &'static str, remark: &'static str) -> Self {
        Self {
            serves: Some((key, remark)),
            ..self.role(Role::Restored)
        }
    }

    const fn mlxconfig(self, needs: &'static str) -> Self {
        Self {
            mlxconfig: Some(needs),
            ..self
        }
    }

    const fn uncovered(self, consequence: &'static str) -> Self {
        Self {
            uncovered: Some(consequence),
            ..self
        }
    }

    const fn rule(self, rule: fn(&Value) -> Result<(), String>) -> Self {
        Self { rule, ..self }
    }

    const fn rivals(self, rivals: Rivals) -> Self {
        Self { rivals, ..self }
    }

    const fn in_network_config(self) -> Self {
        Self {
            is_network_config: true,
            ..self
        }
    }

    const fn transient(self) -> Self {
        Self {
            is_transient: true,
            ..self
        }
    }

    /// Whether a profile may name it.
    pub fn is_settable(&self) -> bool {
        matches!(self.role, Role::Public | Role::Shorthand | Role::Declared)
    }

    /// What it belongs to.
    pub fn scope(&self) -> Scope {
        group_of(self.key).map_or(Scope::Host, |group| group.scope)
    }
}

/// Every declaration, in the order that settings are shown.
pub fn all() -> impl Iterator<Item = &'static Setting> {
    GROUPS.iter().flat_map(|group| group.settings)
}

/// The declaration of a key, or of its family.
pub fn find(key: &str) -> Option<&'static Setting> {
    lookup(key).map(|found| found.setting)
}

/// Whether profiles set and snapshots hold this key.
pub fn is_public(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.role == Role::Public)
}

pub(crate) fn group_of(key: &str) -> Option<&'static Group> {
    lookup(key).map(|found| found.group)
}

#[derive(Clone, Copy)]
struct Declared {
    place: usize,
    group: &'static Group,
    setting: &'static Setting,
}

fn lookup(key: &str) -> Option<Declared> {
    static INDEX: LazyLock<HashMap<&str, Declared>> = LazyLock::new(|| {
        let declared = GROUPS
            .iter()
            .flat_map(|&group| group.settings.iter().map(move |setting| (group, setting)));
        declared
            .enumerate()
            .map(|(place, (group, setting))| {
                (
                    setting.key,
                    Declared {
                        place,
                        group,
                        setting,
                    },
                )
            })
            .collect()
    });
    let family = |(dot, _)| {
        INDEX
            .get(&key[..dot])
            .filter(|found| found.setting.entries.is_some())
    };
    INDEX
        .get(key)
        .or_else(|| key.match_indices('.').find_map(family))
        .copied()
}

/// Sorts keys as they are declared, and the members of a family by number.
pub(crate) fn order(key: &str) -> (usize, usize, &str) {
    (
        lookup(key).map_or(usize::MAX, |found| found.place),
        key.len(),
        key,
    )
}

/// Puts entries in the order that they are shown, and joins equal neighbours: `dscp_map.0-7`.
pub fn arrange<'a, T: PartialEq>(
    entries: impl IntoIterator<Item = (&'a str, T)>,
) -> Vec<(String, T)> {
    let mut entries: Vec<_> = entries
        .into_iter()
        .map(|(key, item)| (lookup(key), key, item))
        .collect();
    entries.sort_by_key(|(_, key, _)| order(key));
    let mut arranged = Vec::new();
    let mut entries = entries.into_iter().peekable();
    while let Some((found, key, item)) = entries.next() {
        let family = found.map_or(key, |found| found.setting.key);
        let number = |key: &str| {
            key.strip_prefix(family)?
                .strip_prefix('.')?
                .parse::<u32>()
                .ok()
        };
        let Some(first) = number(key) else {
            arranged.push((key.to_owned(), item));
            continue;
        };
        let mut members = vec![(first, item)];
        while let Some((_, key, item)) = entries.next_if(|(_, key, _)| number(key).is_some()) {
            members.extend(number(key).map(|number| (number, item)));
        }
        arranged.extend(
            text::runs(members)
                .into_iter()
                .map(|(range, item)| (format!("{family}.{range}"), item)),
        );
    }
    arranged
}

/// Checks a key as a person wrote it, and gives the keys that it stands for.
pub(crate) fn expand(key: &str) -> Result<(&'static Setting, Vec<String>), String> {
    let Some(setting) = find(key).filter(|setting| setting.is_settable()) else {
        let known = all()
            .filter(|setting| setting.is_settable())
            .map(|setting| setting.key);
        return Err(format!(
            "unknown key `{key}`{}",
            text::suggestion(key, known)
        ));
    };
    let family = setting.key;
    let entry = key[family.len()..].trim_start_matches('.');
    match setting.entries {
        Some(Entries::Numbered(max)) => {
            match text::parse_range(entry).filter(|range| *range.end() <= max) {
                Some(range) => Ok((
                    setting,
                    range.map(|number| format!("{family}.{number}")).collect(),
                )),
                None => Err(format!(
                    "`{key}`: write `{family}.N` or `{family}.N-M`, with numbers from 0 to {max}"
                )),
            }
        }
        Some(Entries::Named(form))
            if entry.split('.').filter(|part| !part.is_empty()).count()
                != form.split('.').count() =>
        {
            Err(format!("`{key}`: write `{family}.{form}`"))
        }
        _ => Ok((setting, vec![key.to_owned()])),
    }
}

/// Whether `value` is one that can be written to `key` as it stands.
pub(crate) fn is_writable(key: &str, value: &Value) -> bool {
    find(key).is_some_and(|setting| {
        // A file's line is put back as it was, whatever it said.
        let is_line = setting.scope() == Scope::Host && matches!(setting.kind, Kind::Optional(_));
        setting.kind.accept(value).as_ref() == Some(value)
            || (is_line && Kind::Line.accept(value).is_some())
    })
}
