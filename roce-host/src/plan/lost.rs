//! Saved settings whose registers were in reach once, and are not now.

use super::{Targets, Work};
use crate::settings::{self, shares_group};
use crate::store::Store;
use crate::{NoteKind, Scope};

impl Work {
    /// A profile may offer what a host has never had a route to. But a route that is missing at this
    /// boot, as a module is that nothing has loaded, costs the host settings that it had. `original`
    /// tells the two apart, since it holds what could be read when the host was changed.
    pub(super) fn miss_lost_registers(&mut self, targets: &Targets, store: &Store) {
        let mut original = None;
        for part in &self.parts {
            let device = &part.current.device;
            let wanted = targets.wanted_of(device).into_iter();
            for (key, value) in wanted.flat_map(|wanted| &wanted.values) {
                if device.scope != Scope::Port || part.wanted.contains_key(key) {
                    continue;
                }
                let original = original.get_or_insert_with(|| store.original().unwrap_or_default());
                let is_lost = original
                    .get(&device.id)
                    .is_some_and(|first| match first.get(key) {
                        Some(first) => first != value,
                        None => !settings::is_public(key) && shares_group(key, first),
                    });
                let family = settings::find(key).map(|setting| setting.key);
                for note in self.notes.iter_mut().filter(|_| is_lost) {
                    if note.kind == NoteKind::Unknown
                        && note.devices == [&*device.name]
                        && note.keys.first().map(String::as_str) == family
                    {
                        note.kind = NoteKind::Refused;
                    }
                }
            }
        }
    }
}
