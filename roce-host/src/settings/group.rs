//! A group: the settings that are read and written together.

use std::collections::BTreeSet;

use mlxreg_sys::Register;

use super::{Role, Setting, find};
use crate::access::Io;
use crate::model::Attempt;
use crate::{Detail, Note, NoteKind, Reading, Record, Scope, Value, Values};

/// The order of writes, which is the same for a change and for its undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    StopRivals,
    TakeOver,
    /// Marking, when a lossless setup is being removed.
    Unmark,
    Mtu,
    Scheduling,
    Trust,
    Flow,
    Buffers,
    Transport,
    Marking,
    HandOver,
    StartRivals,
}

pub(crate) struct Group {
    pub scope: Scope,
    pub settings: &'static [Setting],
    /// Whether it is read at a glance. The others cost many accesses and are looked at less.
    pub is_everyday: bool,
    /// Keys of other groups that planning this one looks at.
    pub inputs: &'static [&'static str],
    /// Settings that a write can change in passing. They are journalled with those that it sets.
    pub disturbs: &'static [&'static str],
    /// The registers that `read` is sure to need, so that those of all groups are fetched together.
    pub registers: fn(&Need) -> Vec<Register>,
    /// Records each setting as known, unsupported or unreadable.
    pub read: fn(&mut Io, &Need, &mut Record),
    /// Removes from a snapshot's values those that were not the host's to choose.
    pub restorable: fn(&mut Values),
    /// Adds to what is wanted whatever follows from it.
    pub complete: fn(&mut Draft) -> Result<(), Detail>,
    /// Refuses an edit that cannot work, or could not be undone.
    pub check: fn(&Edit) -> Result<(), Detail>,
    pub stage: fn(&Edit) -> Stage,
    /// Makes room for the edit before its port's flow control changes.
    pub prepare: fn(&mut Io, &Edit) -> Attempt,
    pub write: fn(&mut Io, &Edit) -> Attempt,
}

impl Group {
    pub const fn new(
        scope: Scope,
        settings: &'static [Setting],
        read: fn(&mut Io, &Need, &mut Record),
        write: fn(&mut Io, &Edit) -> Attempt,
    ) -> Self {
        Self {
            scope,
            settings,
            is_everyday: true,
            inputs: &[],
            disturbs: &[],
            registers: |_| Vec::new(),
            read,
            restorable: |_| {},
            complete: |_| Ok(()),
            check: |_| Ok(()),
            stage: |_| Stage::Transport,
            prepare: |_, _| Ok(()),
            write,
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings.iter().any(|setting| {
            key.strip_prefix(setting.key).is_some_and(|rest| {
                rest.is_empty() || (setting.entries.is_some() && rest.starts_with('.'))
            })
        })
    }
}

/// How much a read has to find out.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    /// What the driver reports, and from the registers only whether it is right about trust.
    Glance,
    /// Every value.
    All,
    /// Every value, with the names of the congestion-control algorithms.
    Named,
    /// Every value, with the descriptions that cost further commands.
    Described,
    /// What it takes to plan for these values.
    For(&'a Values),
}

impl Need<'_> {
    pub fn is_glance(&self) -> bool {
        matches!(self, Self::Glance)
    }

    /// Whether a key, or any key that starts with it, is needed.
    pub fn includes(&self, prefix: &str) -> bool {
        match self {
            Self::For(wanted) => wanted.keys().any(|key| key.starts_with(prefix)),
            Self::Glance => false,
            _ => true,
        }
    }
}

/// A device's values before and after a change.
#[derive(Clone, Copy)]
pub(crate) struct Edit<'a> {
    pub old: &'a Values,
    /// `old`, overlaid with `wanted`.
    pub new: &'a Values,
    pub wanted: &'a Values,
}

impl<'a> Edit<'a> {
    pub fn changes(&self, key: &str) -> bool {
        self.old.get(key) != self.new.get(key)
    }

