//! Profiles: the partial description of a host that a person writes.

mod assign;
mod export;
mod marking;
mod matcher;
mod parse;
mod parts;
mod recipe;
mod resolve;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(crate) use marking::Marking;
use matcher::Matcher;
pub use parts::BAKED;
use parts::Label;
pub(crate) use parts::{SET, Source, hash, keys_called, saved_name};
pub(crate) use recipe::Recipe;
pub(crate) use resolve::{Wanted, unprotected};

use crate::{
    Detail, Device, Error, Result, Scope, Topology, TypedKey, Value, keys, settings, text,
};

macro_rules! presets {
    ($($name:literal),*) => {
        /// The built-in profiles, by name, as TOML.
        pub const PRESETS: &[(&str, &str)] = &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*];
    };
}
presets!(
    "lossless",
    "lossy",
    "lossless-single-ipool",
    "lossy-multi-tc",
    "dci-1",
    "spectrum-x"
);

/// Settings to reach. A key that is left out is left alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    name: String,
    preset: Option<Label>,
    file: Option<Label>,
    /// The file's text.
    toml: Option<Arc<str>>,
    adds_up: bool,
    /// From the preset up to the file's own top level. Later ones win.
    layers: Vec<Layer>,
    sections: Vec<(Matcher, Layer)>,
    /// Given by [`Profile::set`]. They win over everything.
    overrides: Layer,
    excluded: Vec<Matcher>,
    vfs: bool,
}

type Layer = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    value: Value,
    /// Whether a host that cannot do it skips it.
    optional: bool,
    source: Source,
    /// Where it was written.
    origin: String,
}

/// `ORIGIN: WHY`
fn at(origin: &str, why: impl Into<Detail>) -> Detail {
    why.into().reworded(|why| format!("{origin}: {why}"))
}

impl Profile {
    /// The largest profile that is read, in bytes.
    pub const LIMIT: usize = 1 << 20;

    /// A profile that asks for nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// One of [`PRESETS`].
    pub fn preset(name: &str) -> Result<Self> {
        let (name, toml) = Self::preset_text(name)?;
        let mut preset = Self::parse(toml, name)?;
        (preset.preset, preset.toml) = (preset.file.take(), None);
        let entries = preset.layers.iter_mut().flat_map(Layer::values_mut);
        entries.for_each(|entry| entry.source = Source::Preset);
        Ok(preset)
    }

