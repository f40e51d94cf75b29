//! A key that a profile gives up falls to the next one that has it, or else goes back to `original`.

use super::{Site, Targets, Work};
use crate::access::Session;
use crate::profile::Wanted;
use crate::saved::{Saved, Stacks};
use crate::{Note, NoteKind, Result, Values, settings};

/// Adds to what is wanted all else that differs between two sets of saved profiles.
pub(super) fn add(
    targets: &mut Targets,
    site: &Site,
    session: &mut Session,
    before: &Saved,
    after: &Saved,
) -> Result<()> {
    if before.profiles.is_empty() || before == after {
        return Ok(());
    }
    let [before, after] = [before, after].map(|saved| Stacks::new(saved, site.topology));
    let mut original = None;
    for (device, _) in before.iter() {
        let (old, new) = (before.written(device), after.written(device));
        // The management path is let go as it is, since going back could drop its link.
        let is_spared = |id: &String| targets.spared.contains(id);
        if is_spared(&device.id) || device.ports.iter().any(is_spared) {
            continue;
        }
        let asked = targets.wanted_of(device);
        let is_settled = |key: &String| {
            old.get(key) == new.get(key)
                || asked.is_some_and(|asked| asked.values.contains_key(key))
        };
        // One of these can imply or overrule another, also from under a later profile.
        let tied = |stacks: &Stacks| {
            let values = stacks.of(device).iter().flat_map(|say| &say.wanted.values);
            let tied = values.filter(|(key, _)| settings::is_tied(key));
            Vec::from_iter(tied.map(|(key, value)| (key.clone(), value.clone())))
        };
        let is_all_asked = old.keys().chain(new.keys()).all(is_settled);
        if is_all_asked && tied(&before) == tied(&after) {
            continue;
        }
        let [old, new] =
            [&before, &after].map(|stacks| stacks.merged(&mut session.io(device), true).wanted);
        let original = match &original {
            Some(original) => original,
            None => original.insert(site.store.original()?),
        };
        let mut back = original
            .get(&device.id)
            .cloned()
            .map(settings::restorable)
            .unwrap_or_default();
        back.retain(|key, _| {
            old.values.contains_key(key)
                && !new.values.contains_key(key)
                && settings::is_public(key)
        });
        let mut all: Values = back.clone().into_iter().chain(new.values.clone()).collect();
        settings::drop_overruled(&mut all);
        back.retain(|key, _| all.contains_key(key));
        targets
            .given_up
            .insert(device.id.clone(), back.keys().cloned().collect());
        // A key can bring others along, and must not take them from another profile.
        let mut moved = new
            .only(|key| old.values.get(key) != new.values.get(key))
            .values;
        moved.extend(back.clone());
        let brought = settings::spelt_out(&session.io(device).read_for(&moved), &moved);
        let mut wanted = new.only(|key| moved.contains_key(key) || brought.contains_key(key));
        wanted.fill_from(&Wanted {
            quiet: back.keys().cloned().collect(),
            values: back,
            ..Wanted::default()
        });
        targets.add(device, wanted);
    }
    Ok(())
}

/// Says why the plan has keys that nobody asked for.
pub(super) fn explain(targets: &Targets, work: &mut Work) {
    let mut notes = Vec::new();
    for part in &work.parts {
        let device = &part.current.device;
        let is_given_up = |key: &&String| {
            targets
                .given_up
                .get(&device.id)
                .is_some_and(|keys| keys.contains(*key))
        };
        for key in part
            .differences()
            .filter(is_given_up)
            .filter_map(|key| settings::find(key))
        {
            let why = "no profile has it any more, so it goes back to its original value";
            notes.extend(
                key.follows
                    .is_none()
                    .then(|| Note::about(NoteKind::Advice, &device.name, Some(key.key), why)),
            );
        }
    }
    work.notes.extend(notes);
}
