//! A group: the settings that are read and written together.

use mlxreg_sys::Register;

use super::{Draft, Setting};
use crate::access::Io;
use crate::model::Attempt;
use crate::{Detail, Device, Record, Scope, Value, Values};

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
    /// Whether only the RDMA devices of VFs and SFs have it.
    pub is_for_vfs: bool,
    /// Whether firmware may keep one copy of it for all ports of a card. No source says if it does.
    pub may_be_shared: bool,
    /// Whether it is read at a glance. The others cost many accesses and are looked at less.
    pub is_everyday: bool,
    /// Keys of other groups that planning this one looks at.
    pub inputs: &'static [&'static str],
    /// Settings that a write can change in passing. An undo of a change that was never read back
    /// puts them back too, and any other undo keeps them as they are.
    pub disturbs: &'static [&'static str],
    /// Whether this edit can really disturb one of those keys.
    pub can_disturb: fn(&Edit, &str) -> bool,
    /// The registers that `read` is sure to need, so that those of all groups are fetched together.
    pub registers: fn(&Need) -> Vec<Register>,
    /// Records each setting as known, unsupported or unreadable.
    pub read: fn(&mut Io, &Need, &mut Record),
    /// Removes from a snapshot's values those that were not the host's to choose.
    pub restorable: fn(&mut Values),
    /// Removes from several profiles' values those that another of them has made void.
    pub overrule: fn(&mut Values),
    /// Adds to what is wanted whatever follows from it.
    pub complete: fn(&mut Draft) -> Result<(), Detail>,
    /// Whether an edit, of any group, leaves values wrong that follow from others.
    pub is_outdated: fn(&Edit) -> bool,
    /// Those values. Nobody asked for them, so they are written and checked, but never saved.
    pub derive: fn(&Edit) -> Values,
    /// Refuses an edit that cannot work, or could not be undone.
    pub check: fn(&Edit) -> Result<(), Detail>,
    pub stage: fn(&Edit) -> Stage,
    /// Whether the driver replaces the netdev's queues for this edit, with the carrier off.
    pub interrupts: fn(&Record, &Edit) -> bool,
    /// Makes room for the edit before its port's MTU or flow control changes.
    pub prepare: fn(&mut Io, &Edit) -> Attempt,
    pub write: fn(&mut Io, &Edit) -> Attempt,
    /// What is left to do once the link is back.
    pub follow_up: fn(&mut Io, &Edit) -> Attempt,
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
            is_for_vfs: false,
            may_be_shared: false,
            is_everyday: true,
            inputs: &[],
            disturbs: &[],
            can_disturb: |_, _| true,
            registers: |_| Vec::new(),
            read,
            restorable: |_| {},
            overrule: |_| {},
            complete: |_| Ok(()),
            is_outdated: |_| false,
            derive: |_| Values::new(),
            check: |_| Ok(()),
            stage: |_| Stage::Transport,
            interrupts: |_, _| false,
            prepare: |_, _| Ok(()),
            write,
            follow_up: |_, _| Ok(()),
        }
    }

    pub fn is_on(&self, device: &Device) -> bool {
        device.has(self.scope) && (!self.is_for_vfs || device.is_virtual())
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
    /// What the driver reports, whether it is right about trust, and which transport options and
    /// congestion control are on.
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

    /// What is wanted, if the read is for a plan.
    pub fn wanted(&self) -> Option<&Values> {
        match self {
            Self::For(wanted) => Some(wanted),
            _ => None,
        }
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
