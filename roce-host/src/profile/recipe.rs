//! A profile as it is stored: what the user gave, which every later release reads anyway.

use serde::{Deserialize, Serialize};

use super::Profile;
use crate::{Result, Values};

#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file: Option<File>,
    /// Only where no file names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    preset: Option<String>,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    set: Values,
}

#[derive(Serialize, Deserialize)]
struct File {
    name: String,
    toml: String,
    adds_up: bool,
}

impl Recipe {
    pub fn of(profile: &Profile) -> Self {
        let file = (profile.file.as_ref().zip(profile.toml.as_ref())).map(|(label, toml)| File {
            name: label.name.clone(),
            toml: toml.to_string(),
            adds_up: profile.adds_up,
        });
        let preset = profile.preset.as_ref().filter(|_| file.is_none());
        Self {
            preset: preset.map(|label| label.name.clone()),
            file,
            set: profile.assigned(),
        }
    }

    pub fn without_set(self) -> Self {
        Self {
            set: Values::new(),
            ..self
        }
    }

    /// It is the same however its file was reached, and in whatever order its keys were set.
    pub fn profile(self) -> Result<Profile> {
        let base = match (self.file, self.preset) {
            (
                Some(File {
                    name,
                    toml,
                    adds_up,
                }),
                _,
            ) => {
                let mut profile = Profile {
                    adds_up,
                    ..Profile::parse(&toml, &name)?
                };
                (profile.file.iter_mut()).for_each(|label| label.name.clone_from(&name));
                profile
            }
            (None, Some(name)) => Profile::preset(&name)?,
            (None, None) => Profile::new(),
        };
        (self.set.into_iter()).try_fold(base, |profile, (key, value)| profile.set(&key, value))
    }
}
