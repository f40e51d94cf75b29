//! Ceasing to follow profiles and keys, which writes to no device.

use std::collections::BTreeSet;

use super::{Site, rehearsal};
use crate::access::Session;
use crate::profile::{BAKED, keys_called};
use crate::saved::{Saved, SavedChange};
use crate::{Error, Result, SavedValue, Selection, settings};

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
        after.see(self.topology, false);
        rehearsal::check_rest(self, session, [&before, &after])?;
        Ok(SavedChange::between(stored, after))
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
