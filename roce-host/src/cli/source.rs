//! What the SOURCE argument names: a preset, a profile, a baseline or a snapshot file.

use std::path::Path;

use crate::snapshot::json_document;
use crate::{Error, Goal, Host, Profile, Result, Snapshot, text};

pub enum Source {
    Profile(Profile),
    Snapshot(Snapshot),
}

impl Source {
    /// A preset's name wins over a baseline's, and both over a file's; `./NAME` is always a file.
    pub fn find(name: &str, host: Option<&Host>) -> Result<Self> {
        let preset = match Profile::preset(name) {
            Ok(preset) => return Ok(Self::Profile(preset)),
            Err(error) => error,
        };
        if let Some(host) = host
            && (name == crate::ORIGINAL || host.baselines()?.iter().any(|known| known == name))
        {
            return host.baseline(name).map(Self::Snapshot);
        }
        if !looks_like_file(name) {
            return Err(Error::invalid(format!(
                "there is no such file, and {preset}"
            )));
        }
        let content = text::read_input(Path::new(name), Snapshot::LIMIT)?;
        if json_document(&content)
            .is_some_and(|(_, json)| json.trim_start()[1..].trim_start().starts_with('"'))
        {
            Snapshot::parse(&content, name).map(Self::Snapshot)
        } else {
            Profile::parse(&content, name).map(Self::Profile)
        }
    }

    pub fn goal(&self) -> Goal<'_> {
        match self {
            Self::Profile(profile) => profile.into(),
            Self::Snapshot(snapshot) => snapshot.into(),
        }
    }

    pub fn into_profile(self) -> Result<Profile> {
        match self {
            Self::Profile(profile) => Ok(profile),
            Self::Snapshot(snapshot) => Err(Error::invalid(format!(
                "{} is a snapshot, not a profile; `restore` returns to it",
                snapshot.origin
            ))),
        }
    }
}

fn looks_like_file(name: &str) -> bool {
    name == "-" || name.contains('/') || Path::new(name).exists()
}

/// A baseline of that name, or else a snapshot file.
pub fn snapshot(name: &str, host: &Host) -> Result<Snapshot> {
    let is_baseline = !name.contains('/') && host.baselines()?.iter().any(|known| known == name);
    if !is_baseline && (looks_like_file(name) || name.ends_with(".json")) {
        Snapshot::load(name)
    } else {
        host.baseline(name)
    }
}

/// A profile, or an empty one, with `--set` over it.
pub fn with_assignments(profile: Option<Profile>, assignments: &[String]) -> Result<Profile> {
    profile.unwrap_or_default().assign_all(assignments)
}

/// A profile under `--name`, if that is given.
pub fn with_name(profile: Profile, name: Option<&str>) -> Result<Profile> {
    name.into_iter().try_fold(profile, Profile::saved_as)
}
