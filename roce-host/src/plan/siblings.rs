//! A card's other ports. No source says whether they share ROCE_ACCL and PPCC, so a change that
//! writes those through one port reads the others before and after. What they share, the undo of
//! the written port puts back on all.

use super::{Claim, Mode, Part, Plan, Site, Work};
use crate::access::{Area, Session};
use crate::saved::{Saved, SavedChange, Stacks};
use crate::settings::{self, Need, may_be_shared, shares_group};
use crate::store::{Booted, Store};
use crate::{Detail, Device, Note, NoteKind, Record, Values};

/// The ports that a change may reach although it does not ask for that.
pub(crate) struct Siblings(Vec<Sibling>);

struct Sibling {
    before: Record,
    /// The part whose writes may reach it.
    writer: usize,
    /// The values that it has afterwards if they do.
    written: Values,
    /// What this change, or else its saved profiles, want of it.
    wanted: Values,
}

fn read(session: &mut Session, port: &Device, keys: &Values) -> Record {
    let is_written = |group: &settings::Group| keys.keys().any(|key| group.has(key));
    session.io(port).read(&Need::All, is_written)
}

impl Siblings {
    pub fn of(
        work: &mut Work,
        site: &Site,
        session: &mut Session,
        saved: Option<&SavedChange>,
    ) -> Self {
        let mut siblings = Vec::new();
        let mut notes = Vec::new();
        for (writer, part) in work.parts.iter().enumerate() {
            let mut all = part.to_write();
            all.retain(|key, _| may_be_shared(key));
            if all.is_empty() {
                continue;
            }
            for port in (site.topology).siblings(std::slice::from_ref(&part.current.device)) {
                let wanted = work.part(port).map(Part::asked).unwrap_or_default();
                let mut written = all.clone();
                written.retain(|key, value| wanted.get(key) != Some(value));
                let before = read(session, port, &written);
                if let Some((key, why)) =
                    (written.keys()).find_map(|key| Some((key, before.fault(key)?)))
                {
                    let why =
                        format!("a change through the card's other port would go unseen: {why}");
                    notes.push(Note::about(NoteKind::Unknown, &port.name, Some(key), why));
                }
                written
                    .retain(|key, value| before.settings.get(key).is_some_and(|old| old != value));
                if !written.is_empty() {
                    siblings.push(Sibling {
                        before,
                        writer,
                        written,
                        wanted,
                    });
                }
            }
        }
        work.notes.extend(notes);
        if !siblings.is_empty() {
            // A change that is not saved goes ahead without the saved settings if those are damaged.
            let stored = saved.map_or_else(|| Saved::load(site.store), |it| Ok(it.after.clone()));
            let followed = stored.and_then(|it| site.followed(&it)).unwrap_or_default();
            let stacks = Stacks::new(&followed, site.topology);
            for Sibling { before, wanted, .. } in &mut siblings {
                let saved = stacks.merged(&mut session.io(&before.device), true).wanted;
                *wanted = saved.values.into_iter().chain(wanted.clone()).collect();
            }
        }
        Self(siblings)
    }

    /// After the writes. It fails if one has taken from a port what is wanted of that. Any other port
    /// that has changed too is told of in `plan`, and the result has it as it was found.
    pub fn check(
        &self,
        store: &Store,
        session: &mut Session,
        work: &mut Work,
        plan: &mut Plan,
    ) -> Result<Vec<Claim>, Detail> {
        let (mut found, mut notes) = (Vec::new(), Vec::new());
        for sibling in &self.0 {
            let moved = sibling.moved(session)?;
            let (port, writer) = (&sibling.before.device, &mut work.parts[sibling.writer]);
            let shared = format!("firmware shares it with {}", writer.current.device.name);
            for (key, value) in &moved {
                let family = settings::find(key).map(|setting| setting.key);
                writer.shared.extend(family);
                let Some(wanted) = sibling.wanted.get(key).filter(|wanted| *wanted != value) else {
                    let why = format!("changed as well, because {shared}");
                    notes.push(Note::about(NoteKind::Advice, &port.name, family, why));
                    continue;
                };
                let why = format!(
                    "{shared}, so it cannot be {wanted} here and {value} there; give both ports one value"
                );
                if work.mode != Mode::Reapply {
                    return Err(Detail::on(port, Detail::about(key, why)));
                }
                (work.notes).push(Note::about(NoteKind::Refused, &port.name, Some(key), why));
            }
            if !moved.is_empty() {
                let kept = sibling.keep_original(store, session);
                // A damaged baseline must not keep a host from being set up at boot.
                kept.or_else(|error| (work.mode == Mode::Reapply).then_some(()).ok_or(error))?;
                let current = sibling.before.clone();
                found.push(Claim::of(&Part {
                    current,
                    wanted: moved,
                    ..Part::default()
                }));
            }
        }
        plan.notes.extend(Note::join(notes));
        Ok(found)
    }
}

impl Sibling {
    /// The written values that it has taken on.
    fn moved(&self, session: &mut Session) -> Result<Values, Detail> {
        let port = &self.before.device;
        session.io(port).forget(Area::Transport);
        let now = read(session, port, &self.written);
        if let Some(key) = self
            .written
            .keys()
            .find(|key| now.get(key).known().is_none())
        {
            return Err(Detail::on(port, format!("{key} is {}", now.get(key))).with_key(key));
        }
        let mut moved = self.written.clone();
        moved.retain(|key, value| now.settings.get(key) == Some(value));
        Ok(moved)
    }

    /// Its own first change would take the shared values for its original ones.
    fn keep_original(&self, store: &Store, session: &mut Session) -> crate::Result<()> {
        let functions = self.before.device.functions().collect();
        store.keep_original(functions, &[&self.before], |function| {
            let mut record = session.io(function).read(&Need::All, |_| true);
            let mut earlier = self.before.settings.clone();
            earlier.retain(|key, _| !function.is_twin() || settings::is_for_twins(key));
            record.settings.extend(earlier);
            record
        })
    }
}

/// What these profiles give a port through its card's other ports, as far as this boot has shown.
pub(super) fn inherited(
    port: &Device,
    stacks: &Stacks,
    site: &Site,
    booted: &Booted,
    session: &mut Session,
) -> Values {
    let mut values = Values::new();
    if booted.shared.is_empty() {
        return values;
    }
    for sibling in site.topology.siblings(std::slice::from_ref(port)) {
        let seen = booted
            .shared
            .iter()
            .filter(|(id, _)| [&port.id, &sibling.id].contains(&id));
        let seen: Values = seen.map(|(_, key)| (key.clone(), true.into())).collect();
        let theirs = stacks.merged(&mut session.io(sibling), true).wanted;
        values.extend(theirs.only(|key| shares_group(key, &seen)).values);
    }
    values
}
