//! A profile as it is saved: a preset, a file and what was set over them, each under its name.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::resolve::{FOLLOWERS, follows};
use super::{Entry, Profile, assign};
use crate::keys::{DSCP, DSCP_MAP, PRIORITY, TOS};
use crate::settings;

/// The name under which keys that were set one by one are saved.
pub(crate) const SET: &str = "set";
/// The profile that lies under all others, and needs no `apply`.
pub const BAKED: &str = "/etc/roce-host/profile.toml";

/// Which part of a profile a key comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    Preset,
    File,
    Set,
}

/// The name and hash of a preset or a file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Label {
    pub name: String,
    pub hash: String,
}

pub(crate) fn hash(text: &str) -> String {
    Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// A file's name without its folder, so that it is the same from anywhere.
pub(crate) fn saved_name(origin: &str) -> String {
    let path = Path::new(origin);
    match path.file_name() {
        _ if origin == "-" => "stdin".into(),
        _ if std::path::absolute(path).is_ok_and(|path| path == Path::new(BAKED)) => BAKED.into(),
        name => name.map_or(origin.into(), |name| name.to_string_lossy().into()),
    }
}

/// The keys, or the family, that a person means by a word. The ToS takes its followers with it.
pub(crate) fn keys_called(word: &str) -> Result<BTreeSet<String>, String> {
    let word = assign::normal(word);
    match settings::find(&word).filter(|setting| setting.is_settable()) {
        _ if word == TOS.name() || word == DSCP.name() => Ok([TOS.name()]
            .iter()
            .chain(&FOLLOWERS)
            .map(|&key| key.into())
            .collect()),
        _ if word == PRIORITY.name() => Err(format!(
            "{PRIORITY} is short for an entry of {}; name that",
            DSCP_MAP
        )),
        Some(setting) if setting.key == word => Ok([word].into()),
        _ => Ok(settings::expand(&word)?.1.into_iter().collect()),
    }
}

impl Profile {
    /// Saves it under this name, instead of its file's. Applying that name again replaces it.
    pub fn saved_as(mut self, name: &str) -> crate::Result<Self> {
        let is_plain = name.chars().all(|c| c != '/' && !c.is_control());
        if !is_plain
            || !(1..=100).contains(&name.len())
            || name == SET
            || Self::preset_text(name).is_ok()
        {
            let why = "it has 1 to 100 characters and no `/`, and is neither `set` nor a preset's";
            return Err(crate::Error::invalid(format!(
                "`{name}` cannot name a profile: {why}"
            )));
        }
        let Some(file) = &mut self.file else {
            return Err(crate::Error::invalid(
                "only a profile from a file or a text can be given a name",
            ));
        };
        file.name = name.into();
        Ok(self)
    }

    /// Makes the next of its name join it, as keys that are set one by one do.
    pub(crate) fn adding_up(self) -> Self {
        Self {
            adds_up: true,
            ..self
        }
    }

    pub(crate) fn adds_up(&self, source: Source) -> bool {
        source == Source::Set || (source == Source::File && self.adds_up)
    }

    /// The parts that it has, lowest first, each with its name.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (Source, &str)> {
        let labels = [(Source::Preset, &self.preset), (Source::File, &self.file)].into_iter();
        let labelled = labels.filter_map(|(source, label)| Some((source, &*label.as_ref()?.name)));
        labelled.chain((!self.overrides.is_empty()).then_some((Source::Set, SET)))
    }

    pub(crate) fn hash(&self, source: Source) -> String {
        let label = match source {
            Source::Preset => &self.preset,
            Source::File => &self.file,
            Source::Set => return hash(&Self::toml_lines(&self.assigned())),
        };
        label
            .as_ref()
            .map(|label| label.hash.clone())
            .unwrap_or_default()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        let sections = self.sections.iter().map(|(_, layer)| layer);
        self.layers
            .iter()
            .chain(sections)
            .chain([&self.overrides])
            .flatten()
    }

    /// The keys of one part as they are written, with `tos` for `dscp`.
    pub(crate) fn keys(&self, source: Source) -> BTreeSet<String> {
        let own = self.entries().filter(|(_, entry)| entry.source == source);
        own.map(|(key, _)| {
            if key == DSCP.name() {
                TOS.to_string()
            } else {
                key.clone()
            }
        })
        .collect()
    }

    /// Whether one part has, or has a shorthand that can stand for, a key that is picked.
    pub(crate) fn may_give(&self, source: Source, picks: impl Fn(&str) -> bool) -> bool {
        let maps = || (0..64).any(|dscp| picks(DSCP_MAP.at(dscp).as_ref()));
        let gives = |key: &String| {
            picks(key)
                || follows(key).iter().any(|key| picks(key))
                || (key == PRIORITY.name() && maps())
        };
        self.keys(source).iter().any(gives)
    }
}
