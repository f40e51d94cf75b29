//! Ceasing to follow profiles and keys, which writes to no device.

use std::collections::BTreeSet;

use super::{Site, rehearsal};
use crate::access::Session;
use crate::profile::{BAKED, keys_called};
use crate::saved::{Saved, SavedChange, Stacks};
use crate::{Detail, Device, Error, Result, SavedValue, Selection, keys, settings};

impl Site<'_> {
    /// How forgetting these names and keys alters what is saved.
    pub fn forget(
        &self,
        session: &mut Session,
        words: &[&str],
        selection: &Selection,
    ) -> Result<Option<SavedChange>> {
        let stored = Saved::load(self.store)?;
        let before = self.on_these_cards(&stored)?;
        let mut after = before.clone();
        after.forget(words, selection, self.topology)?;
        if after.profiles == before.profiles {
            return self
                .refuse_if_kept(session, &before, words, selection)
                .map(|()| None);
        }
        self.refuse_to_move_pfc([&before, &after], words)?;
        after.see(self.topology, false);
        rehearsal::check_rest(self, session, [&before, &after])?;
        Ok(SavedChange::between(stored, after))
    }

    /// Without the class that it follows, PFC would leave a port's RoCE at the next reapply.
    fn refuse_to_move_pfc(&self, [before, after]: [&Saved; 2], words: &[&str]) -> Result<()> {
        let is_class =
            |word: &&str| keys_called(word).is_ok_and(|keys| keys.contains(keys::TOS.name()));
        let [before, after] = [self.over_baked(before)?, self.over_baked(after)?];
        let [before, after] = [&before, &after].map(|saved| Stacks::new(saved, self.topology));
        let is_moved = |port: &&Device| {
            let [old, new] = [&before, &after].map(|stacks| keys::PFC.among(&stacks.written(port)));
            new.is_some() && new != old
        };
        match self
            .topology
            .ports
            .iter()
            .find(is_moved)
            .filter(|_| words.iter().any(is_class))
        {
            Some(port) => Err(Error::invalid(Detail::on(
                port,
                format!(
                    "{} follows the class, and is not complete without it; forget that too",
                    keys::PFC
                ),
            ))),
            None => Ok(()),
        }
    }

    /// A key that only follows from another, or from the profile in `/etc`, cannot be forgotten.
    fn refuse_if_kept(
        &self,
        session: &mut Session,
        saved: &Saved,
        words: &[&str],
        selection: &Selection,
    ) -> Result<()> {
        let keys: BTreeSet<_> = words
            .iter()
            .flat_map(|word| keys_called(word))
            .flatten()
            .collect();
        let values = self
            .values(session, &self.over_baked(saved)?, selection)
            .unwrap_or_default();
        let mut values = values.into_iter().flat_map(|(_, values)| values);
        let Some(SavedValue { key, profile, .. }) =
            values.find(|value| settings::is_among(&value.key, &keys))
        else {
            return Ok(());
        };
        Err(Error::invalid(match profile == BAKED {
            true => format!("{key} comes from {BAKED}; edit that file"),
            false => format!(
                "{key} comes with another key of {profile}, or with the preset of {BAKED}; `roce-host saved` lists them"
            ),
        }))
    }
}
