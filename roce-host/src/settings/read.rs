//! Reading a device's groups into a record.

use std::path::Path;

use super::{GROUPS, Group, Need};
use crate::access::Io;
use crate::machine::Machine;
use crate::{Detail, Kind, Record, Value, Values};

impl Io<'_> {
    /// Reads those of the device's groups that are picked.
    pub fn read(&mut self, need: &Need, picks: impl Fn(&Group) -> bool) -> Record {
        let device = self.device;
        let is_read = |group: &&&Group| {
            group.is_on(device) && picks(group) && (group.is_everyday || !need.is_glance())
        };
        let groups: Vec<_> = GROUPS.iter().filter(is_read).collect();
        self.fetch(groups.iter().flat_map(|group| (group.registers)(need)));
        let mut record = Record::new(device, Values::new());
        for group in groups {
            (group.read)(self, need, &mut record);
        }
        record
    }

    /// Reads the groups that `wanted` touches, and those that their planning looks at.
    pub fn read_for(&mut self, wanted: &Values) -> Record {
        let is_touched = |group: &&&Group| wanted.keys().any(|key| group.has(key));
        let touched: Vec<_> = GROUPS.iter().filter(is_touched).collect();
        self.read(&Need::For(wanted), |group| {
            touched.iter().any(|other| {
                let mut related = other.inputs.iter().chain(other.disturbs);
                std::ptr::eq(**other, group) || related.any(|key| group.has(key))
            })
        })
    }
}

impl Record {
    /// The values that a profile can set.
    pub fn public(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.settings
            .iter()
            .filter(|(key, _)| super::is_public(key))
    }

    /// Gives words that a person has edited, such as `"DSCP"`, their one spelling.
    pub(crate) fn respell(&mut self) {
        for (key, value) in &mut self.settings {
            if let Some(kind @ (Kind::Choice(_) | Kind::Eight(Kind::Choice(_)))) =
                super::find(key).map(|setting| setting.kind)
                && let Some(spelt) = kind.accept(value)
            {
                *value = spelt;
            }
        }
    }

    /// A group is written only if all of it could be read, where that should have worked.
    pub(crate) fn check_faults(&self, group: &Group) -> Result<(), Detail> {
        let mut keys = group.settings.iter().map(|setting| setting.key);
        let fault = keys.find_map(|key| Some(Detail::about(key, self.fault(key)?.clone())));
        fault.map_or(Ok(()), Err)
    }

    pub(crate) fn bar_unless_writable(&mut self, machine: &dyn Machine, key: &str, path: &str) {
        if self.settings.contains_key(key) && !machine.writable(Path::new(path)) {
            self.bar(key, format!("no permission to write {path}"));
        }
    }
}
