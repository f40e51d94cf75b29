//! What is wanted of one device, while its plan is worked out.

use std::collections::{BTreeMap, BTreeSet};

use super::{GROUPS, Role, find, is_public};
use crate::{Detail, Leftover, Note, NoteKind, Reading, Record, Value, Values};

/// The change that a draft undoes.
#[derive(Clone, Copy)]
pub(crate) struct Undoing<'a> {
    /// The device as the change found it.
    pub before: &'a Values,
    /// What the change meant to leave.
    pub altered: &'a Values,
    /// The values that it was seen to leave.
    pub left_as: &'a Values,
}

pub(crate) struct Draft<'a> {
    pub current: &'a Record,
    pub wanted: Values,
    /// The keys that the user named. Any other is skipped where it cannot be done.
    pub required: BTreeSet<String>,
    /// Those that are skipped without a word where the device has no such thing.
    pub quiet: BTreeSet<String>,
    pub notes: Vec<Note>,
    /// False when the plan only compares, so that privilege does not matter.
    pub will_write: bool,
    pub undoing: Option<Undoing<'a>>,
    /// Whether the values are a snapshot's, and so are ones that the device has had.
    pub is_restore: bool,
    /// What is no longer in `wanted`, because the device does the same without it.
    pub met: Values,
    /// What an undo has had to give up on.
    pub skipped: Vec<Leftover>,
    /// The keys whose wanted values come from the device's present ones.
    pub kept: BTreeSet<String>,
    /// The other values that were added, each with the key that it replaces, if any.
    added: BTreeMap<String, (Value, Option<String>)>,
}

fn completed<'a>(card: &'a Record, values: &Values) -> Draft<'a> {
    let mut draft = Draft::new(card, values.clone());
    for group in GROUPS
        .iter()
        .filter(|group| values.keys().any(|key| group.has(key)))
    {
        // Planning reports whatever cannot be done.
        let _ = (group.complete)(&mut draft);
    }
    draft
}

/// The keys whose values `values` would take from this card.
pub(crate) fn kept_with(card: &Record, values: &Values) -> BTreeSet<String> {
    completed(card, values).kept
}

/// What `values` stand for on a card, each with the key that it was written as, if any.
pub(crate) fn spelt_out(
    card: &Record,
    values: &Values,
) -> BTreeMap<String, (Value, Option<String>)> {
    let draft = completed(card, values);
    let is_replaced = |key: &String| {
        draft
            .added
            .values()
            .any(|(_, from)| from.as_ref() == Some(key))
    };
    let own = values.iter().filter(|(key, _)| !is_replaced(key));
    let own: Vec<_> = own
        .map(|(key, value)| (key.clone(), (value.clone(), Some(key.clone()))))
        .collect();
    draft
        .added
        .into_iter()
        .filter(|(key, _)| is_public(key))
        .chain(own)
        .collect()
}

impl<'a> Draft<'a> {
    pub fn new(current: &'a Record, wanted: Values) -> Self {
        Self {
            current,
            wanted,
            required: BTreeSet::new(),
            quiet: BTreeSet::new(),
            notes: Vec::new(),
            will_write: false,
            undoing: None,
            is_restore: false,
            met: Values::new(),
            skipped: Vec::new(),
            kept: BTreeSet::new(),
            added: BTreeMap::new(),
        }
    }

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
        let value = value.into();
        if self.want(key, value.clone()) {
            self.added.insert(key.into(), (value, None));
        }
    }

    /// As [`Draft::imply`], for a value that comes from the device's present ones.
    pub fn keep(&mut self, key: &str, value: impl Into<Value>) {
        if self.want(key, value.into()) {
            self.kept.insert(key.into());
        }
    }

    fn want(&mut self, key: &str, value: Value) -> bool {
        let is_new = self.old(key).is_some() && !self.wanted.contains_key(key);
        self.wanted.extend(is_new.then(|| (key.into(), value)));
        is_new
    }

    /// Wants `key` to keep its value.
    pub fn pin(&mut self, key: &str) {
        self.keep(key, self.after(key).clone());
    }

    /// As [`Draft::pin`], for a key that the write would disturb, and that nothing else depends on.
    pub fn preserve(&mut self, key: &str) {
        self.want(key, self.after(key).clone());
    }

    /// Stops wanting `from`, and wants `to` as firmly.
    pub fn translate(&mut self, from: &str, to: String, value: Value) {
        self.wanted.remove(from);
        if self.required.contains(from) {
            self.required.insert(to.clone());
        }
        self.added
            .insert(to.clone(), (value.clone(), Some(from.into())));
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
        let (wanted, now) = (self.wanted.remove(key), self.current.get(key));
        if let Some(wanted) =
            wanted.filter(|wanted| self.undoing.is_some() && now != Reading::Known(wanted))
        {
            self.skipped.push(Leftover {
                device: self.current.device.name.clone(),
                key: key.into(),
                wanted,
                found: now.to_string(),
                why: now.known().map(|_| why.clone()),
            });
        }
        let is_quiet = kind == NoteKind::Skipped && self.quiet.contains(key);
        if !is_quiet && setting.is_none_or(|setting| setting.role != Role::Hint) {
            why.extend(
                setting
                    .and_then(|setting| setting.uncovered.filter(|_| self.undoing.is_none()))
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

    /// Refuses to change these keys. An undo leaves them, and does the rest.
    pub fn hold(&mut self, keys: &[&str], why: &str) -> Result<(), Detail> {
        let changing: Vec<_> = keys.iter().filter(|key| self.changes(key)).collect();
        match changing.first() {
            Some(key) if self.will_write => Err(Detail::from(why).with_key(key)),
            _ if self.undoing.is_none() => Ok(()),
            _ => (changing.iter()).try_for_each(|key| self.skip(key, NoteKind::Refused, why)),
        }
    }

    /// In an undo, holds `keys` if firmware would then overwrite one of `theirs` that something
    /// else has set since the change.
    pub fn spare_from_firmware(&mut self, keys: &[&str], theirs: &[&str]) -> Result<(), Detail> {
        let is_theirs = |undo: Undoing, key: &str| {
            !undo.altered.contains_key(key)
                && undo
                    .left_as
                    .get(key)
                    .is_some_and(|then| self.old(key).is_some_and(|now| now != then))
        };
        match self
            .undoing
            .and_then(|undo| theirs.iter().find(|key| is_theirs(undo, key)))
        {
            Some(key) => self.hold(
                keys,
                &format!("firmware would overwrite {key}, which something else has set since"),
            ),
            None => Ok(()),
        }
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
