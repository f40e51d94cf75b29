//! What a host follows.

use super::Host;
use crate::plan::Site;
use crate::saved::{Saved, Stacks};
use crate::{
    Detail, Device, PortRole, ProfileVersion, Record, Result, SavedProfile, SavedValue, Selection,
};

impl Host {
    /// The profiles that the host follows, lowest first. This sends nothing to firmware.
    pub fn saved_profiles(&self) -> Result<Vec<SavedProfile>> {
        self.with_saved(|site, saved| Ok(Stacks::new(saved, site.topology).profiles()))
    }

    /// What those profiles want of the selected devices, and which of them each value comes from.
    pub fn saved_values(&self, selection: &Selection) -> Result<Vec<SavedValue>> {
        let devices = self.saved_by_device(selection)?.into_iter();
        Ok(devices.flat_map(|(_, values)| values).collect())
    }

    /// The settings that come back after a reboot or a driver reload.
    pub fn saved(&self) -> Result<Vec<Record>> {
        let record = |(device, values): (Device, Vec<SavedValue>)| {
            Record::new(
                &device,
                values.into_iter().map(|it| (it.key, it.value)).collect(),
            )
        };
        Ok(self
            .saved_by_device(&Selection::all())?
            .into_iter()
            .map(record)
            .collect())
    }

    /// The followed profiles, unless none of them covers a device, and the ids of the storage ports.
    pub(crate) fn profiles_and_storage(&self) -> Result<(Vec<ProfileVersion>, Vec<String>)> {
        self.with_saved(|site, saved| {
            let stacks = Stacks::new(saved, site.topology);
            let ids = site.topology.ports.iter().map(|port| port.id.clone());
            let storage = ids.filter(|id| stacks.role(id) == PortRole::Storage);
            let mut profiles = stacks.profiles();
            if profiles.iter().all(|profile| profile.devices.is_empty()) {
                profiles.clear();
            }
            let version = |SavedProfile { name, hash, .. }| ProfileVersion { name, hash };
            Ok((
                profiles.into_iter().map(version).collect(),
                storage.collect(),
            ))
        })
    }

    /// Why the profile in `/etc` cannot be followed as it is now.
    pub(crate) fn baked_fault(&self) -> Result<Option<Detail>> {
        self.with_saved(|site, _| Ok(site.baked_fault().cloned()))
    }

    fn saved_by_device(&self, selection: &Selection) -> Result<Vec<(Device, Vec<SavedValue>)>> {
        self.with_saved(|site, saved| site.values(&mut self.session(), saved, selection))
    }

    fn with_saved<T>(&self, action: impl FnOnce(&Site, &Saved) -> Result<T>) -> Result<T> {
        let (store, topology) = (self.store(), self.topology()?);
        let site = self.site(&store, &topology);
        action(&site, &site.followed(&Saved::load(&store)?)?)
    }
}