    pub fn old(&self, key: &str) -> &'a Value {
        self.old.get(key).unwrap_or(&Value::Unset)
    }

    pub fn after(&self, key: &str) -> &'a Value {
        self.new.get(key).unwrap_or(&Value::Unset)
    }

    /// The new value of a number or flag, if it changes.
    pub fn changed_int(&self, key: &str) -> Option<u32> {
        self.after(key).int().filter(|_| self.changes(key))
    }

    pub fn reversed(&self) -> Self {
        Self {
            old: self.new,
            new: self.old,
            wanted: self.old,
        }
    }
}

/// What is wanted of one device, while its plan is worked out.
pub(crate) struct Draft<'a> {
    pub current: &'a Record,
    pub wanted: Values,
    /// The keys that the user named. Any other is skipped where it cannot be done.
    pub required: BTreeSet<String>,
    pub notes: &'a mut Vec<Note>,
    /// False when the plan only compares, so that privilege does not matter.
    pub will_write: bool,
}

impl Draft<'_> {
    pub fn old(&self, key: &str) -> Option<&Value> {
        self.current.settings.get(key)
    }

    /// The value that `key` will have.
    pub fn after(&self, key: &str) -> &Value {
        self.wanted
            .get(key)
            .or(self.old(key))
            .unwrap_or(&Value::Unset)
    }

    pub fn changes(&self, key: &str) -> bool {
        self.wanted
            .get(key)
            .is_some_and(|value| self.old(key) != Some(value))
    }

    /// Wants `value`, unless something else is wanted or the setting is not known here.
    pub fn imply(&mut self, key: &str, value: impl Into<Value>) {
        if self.old(key).is_some() && !self.wanted.contains_key(key) {
            self.wanted.insert(key.into(), value.into());
        }
    }

    /// Wants `key` to keep its value.
    pub fn pin(&mut self, key: &str) {
        self.imply(key, self.after(key).clone());
    }

    /// Stops wanting `from`, and wants `to` as firmly.
    pub fn translate(&mut self, from: &str, to: String, value: Value) {
        self.wanted.remove(from);
        if self.required.contains(from) {
            self.required.insert(to.clone());
        }
        self.wanted.entry(to).or_insert(value);
    }

    /// Gives up on `key`, or refuses if the user named it.
    pub fn skip(&mut self, key: &str, kind: NoteKind, why: &str) -> Result<(), Detail> {
        let setting = find(key);
        let mut why = why.to_owned();
        if let Some(needs) = setting
            .and_then(|setting| setting.mlxconfig)
            .filter(|_| kind == NoteKind::Skipped)
        {
            why += &format!(" (it needs {needs} in mlxconfig)");
        }
        if self.required.contains(key) && (self.will_write || kind == NoteKind::Skipped) {
            return Err(Detail::about(key, why));
        }
        self.wanted.remove(key);
        if setting.is_none_or(|setting| setting.role != Role::Hint) {
            why.extend(
                setting
                    .and_then(|setting| setting.uncovered)
                    .map(|effect| format!("; {effect}")),
            );
            let family = setting.map_or(key, |setting| setting.key);
            self.notes.push(Note::about(
                kind,
                &self.current.device.name,
                Some(family),
                why,
            ));
        }
        Ok(())
    }

    /// Gives up on whatever cannot be read, and so not put back, or may not be written.
    pub fn skip_unavailable(&mut self, among: impl Fn(&str) -> bool) -> Result<(), Detail> {
        let current = self.current;
        let keys: Vec<String> = self
            .wanted
            .keys()
            .filter(|key| among(key))
            .cloned()
            .collect();
        for key in &keys {
            match (current.get(key), current.barred(key)) {
                _ if find(key).is_some_and(|setting| setting.role == Role::Hint) => {}
                _ if super::is_gone(current, key) => drop(self.wanted.remove(key)),
                (Reading::Unsupported(why), _) => self.skip(key, NoteKind::Skipped, why)?,
                (Reading::Unreadable(_), _)
                    if self.will_write
                        && let Some(fault) = current.fault(key) =>
                {
                    return Err(Detail::about(key, fault.clone()));
                }
                (Reading::Unreadable(why), _) => self.skip(key, NoteKind::Unknown, why)?,
                (Reading::Known(_), Some(why)) if self.will_write && self.changes(key) => {
                    self.skip(key, NoteKind::Unknown, why)?;
                }
                (Reading::Known(_), _) => {}
            }
        }
        Ok(())
    }
}