    /// The name and TOML of one of [`PRESETS`].
    pub fn preset_text(name: &str) -> Result<(&'static str, &'static str)> {
        PRESETS
            .iter()
            .copied()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let names = PRESETS.iter().map(|(name, _)| *name);
                let all = names.clone().collect::<Vec<_>>().join(", ");
                Error::invalid(format!(
                    "`{name}` is not a preset ({all}){}",
                    text::suggestion(name, names)
                ))
            })
    }

    /// Reads a TOML file; `-` is standard input.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(
            &text::read_input(path, Self::LIMIT)?,
            &path.display().to_string(),
        )
    }

    /// Reads TOML. `origin` names it in errors and in the history, and its last part is the name
    /// that it is saved under.
    pub fn parse(toml: &str, origin: &str) -> Result<Self> {
        text::check_size(origin, toml.len(), Self::LIMIT)?;
        let file = Some(Label {
            name: saved_name(origin),
            hash: hash(toml),
        });
        Ok(Self {
            file,
            toml: Some(toml.into()),
            ..parse::profile(toml, origin).map_err(Error::invalid)?
        })
    }

    /// Sets one key for every port, over whatever the profile says.
    pub fn with<K: TypedKey>(self, key: K, value: K::Value) -> Result<Self> {
        self.set(key.as_ref(), value)
    }

    /// As [`Profile::with`], for a key and a value as a profile's file would spell them.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Result<Self> {
        let value = value.into();
        let origin = format!("{key}={value}");
        assign::insert(&mut self.overrides, key, &value, Source::Set, &origin)
            .map_err(|why| Error::invalid(at(&origin, why)))?;
        self.name = format!("{} {origin}", self.name).trim().to_owned();
        Ok(self)
    }

    /// As [`Profile::set`], from `KEY=VALUE`. Quotes and brackets may be left out.
    pub fn assign(self, assignment: &str) -> Result<Self> {
        let (key, value) = assignment
            .split_once('=')
            .ok_or_else(|| Error::invalid(format!("`{assignment}` is not KEY=VALUE")))?;
        self.set(key.trim(), assign::value(value.trim()))
    }

    /// [`Profile::assign`], for each in turn.
    pub fn assign_all(self, assignments: &[String]) -> Result<Self> {
        assignments
            .iter()
            .try_fold(self, |profile, assignment| profile.assign(assignment))
    }

    /// Gives it another name in the history.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Its file or preset, and the keys that were set over it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks all that can be checked with no NIC, and returns any warnings.
    pub fn validate(&self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let has_top_level = self.sections.is_empty();
        for section in self
            .sections
            .iter()
            .map(|(_, layer)| Some(layer))
            .chain([None])
        {
            match self.resolve(section) {
                Ok(wanted) => warnings.extend(wanted.warning),
                // What the top level lacks may be given in every section.
                Err(_) if section.is_none() && !has_top_level => {}
                Err(why) => return Err(Error::invalid(why)),
            }
        }
        warnings.dedup();
        Ok(warnings)
    }

    /// The plain values that [`Profile::set`] gave, with their shorthands unresolved.
    pub(crate) fn assigned(&self) -> crate::Values {
        self.overrides
            .iter()
            .map(|(key, entry)| (key.clone(), entry.value.clone()))
            .collect()
    }

    pub(crate) fn covers_vfs(&self) -> bool {
        self.vfs
    }

    pub(crate) fn excludes(&self, port: &Device, rdma: Option<&Device>) -> bool {
        self.excluded
            .iter()
            .any(|matcher| matcher.matches(port, rdma))
    }

    /// Whether a section has this port's very name or address.
    pub(crate) fn spells_out(&self, port: &Device, rdma: Option<&Device>) -> bool {
        (self.sections.iter()).any(|(matcher, _)| matcher.spells_out(port, rdma))
    }

    pub(crate) fn declares_anything(&self) -> bool {
        self.entries().any(|(key, _)| settings::is_declared(key))
    }

    /// What one part declares outside its sections.
    pub(crate) fn declared(&self, source: Source) -> crate::Values {
        let entries = self.layers.iter().chain([&self.overrides]).flatten();
        let own =
            entries.filter(|(key, entry)| entry.source == source && settings::is_declared(key));
        own.map(|(key, entry)| (key.clone(), entry.value.clone()))
            .collect()
    }

    pub(crate) fn excludes_no_more_than(&self, other: &Self) -> bool {
        let placeless = |matcher: &Matcher| Matcher {
            origin: String::new(),
            ..matcher.clone()
        };
        let theirs: Vec<_> = other.excluded.iter().map(placeless).collect();
        (self.excluded.iter()).all(|ours| theirs.contains(&placeless(ours)))
    }

    /// What is wanted of a port, of its RDMA devices and of the host.
    pub(crate) fn for_port(&self, port: &Device, rdma: Option<&Device>) -> Result<Wanted> {
        resolve::resolve(self.layers_for(port, rdma))
            .map_err(|why| Error::invalid(why.with_device(&port.name)))
    }

    fn layers_for<'a>(
        &'a self,
        port: &Device,
        rdma: Option<&Device>,
    ) -> impl Iterator<Item = &'a Layer> {
        let sections = self
            .sections
            .iter()
            .filter(move |(matcher, _)| matcher.matches(port, rdma));
        (self.layers.iter().chain(sections.map(|(_, layer)| layer))).chain([&self.overrides])
    }

    /// What is wanted of the host. NCCL and UCX hold one class, so they get that of these compute
    /// ports: the top level's if any of them has it, or else the commonest.
    pub(crate) fn for_host(&self, compute: &[&Wanted]) -> Wanted {
        let tos = |wanted: &Wanted| keys::TOS.among(&wanted.values);
        let top = self.resolve([]).ok().and_then(|top| tos(&top));
        let mut counts = BTreeMap::new();
        compute
            .iter()
            .for_each(|port| *counts.entry(tos(port)).or_insert(0) += 1);
        let weight = |port: &&&Wanted| (tos(port) == top, counts[&tos(port)]);
        let class = compute
            .iter()
            .rev()
            .filter(|port| tos(port).is_some())
            .max_by_key(weight);
        class.map(|&port| port.clone()).unwrap_or_else(|| {
            let mut own: Layer = self
                .layers
                .iter()
                .chain([&self.overrides])
                .flat_map(Layer::clone)
                .collect();
            own.retain(|key, _| {
                settings::find(key).is_some_and(|setting| setting.scope() == Scope::Host)
            });
            resolve::resolve([&own].into_iter()).unwrap_or_default()
        })
    }

    /// Remarks on the selectors that match none of a host's ports.
    pub(crate) fn misses(&self, topology: &Topology) -> Vec<String> {
        let matchers = self
            .sections
            .iter()
            .map(|(matcher, _)| matcher)
            .chain(&self.excluded);
        matchers
            .flat_map(|matcher| matcher.misses(topology))
            .collect()
    }

    fn resolve<'a>(
        &'a self,
        sections: impl IntoIterator<Item = &'a Layer>,
    ) -> Result<Wanted, Detail> {
        resolve::resolve(self.layers.iter().chain(sections).chain([&self.overrides]))
    }
}
