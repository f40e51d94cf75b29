//! Remarks beside a result.

use serde::Serialize;

/// Something that a plan does not cover, or that its reader should know.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Note {
    /// What it means for the outcome.
    pub kind: NoteKind,
    /// The names of the devices that it is about.
    pub devices: Vec<String>,
    /// The keys that it is about.
    pub keys: Vec<String>,
    /// What and why.
    pub message: String,
}

/// What a [`Note`] means for the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NoteKind {
    /// It does not exist here, or was left out on purpose.
    Skipped,
    /// It exists, but is out of reach, so it is not known to match.
    Unknown,
    /// A part of what is saved cannot be set, or of a change cannot be undone. The rest is.
    Refused,
    /// Nothing is missing.
    Advice,
}

impl Note {
    pub(crate) fn about(
        kind: NoteKind,
        device: &str,
        key: Option<&str>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            devices: vec![device.into()],
            keys: key.into_iter().map(Into::into).collect(),
            message: message.into(),
        }
    }

    /// Joins the notes that say the same of several keys, and then of several devices.
    pub(crate) fn join(notes: Vec<Self>) -> Vec<Self> {
        let notes = join_by(notes, |note| note.devices.clone(), |note| &mut note.keys);
        join_by(notes, |note| note.keys.clone(), |note| &mut note.devices)
    }
}

fn join_by(
    notes: Vec<Note>,
    same: fn(&Note) -> Vec<String>,
    list: fn(&mut Note) -> &mut Vec<String>,
) -> Vec<Note> {
    let mut places = std::collections::HashMap::new();
    let mut joined: Vec<Note> = Vec::new();
    for mut note in notes {
        let place = *places
            .entry((note.kind, note.message.clone(), same(&note)))
            .or_insert(joined.len());
        match joined.get_mut(place).map(list) {
            Some(names) => {
                names.append(list(&mut note));
                names.dedup();
            }
            None => joined.push(note),
        }
    }
    joined
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for names in [&self.devices, &self.keys]
            .into_iter()
            .filter(|names| !names.is_empty())
        {
            write!(f, "{}: ", crate::text::some_of(names))?;
        }
        f.write_str(&self.message)
    }
}
